// Decides, without I/O, which of a clip's pictures are copied from the source.
import { ignoreInputFault } from '../../io/faults.js';
import { findRepeat } from '../../io/lists.js';
import { type Picture, PLAIN_FORMAT, shownWidth } from '../convert/picture.js';
import { readH264Sequence } from '../prune/h264-sequence.js';
import { Flag } from '../prune/packet.js';
import type { PacketTable } from '../prune/plan.js';
import type { EncoderTask } from './encoder.js';
import { idOf, isSequenceSet } from './h264-sets.js';

/** A stream whose groups can be copied. */
export interface CopySource {
  sets: Uint8Array[];
  lengthBytes: number;
  /** The most pictures that are stored before one and shown after it. */
  reordering: number;
  /** What keeps x264 within the source's profile and reordering, and off the numbers of its parameter sets. */
  joining: EncoderTask['joining'];
}

/** Pictures that begin with a keyframe, and need no others. The ends are excluded. */
export interface CopiedRun {
  frames: [from: number, to: number];
  packets: [from: number, to: number];
}

/** What x264 must do without, in the baseline, main and high profiles. */
const PROFILES: Record<number, object | undefined> = {
  66: { '8x8dct': 0, cabac: 0, bframes: 0, weightp: 0 },
  77: { '8x8dct': 0 },
  100: {},
};
const MAX_REORDERING = 16;
/** As many as `avcC` has room for beside x264's. */
const MAX_SETS = 254;

function measureReordering({ frameOf }: PacketTable): number {
  /** The latest frames so far, rising. */
  const latest: number[] = [];
  let most = 0;
  for (const frame of frameOf) {
    if (frame < 0) continue;
    const place = latest.findLastIndex((other) => other < frame) + 1;
    most = Math.max(most, latest.length - place);
    latest.splice(place, 0, frame);
    if (latest.length > MAX_REORDERING + 1) latest.shift();
  }
  return most;
}

/** Undefined unless the stored pictures are the ones to show. The scan has proved that they are coded as frames. */
export function copySourceOf(table: PacketTable, picture: Picture): CopySource | undefined {
  const { format, fullRange, hdr, orientation, isInterlaced, width, height } = picture;
  const isPlain = format === PLAIN_FORMAT && !(fullRange || hdr || orientation || isInterlaced);
  if (!table.h264 || !isPlain || shownWidth(picture) !== width) return undefined;
  const { sets, lengthBytes } = table.h264;
  try {
    const unit = sets.find(isSequenceSet)!;
    const { size, limits } = readH264Sequence(unit).readRest();
    const reordering = Math.max(measureReordering(table), limits?.reordering ?? 0);
    const taken = new Set(sets.map(idOf));
    const id = [...Array(32).keys()].find((each) => !taken.has(each));
    const isAmbiguous = findRepeat(sets, (each) => `${each[0] & 31} ${idOf(each)}`) !== undefined;
    const fits = reordering <= MAX_REORDERING && sets.length <= MAX_SETS && id !== undefined;
    if (!PROFILES[unit[1]] || isAmbiguous || !fits || size.width !== width || size.height !== height) return undefined;
    const delay: object | undefined = [{ bframes: 0 }, { 'b-pyramid': 'none' }][reordering];
    return { sets, lengthBytes, reordering, joining: { ...delay, ...PROFILES[unit[1]], 'sps-id': id, stitchable: 1 } };
  } catch (error) {
    return ignoreInputFault(error);
  }
}

/**
 * What can be copied of a clip that has every frame of its range: the closed groups within it, and of the next as much as
 * leaves no gap. A picture refers only to those that are stored before it, so a group may be cut short.
 */
export function findCopiedRun(
  { flags, frameOf, packetOf }: PacketTable,
  frames: readonly number[],
): CopiedRun | undefined {
  const from = frames.find((frame) => flags[packetOf[frame]] & Flag.NewSequence);
  if (from === undefined || frames.some((frame, i) => frame !== frames[0] + i)) return undefined;
  const first = packetOf[from];
  let count = 0;
  for (let taken = 0, latest = from; first + taken < flags.length; taken++) {
    const [frame, own] = [frameOf[first + taken], flags[first + taken]];
    const isInPlace = !(own & Flag.NewSequence) || frame === from + taken;
    if (frame < from || frame > frames.at(-1)! || !isInPlace || own & Flag.MaybeKey) break;
    latest = Math.max(latest, frame);
    if (latest === from + taken) count = taken + 1;
  }
  return { frames: [from, from + count], packets: [first, first + count] };
}
