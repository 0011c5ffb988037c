// How long a video's last frame is shown, which no timestamp tells. It is read from the container, so that both
// decoders come to the same end.
import { openRanges } from '../../io/bytes/ranges.js';
import { ignoreInputFault } from '../../io/faults.js';
import { requireBox, tracksOf } from '../container/mp4-boxes.js';
import { type Mp4Header, readMp4Header } from '../container/mp4-header.js';
import { presentationTicks, readSampleTable } from '../container/mp4-samples.js';
import type { LastPacket } from '../container/track.js';
import { statesNoSize } from '../container/truncation.js';
import { type OpenVideo, spanOf, type VideoBytes } from '../decoder.js';
import type { Selection } from './selection.js';

const MATROSKA_MAGIC = '1a45dfa3';

/** The sample tables hold the steps of decoding, so the end comes from the track's length and its edit list. */
function inPlainMp4({ moov, stbl, shown, ticksPerSecond }: Mp4Header, fileBytes: number): number | undefined {
  const mdhd = requireBox(tracksOf(moov, 'vide')[0], 'mdia/mdhd', 24);
  const length = mdhd[0] === 1 && mdhd.length >= 32 ? Number(mdhd.readBigInt64BE(24)) : mdhd.readUInt32BE(16);
  if (!shown || length === 0xffff_ffff) return undefined; // all ones stand for an unknown length
  let first = Infinity;
  let last = -Infinity;
  for (const tick of presentationTicks(readSampleTable(stbl, fileBytes))) {
    first = Math.min(first, tick);
    if (tick < shown.to) last = Math.max(last, tick);
  }
  return (Math.min(shown.to, first + length) - last) / ticksPerSecond;
}

/** Some writers of Matroska give every packet the usual duration, and state the real end only for the whole file. */
const inLastPacket = (last: LastPacket | undefined): number | undefined =>
  last && Math.max(last.seconds, (last.statedEnd ?? 0) - last.start);

const needsEnd = ({ sampling }: Selection): boolean => sampling.by === 'clips' && !sampling.hasFirstTiming;

function withSeconds(selection: Selection, seconds = NaN): Selection {
  const { sampling } = selection;
  const isStated = sampling.by === 'clips' && seconds > 0 && seconds < Infinity;
  return isStated ? { ...selection, sampling: { ...sampling, lastFrameSeconds: seconds } } : selection;
}

/** As `withLastFrame`, for an MP4 that is not fragmented. */
export const withLastMp4Frame = (selection: Selection, header: Mp4Header, fileBytes: number): Selection =>
  needsEnd(selection) ? withSeconds(selection, inPlainMp4(header, fileBytes)) : selection;

/** Adds the duration of this video's last frame to a selection that needs it, if the container states one. */
export async function withLastFrame(selection: Selection, source: VideoBytes, video: OpenVideo): Promise<Selection> {
  if (!needsEnd(selection)) return selection;
  const file = openRanges(spanOf(source));
  try {
    const isMatroska = file.read(0, 4).toString('hex') === MATROSKA_MAGIC;
    const header = isMatroska ? undefined : readMp4Header(file);
    if (header && !header.isFragmented) return withLastMp4Frame(selection, header, file.size);
    if (!(header ?? isMatroska) || statesNoSize(file)) return selection;
    return withSeconds(selection, inLastPacket(await video.lastPacket()));
  } catch (error) {
    return ignoreInputFault(error) ?? selection;
  } finally {
    file.close();
  }
}
