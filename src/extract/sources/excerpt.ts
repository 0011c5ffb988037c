// Fetches only the header and the needed packets of a remote MP4, into a file of its full size that has holes.
import { open } from 'node:fs/promises';
import { chunksOf, untilAborted } from '../../io/bytes/chunks.js';
import { forEachLimited } from '../../io/concurrency.js';
import { ignoreInputFault } from '../../io/faults.js';
import type { Location } from '../../io/locations/location.js';
import type { ByteRange } from '../../io/net/download.js';
import { openRanges, type RangeReader } from '../../io/bytes/ranges.js';
import { topBoxes } from '../../video/container/mp4-boxes.js';
import { type Excerpt, IndexedPlan } from '../../video/prune/indexed.js';
import type { Selection } from '../../video/select/selection.js';
import type { Video } from './video.js';

/** A smaller file is fetched whole, which is quicker than several requests for ranges. */
const MIN_FILE_BYTES = 8 << 20;
const LOOK_BYTES = 64 << 10;
const MAX_GAP_BYTES = 128 << 10;
/** A file with more top-level boxes is fragmented, and is fetched whole. */
const MAX_TOP_BOXES = 8;
/** If more of the file than this share is needed, it is fetched whole. */
const MAX_SHARE = 0.6;
const RANGES_AT_ONCE = 8;
/** An `--every` below this needs every group of pictures, and so the whole file. */
const MIN_STEP = 10;

export function mayNeedOnlyPart({ source, cost }: Video, { sampling, startSeconds, endSeconds }: Selection): boolean {
  const isDense = sampling.by === 'every' && sampling.step < MIN_STEP && startSeconds === 0 && endSeconds === undefined;
  return cost >= MIN_FILE_BYTES && !isDense && /\.(mp4|mov|m4v)(\?\*+)?$/i.test(source);
}

/** Fetches the headers of the top-level boxes, and all of `moov`. False if the file has none, or is fragmented. */
async function fetchHeader(file: RangeReader, fetch: (range: ByteRange) => Promise<void>): Promise<boolean> {
  let reached = 0;
  const reach = async (start: number, end: number, more: number): Promise<void> => {
    if (Math.min(end, file.size) <= Math.max(start, reached)) return;
    await fetch({ start: Math.max(start, reached), end: (reached = Math.min(file.size, end + more)) });
  };
  await reach(0, 16, LOOK_BYTES);
  let boxes = 0;
  for (const { type, start, end } of topBoxes(file)) {
    if (++boxes > MAX_TOP_BOXES) return false;
    await reach(type === 'moov' ? start : end, end + 16, LOOK_BYTES);
  }
  return boxes > 0;
}

/** Undefined if the video must be fetched whole. */
export async function fetchExcerpt(
  location: Location,
  { version, cost: size }: Video,
  path: string,
  selection: Selection,
  signal: AbortSignal,
): Promise<Excerpt | undefined> {
  const handle = await open(path, 'w');
  let file: ReturnType<typeof openRanges> | undefined;
  const fetch = async (range: ByteRange): Promise<void> => {
    signal.throwIfAborted();
    const source = await location.open(version, range);
    let position = range.start;
    for await (const chunk of chunksOf({ ...source, read: () => untilAborted(source.read(), signal) }))
      for (let at = 0; at < chunk.length;) {
        const { bytesWritten } = await handle.write(chunk, at, chunk.length - at, position);
        at += bytesWritten;
        position += bytesWritten;
      }
  };
  try {
    await handle.truncate(size);
    file = openRanges({ path });
    if (!(await fetchHeader(file, fetch))) return undefined;
    const plan = new IndexedPlan(file, selection);
    const ranges = plan.ranges(MAX_GAP_BYTES);
    if (ranges.reduce((sum, { start, end }) => sum + end - start, 0) > MAX_SHARE * size) return undefined;
    await forEachLimited(ranges, RANGES_AT_ONCE, fetch);
    return await plan.confirm();
  } catch (error) {
    return ignoreInputFault(error);
  } finally {
    file?.close();
    await handle.close();
  }
}
