// Hard cuts: a frame that cannot be made from the one before by motion or light, where its neighbours can.
import { FLASH_SECONDS, type Timeline } from './timeline.js';

/** In levels. A smaller step is never looked at. */
const MIN_STEP = 3;
/** The share of the picture that must be new: among restless frames, and among calm ones, where a jump cut shows. */
const MIN_UNLIKENESS = { restless: 0.45, calm: 0.3 };
/** With frames left out, a cut stands out less from its neighbours, so it is looked for with this much more sensitivity. */
const SUSPICION = 1.4;
/** Pictures are repeated for at most this long in converted or animated video. */
const HELD_SECONDS = 0.2;

/** The two nearest frames on each side that are no repeats. */
function neighboursOf(timeline: Timeline, frame: number): number[] {
  const reach = Math.max(2, timeline.framesIn(HELD_SECONDS, frame));
  const least = Math.min(1, 0.06 * timeline.steps[frame]);
  return [-1, 1].flatMap((way) =>
    Array.from({ length: reach }, (_, i) => frame + way * (i + 1))
      .filter((other) => timeline.steps[other] > least)
      .slice(0, 2),
  );
}

/** The largest may be another cut. */
const secondLargest = (values: number[]): number => values.sort((a, b) => b - a)[1] ?? 0;

function standsOut(timeline: Timeline, frame: number, sensitivity: number): boolean {
  const { steps, textures } = timeline;
  if (steps[frame] * sensitivity < MIN_STEP) return false;
  const neighbours = neighboursOf(timeline, frame);
  const leap = steps[frame] / secondLargest(neighbours.map((other) => steps[other]));
  if (leap < 1 + 0.15 / sensitivity) return false;
  const unlike = timeline.unlikeness(frame - 1, frame);
  if (unlike * sensitivity < MIN_UNLIKENESS.calm) return false;
  const usual = secondLargest(neighbours.map((other) => timeline.unlikeness(other - 1, other)));
  // How much of what the neighbours still find of each other is lost here.
  const loss = (sensitivity * (unlike - usual)) / Math.max(0.05, 1 - usual);
  if (unlike * sensitivity < MIN_UNLIKENESS.restless) {
    // In the dark, a change of light hides as much as a jump does.
    const hasSameLight = Math.abs(Math.log(textures[frame] / textures[frame - 1])) < 0.7;
    return leap * sensitivity > 4 && loss > 0.25 && steps[frame] > 11 && hasSameLight;
  }
  return loss > (leap > 2.5 ? 0.35 : leap > 1.5 ? 0.6 : 0.9);
}

/** Whether the frames from `start` to before `end` are a steady picture of their own, and not glare or a blur. */
function isInsert({ steps, textures, sketches }: Timeline, start: number, end: number): boolean {
  if (end - start < 3) return false;
  const { data } = sketches.at(start + 1).luma;
  const isGlare = data.filter((level) => level > 235).length > 0.25 * data.length;
  const isSteady = Math.max(...steps.subarray(start + 1, end)) < 0.3 * Math.min(steps[start], steps[end]);
  return isSteady && !isGlare && textures[start + 1] > 0.05 * textures[start - 1];
}

/** Whether what was shown before the frame is soon shown again, or the frame itself was shown just before. */
function isPassing(timeline: Timeline, frame: number): boolean {
  const isRestless = [frame - 1, frame + 1].every(
    (other) => timeline.unlikeness(timeline.clamp(other - 1), timeline.clamp(other)) > 0.5,
  );
  if (isRestless && timeline.comesBack({ start: frame, end: frame })) return true;
  const most = 0.7 * timeline.unlikeness(frame - 1, frame);
  const reach = timeline.framesIn(FLASH_SECONDS, frame);
  for (let far = 1; far <= reach; far += Math.ceil(far / 4)) {
    const [before, after] = [timeline.clamp(frame - 1 - far), timeline.clamp(frame + far)];
    if (timeline.unlikeness(frame - 1, after) < most)
      return !isInsert(timeline, frame, largestStep(timeline, frame + 1, after));
    if (timeline.unlikeness(before, frame) < most)
      return !isInsert(timeline, largestStep(timeline, before + 1, frame - 1), frame);
    if (timeline.unlikeness(before, after) < most) return true;
  }
  return false;
}

/** Both ends are included. */
function largestStep({ steps }: Timeline, from: number, to: number): number {
  let best = to;
  for (let frame = to - 1; frame >= from; frame--) if (steps[frame] > steps[best]) best = frame;
  return best;
}

/** Whether no frame of the video lies between this one and the one before. */
const follows = ({ sketches: { frames } }: Timeline, frame: number): boolean => frames[frame] === frames[frame - 1] + 1;

/** The first frame after each cut. */
export function findCuts(timeline: Timeline, sensitivity: number): number[] {
  const cuts: number[] = [];
  for (let frame = 1; frame < timeline.count; frame++)
    if (follows(timeline, frame) && standsOut(timeline, frame, sensitivity) && !isPassing(timeline, frame))
      cuts.push(frame);
  return cuts;
}

/** The numbers of the video's frames that have no sketch, and may show or place a cut. */
export function findGaps(timeline: Timeline, sensitivity: number): number[] {
  const { frames } = timeline.sketches;
  const gaps: number[] = [];
  for (let frame = 1, filled = 0; frame < timeline.count; frame++) {
    if (!standsOut(timeline, frame, SUSPICION * sensitivity)) continue;
    if (follows(timeline, frame) && standsOut(timeline, frame, sensitivity)) continue;
    const last = timeline.clamp(frame + 2);
    for (filled = Math.max(filled, frame - 3); filled < last; filled++)
      for (let number = frames[filled] + 1; number < frames[filled + 1]; number++) gaps.push(number);
  }
  return gaps;
}
