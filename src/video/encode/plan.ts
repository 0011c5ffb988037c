// Decides, without I/O, how each clip's file is made, and in which pass over the video.
import { type Geometry, planGeometry, type Size } from '../../image/geometry.js';
import { badInput } from '../../io/faults.js';
import { groupBy, sumOf } from '../../io/lists.js';
import { filtersForInside } from '../convert/filters.js';
import { type ImageSettings, type Picture, shownWidth } from '../convert/picture.js';
import type { Reshaping } from '../full-decode.js';
import type { Division } from '../prune/divide.js';
import { Flag } from '../prune/packet.js';
import { type PacketTable, planPackets, Use } from '../prune/plan.js';
import type { PlannedClip } from '../select/clips.js';
import { fitInto, shapeClip } from '../select/shapes.js';
import type { Rectangle } from '../shots/shot.js';
import { type CopiedRun, type CopySource, findCopiedRun } from './copying.js';
import type { EncoderTask } from './encoder.js';
import { type SourceTimes, steadyRate, type Timing, timingOf } from './timing.js';
import type { Encoding } from './types.js';

/** Frames that one encoder gets. They may repeat. */
export interface Segment extends Omit<EncoderTask, 'colours' | 'input' | 'encoding'> {
  frames: number[];
  /** What the decoder makes of its frames. */
  input: Geometry;
}

type Shape = Pick<Segment, 'input' | 'filters'> & { output: Geometry };

export interface FilePlan {
  clip: PlannedClip;
  size: Size;
  timing: Timing;
  /** In the order of the file. */
  pieces: (Segment | CopiedRun)[];
}

export interface FileSettings {
  encoding: Encoding;
  image: ImageSettings;
}

/** An encoder holds dozens of pictures. This bounds how many are open at once, by their number and by their pixels. */
const MAX_OPEN = { encoders: 8, pixels: 8e6 };
/** Encoding a picture is several times the work of decoding it. */
const ENCODING_WEIGHT = 4;

export const isSegment = (piece: Segment | CopiedRun): piece is Segment => 'path' in piece;

const uprightSize = (picture: Picture): Geometry =>
  planGeometry(picture.orientation?.transposes ? { width: picture.height, height: picture.width } : picture, {});

/** A crop counts in the pixels of the video's first picture. This gives the same part of a later one. */
function cropOf({ crop }: PlannedClip, first: Size, own: Size): Rectangle | undefined {
  if (!crop) return undefined;
  if (crop.x + crop.width > first.width || crop.y + crop.height > first.height)
    throw badInput(`its picture is ${first.width}x${first.height}, and the clip's crop reaches beyond that`);
  const [x, y] = [Math.floor((crop.x * own.width) / first.width), Math.floor((crop.y * own.height) / first.height)];
  const width = Math.ceil(((crop.x + crop.width) * own.width) / first.width) - x;
  return { x, y, width, height: Math.ceil(((crop.y + crop.height) * own.height) / first.height) - y };
}

/**
 * The decoder shapes the pictures of clips without bars, which are all alike. It leaves those with bars at their size,
 * and each clip's encoder crops its own, so that they too share a pass.
 */
function shapeOf(
  first: Picture,
  picture: Picture,
  clip: PlannedClip,
  { encoding, image }: FileSettings,
  earlier?: Geometry,
): Shape | undefined {
  const whole = uprightSize(picture);
  const crop = cropOf(clip, uprightSize(first), whole);
  const inside = crop && (crop.width < whole.width || crop.height < whole.height) ? crop : undefined;
  const { width, height } = inside ?? whole;
  const stretch = image.squarePixels ? shownWidth(picture) / picture.width : 1;
  const shown = picture.orientation?.transposes
    ? { width, height: height * stretch }
    : { width: width * stretch, height };
  const output = earlier ? fitInto(shown, earlier) : shapeClip(shown, encoding, image);
  if (!output) return undefined;
  return inside
    ? { input: whole, filters: filtersForInside(inside, output), output }
    : { input: output, filters: [], output };
}

