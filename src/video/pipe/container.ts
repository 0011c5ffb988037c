// Looks into a video file without starting ffmpeg.
import { describeError } from '../../io/errors.js';
import { faultOf } from '../../io/faults.js';
import { openDemuxedTrack, readLastPacket } from '../container/demuxed-track.js';
import { findTable, requireBox, tracksOf } from '../container/mp4-boxes.js';
import { type Mp4Header, readMp4Header } from '../container/mp4-header.js';
import { openMp4Track } from '../container/mp4-track.js';
import type { LastPacket, Track } from '../container/track.js';
import { spanOf, type VideoBytes } from '../decoder.js';
import { type Picture, pictureTagged } from '../convert/picture.js';
import { LossFinder } from '../losses/finder.js';
import { h264FactsOf } from '../prune/h264.js';
import { inspectorFor } from '../prune/inspectors.js';
import { type NalInspector, PLAIN_LAYOUT } from '../prune/nal.js';
import { Flag, Unprunable } from '../prune/packet.js';
import { numberFrames, type PacketTable, refuseGaps, type ScannedPackets } from '../prune/plan.js';
import { openRanges } from '../../io/bytes/ranges.js';

/** Audio may run on for this long after the video before the video looks cut. */
const MAX_TAIL_SECONDS = 0.5;

/** What our own readers know of a file. One that is malformed, or not understood here, is left to ffmpeg. */
export interface Container {
  /** The picture as the headers describe it. Decoded frames overrule it. */
  picture?: Picture;
  /** Undefined if only decoding can tell. */
  startsMidGroup?: boolean;
  /** A scan has read every packet, and found no reference picture lost. */
  hasNoLoss?: boolean;
  lastPacket(): Promise<LastPacket | undefined>;
  /** `packets` and `scan` throw `Unprunable`. */
  packets(): Promise<{ track: Track; stream: NalInspector }>;
  scan(): Promise<PacketTable>;
  close(): void;
}

async function scanPackets(track: Track, header: Mp4Header | undefined): Promise<PacketTable> {
  const stream = inspectorFor(track);
  const losses = new LossFinder(stream.codec, track.coding!.config);
  const scanned: ScannedPackets = { flags: [], orders: [], ticks: [] };
  const shown = header ? header.shown : { from: -Infinity, to: Infinity };
  await track.visit((_, data, ticks) => {
    if (!shown || ticks < shown.from || ticks >= shown.to)
      throw new Unprunable('its header hides or rearranges frames');
    const { flags, order } = stream.inspect(data);
    losses.read(data);
    scanned.flags.push(flags);
    scanned.orders.push(order);
    scanned.ticks.push(ticks);
  });
  if (losses.loss) throw new Unprunable(losses.loss);
  const table = { ...numberFrames(scanned, 1 / track.ticksPerSecond), ...h264FactsOf(stream) };
  if (track.isIndexed) return table;
  // Without an index, a gap or an early end may be a damaged stretch that the reader passed over.
  refuseGaps(table);
  const { ticks, tickSeconds, packetOf } = table;
  const end = scanned.ticks[packetOf[0]] + (ticks.at(-1)! * ticks.length) / Math.max(1, ticks.length - 1);
  if (end * tickSeconds < (track.statedSeconds ?? 0) - MAX_TAIL_SECONDS)
    throw new Unprunable('its packets end before its stated duration');
  return table;
}

/** Reads the first packet, which may hold the parameter sets, and adds what they say to `found`. */
async function inspectStart(track: Track, found: Container): Promise<NalInspector> {
  const stream = inspectorFor(track);
  const picture = found.picture!;
  await track.visit((_, data) => {
    const isKey = (stream.inspect(data).flags & (Flag.Restart | Flag.MaybeKey)) !== 0;
    found.startsMidGroup = !isKey && (found.startsMidGroup ?? true);
  }, Uint8Array.of(1));
  const coded = pictureTagged(stream.colourTags);
  if (stream.pixelLayout !== PLAIN_LAYOUT) picture.format = stream.pixelLayout;
  picture.matrix = coded.matrix ?? picture.matrix;
  picture.hdr = coded.hdr ?? picture.hdr;
  picture.fullRange ||= coded.fullRange;
  return stream;
}

/** Undefined if only the size at which an MP4 shows its track says that the pixels are not square. */
function statedAspect({ picture, pixelAspect }: Track, header: Mp4Header | undefined): number | undefined {
  if (!header || pixelAspect !== 1) return pixelAspect;
  const tkhd = requireBox(tracksOf(header.moov, 'vide')[0], 'tkhd');
  const [width, height] = [8, 4].map((back) => tkhd.readUInt16BE(tkhd.length - back));
  return width * picture.height === height * picture.width ? 1 : undefined;
}

const asUnprunable = (error: unknown): Promise<never> =>
  Promise.reject(
    faultOf(error).blame === 'input' && !(error instanceof Unprunable) ? new Unprunable(describeError(error)) : error,
  );

export async function openContainer(source: VideoBytes): Promise<Container> {
  const file = openRanges(spanOf(source));
  let track: Track | undefined;
  let header: Mp4Header | undefined;
  const open = async (): ReturnType<Container['packets']> => {
    header = readMp4Header(file);
    // An edit list may hide the first keyframe, so here a predicted first frame is no sign of a cut.
    const keyframes = header && findTable(header.stbl, 'stss', 4);
    if (header)
      found.startsMidGroup = keyframes !== undefined && keyframes.length >= 12 && keyframes.readUInt32BE(8) > 1;
    track = (header && openMp4Track(file, header)) ?? (await openDemuxedTrack(file, header));
    if (!(track.picture.width > 0 && track.picture.height > 0)) throw new Unprunable('its header has no picture size');
    found.picture = { ...track.picture, orientation: header?.orientation, pixelAspect: statedAspect(track, header) };
    return { track, stream: await inspectStart(track, found) };
  };
  const found: Container = {
    lastPacket: () => readLastPacket(file),
    packets: () => opened,
    async scan(): Promise<PacketTable> {
      const table = await scanPackets((await opened).track, header).catch(asUnprunable);
      found.hasNoLoss = true;
      return table;
    },
    close(): void {
      track?.close();
      file.close();
    },
  };
  const opened = open().catch(asUnprunable);
  await opened.catch((error: unknown) => {
    if (error instanceof Unprunable) return;
    found.close();
    throw error;
  });
  return found;
}
