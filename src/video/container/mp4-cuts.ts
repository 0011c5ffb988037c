// Where an MP4 can be cut without encoding: before a packet at which decoding starts afresh, and after a packet that
// leaves no frame pending.
import type { RangeReader } from '../../io/bytes/ranges.js';
import { splitUnits } from '../prune/nal.js';
import { ENTRY_FIELD_BYTES, findBox, sampleEntry } from './mp4-boxes.js';
import { type Mp4Header, readMp4Header } from './mp4-header.js';
import { presentationTicks, readKeyframes, readSampleTable } from './mp4-samples.js';

/** A keyframe of H.264 or HEVC that is no IDR picture counts its order from the pictures before it. */
function freshStartTest({ stbl }: Mp4Header): ((packet: Buffer) => boolean) | undefined {
  const boxes = sampleEntry(stbl).entry.subarray(ENTRY_FIELD_BYTES);
  const avc = findBox(boxes, 'avcC', 5);
  const hevc = findBox(boxes, 'hvcC', 22);
  if (avc) return (packet) => splitUnits(packet, (avc[4] & 3) + 1).some(([first]) => (first & 31) === 5);
  if (hevc) return (packet) => splitUnits(packet, (hevc[21] & 3) + 1).some(([first]) => [19, 20].includes(first >> 1));
  return undefined;
}

/** For a file that has a `joinKey`. Widens each span of frames to cuts, at which frames and packets have one number. */
export function findCuts(
  file: RangeReader,
  spans: readonly [from: number, to: number][],
): [from: number, to: number][] {
  const header = readMp4Header(file)!;
  const samples = readSampleTable(header.stbl, file.size);
  const ticks = presentationTicks(samples);
  const shown = ticks.toSorted();
  /** By packet n: whether the packets before it hold exactly the first n frames. */
  const isClean = new Uint8Array(ticks.length + 1).fill(1);
  for (let packet = 0, latest = -Infinity; packet < ticks.length; packet++)
    isClean[packet + 1] = Number((latest = Math.max(latest, ticks[packet])) === shown[packet]);
  const keyframes = new Set(readKeyframes(header.stbl, ticks.length));
  const isIdr = freshStartTest(header);
  const starts = new Map([[0, 0]]);
  const startsAfresh = (packet: number): boolean =>
    keyframes.has(packet) &&
    isClean[packet] + isClean[packet + 1] === 2 &&
    (isIdr?.(file.read(samples.offsets[packet], samples.sizes[packet])) ?? true);
  return spans.map(([first, after]) => {
    let from = Math.max(0, Math.min(first, ticks.length - 1));
    let to = Math.min(after, ticks.length);
    while (!starts.has(from) && !startsAfresh(from)) from--;
    while (isClean[to] === 0) to++;
    starts.set(first, starts.get(from) ?? from);
    return [starts.get(first)!, to];
  });
}