/** Leaves out the clips that are too small, and marks them so. `pathFor` gives an unused path. */
export function planFiles(
  clips: readonly PlannedClip[],
  picture: Picture,
  times: SourceTimes & { reshapings?: readonly Reshaping[] },
  settings: FileSettings,
  pathFor: () => string,
  copying?: { table: PacketTable; source: CopySource },
): FilePlan[] {
  const sourceRate = steadyRate(times);
  const { reshapings = [] } = times;
  return clips.flatMap((clip): FilePlan[] => {
    const { frames } = clip;
    if (frames.length === 0) return [];
    const stretches = [
      ...groupBy(frames, (frame) => reshapings.findLast((each) => each.frame <= frame)?.picture ?? picture),
    ];
    const shapeFor = (own: Picture, earlier?: Geometry): Shape | undefined =>
      shapeOf(picture, { ...own, orientation: picture.orientation }, clip, settings, earlier);
    const shape = shapeFor(stretches[0][0]);
    if (!shape) {
      Object.assign(clip, { frames: [], leftOut: 'small' });
      return [];
    }
    const timing = timingOf(clip, times, sourceRate);
    const isUnchanged =
      shape.filters.length === 0 &&
      [shape.input, shape.input.scaled].every(
        ({ width, height }) => width === picture.width && height === picture.height,
      );
    const run = copying && isUnchanged ? findCopiedRun(copying.table, frames) : undefined;
    const joining = run && copying!.source.joining;
    const segment = (own: number[], ownShape = shape): Segment[] =>
      own.length > 0 ? [{ ...ownShape, frames: own, path: pathFor(), rate: timing.rate, joining }] : [];
    const [from, to] = run?.frames.map((frame) => frame - frames[0]) ?? [];
    const pieces = run
      ? [...segment(frames.slice(0, from)), run, ...segment(frames.slice(to))]
      : stretches.flatMap(([own, part], i) => segment(part, i > 0 ? shapeFor(own, shape.output) : shape));
    return [{ clip, size: { width: shape.output.width, height: shape.output.height }, timing, pieces }];
  });
}

/** Each pass has segments of one `input`, by their first frames. Those that overlap too many others wait for a later one. */
export function planPasses(segments: readonly Segment[]): Segment[][] {
  return [...groupBy(segments, ({ input }) => JSON.stringify(input)).values()].flatMap((alike) => {
    const pixels = alike.reduce((most, { output }) => Math.max(most, output.width * output.height), 1);
    const atOnce = Math.max(1, Math.min(MAX_OPEN.encoders, Math.floor(MAX_OPEN.pixels / pixels)));
    /** The last frame for which each encoder is taken. */
    const busyUntil: number[] = [];
    const passes: Segment[][] = [];
    for (const segment of alike.sort((a, b) => a.frames[0] - b.frames[0])) {
      const free = busyUntil.findIndex((frame) => frame < segment.frames[0]);
      const encoder = free < 0 ? busyUntil.length : free;
      busyUntil[encoder] = segment.frames.at(-1)!;
      (passes[Math.floor(encoder / atOnce)] ??= []).push(segment);
    }
    return passes;
  });
}

/**
 * Copied packets are decoded too, since damage shows only there. A run's last frame is asked for, because what a decoder
 * finds wrong comes with the next frame that it gives.
 */
export function planUses(table: PacketTable, frames: readonly number[], runs: readonly CopiedRun[]): Uint8Array {
  const uses = planPackets(table, frames);
  for (const [from, to] of runs.map(({ packets }) => packets))
    for (let start = from, end = from + 1; start < to; end++) {
      if (end < uses.length && !(table.flags[end] & Flag.NewSequence)) continue;
      const isShown = uses.subarray(start, end).some((use) => use & Use.Wanted);
      uses[start] |= Use.Splice;
      for (; start < Math.min(end, to); start++) uses[start] |= Use.Decode | Use.Copy | (isShown ? 0 : Use.Rough);
    }
  for (const run of runs) uses[table.packetOf[run.frames[1] - 1]] |= Use.Wanted;
  return uses;
}

/** Cuts the clips into runs with about equal work, and gives their places. A clip's bytes depend on no other clip. */
export function divideClips(
  clips: readonly PlannedClip[],
  picture: Size,
  { maxParts, minPixels }: Division,
): number[][] {
  const total = sumOf(clips, ({ frames }) => frames.length);
  const count = Math.min(maxParts, Math.floor((ENCODING_WEIGHT * total * picture.width * picture.height) / minPixels));
  const parts: number[][] = [[]];
  let done = 0;
  for (const place of [...clips.keys()].sort((a, b) => (clips[a].frames[0] ?? -1) - (clips[b].frames[0] ?? -1))) {
    if (parts.length < count && done > 0 && done >= (total * parts.length) / count) parts.push([]);
    parts.at(-1)!.push(place);
    done += clips[place].frames.length;
  }
  return parts;
}
