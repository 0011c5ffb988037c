// Fades: the whole picture loses its contrast evenly, down to black, white or any flat colour, or gains it so.
import { FLASH_SECONDS, FLAT, type Timeline, type Transition } from './timeline.js';

/** A fade's faint end has at most this share of the contrast of its other end. */
const MAX_FAINT = 0.27;
const MAX_SECONDS = 6;

/** From `frame`, goes on while contrast keeps changing at a good part of its pace so far. `way` is in time. */
function follow(timeline: Timeline, contrastAt: (frame: number) => number, from: number, frame: number): number {
  const way = Math.sign(frame - from);
  const [ahead, most] = [timeline.framesIn(0.1, frame), timeline.framesIn(MAX_SECONDS, frame)];
  while (Math.abs(frame - from) < most) {
    const pace = (contrastAt(frame) - contrastAt(from)) / Math.abs(frame - from);
    const gain = (far: number): number => (contrastAt(timeline.clamp(frame + way * far)) - contrastAt(frame)) / pace;
    // A picture may be shown twice.
    const far = Array.from({ length: ahead }, (_, i) => i + 1).find((each) => gain(each) > 0.3 * each);
    if (far === undefined) break;
    const next = timeline.clamp(frame + way * far);
    if (gain(far) > 5 && Math.abs(frame - from) > 2 && timeline.unlikeness(frame, next) > 0.6) break;
    frame = next;
  }
  return frame;
}

/** The fade that the change of contrast at `frame` is a part of, with the blank frames beside it. */
function fadeAt(timeline: Timeline, frame: number, sensitivity: number): Transition | undefined {
  const contrastAt = (each: number): number => Math.sqrt(timeline.textures[each]);
  const [low, high] = contrastAt(frame) > contrastAt(frame - 1) ? [frame - 1, frame] : [frame, frame - 1];
  let faint = follow(timeline, contrastAt, high, low);
  const clear = follow(timeline, contrastAt, faint, high);
  const [way, rise] = [high - low, contrastAt(clear) - contrastAt(faint)];
  if (contrastAt(faint) > Math.min(0.5, MAX_FAINT * sensitivity) * contrastAt(clear) || rise < 0.7) return undefined;
  const frames = Array.from({ length: Math.abs(clear - faint) }, (_, i) => faint + way * (i + 1));
  const isLeap = (each: number): boolean => {
    const share = (contrastAt(each) - contrastAt(each - way)) / rise;
    // The cut from a dark scene to one that gains contrast by moving.
    return share > 0.7 || (share > 0.25 && contrastAt(each - way) > 2 && timeline.unlikeness(each - way, each) > 0.85);
  };
  if (frames.some(isLeap)) return undefined;
  const [quarter, half] = [0.25, 0.5].map((share) => {
    const off = (each: number): number => Math.abs(contrastAt(each) - contrastAt(faint) - share * rise);
    return frames.reduce((best, each) => (off(each) < off(best) ? each : best));
  });
  // Something that covers the lens blots out a part of the picture wholly, and leaves the rest as it was. The shorter
  // stretch is for a picture that moves fast.
  const isEven = (...three: number[]): boolean => timeline.shareBetween(three, 15, 120) > 0.68;
  if (!isEven(faint, half, clear) && (quarter === half || !isEven(faint, quarter, half))) return undefined;
  // A dim scene stays, as after a light is turned down.
  const isNextBlank = (): boolean =>
    timeline.clamp(faint - way) !== faint &&
    timeline.isBlank(faint - way) &&
    timeline.steps[Math.max(faint, faint - way)] < 3 + 60 / frames.length;
  while (isNextBlank()) faint -= way;
  // The clear end may still be a little dim.
  return way > 0 ? { start: faint, end: clear + 1 } : { start: clear, end: faint + 1 };
}

/** A fade from one flat colour to another, which begins at `frame`. */
function flatFadeAt(timeline: Timeline, frame: number): Transition | undefined {
  const changes = (each: number): boolean => timeline.textures[each] < FLAT && timeline.steps[each] > 0.5;
  if (changes(frame - 1)) return undefined;
  let end = frame;
  while (changes(end)) end++;
  return end - frame > 3 && timeline.difference(frame - 1, end - 1) > 20 ? { start: frame, end: end - 1 } : undefined;
}

/** Fades that meet are one transition. */
export function findFades(timeline: Timeline, sensitivity: number): { fades: Transition[]; flashes: Transition[] } {
  const { textures, count } = timeline;
  const found: (Transition & { isOneWay?: boolean })[] = [];
  for (let frame = 1; frame < count; frame++) {
    const [low, high] = [Math.min, Math.max].map((pick) => pick(textures[frame - 1], textures[frame]));
    const fade = high > 1.15 * low + 0.05 ? fadeAt(timeline, frame, sensitivity) : flatFadeAt(timeline, frame);
    if (!fade) continue;
    let merged = { ...fade, isOneWay: true };
    while (found.length > 0 && found.at(-1)!.end + 1 >= merged.start) {
      const { start, end } = found.pop()!;
      merged = { start: Math.min(start, merged.start), end: Math.max(end, merged.end), isOneWay: false };
    }
    found.push(merged);
    frame = Math.max(frame, fade.end - 1);
  }
  const isFlash = ({ start, end, isOneWay }: (typeof found)[number]): boolean => {
    if (start === 0 || end === count) return false;
    const isBack = (far: number): boolean =>
      timeline.unlikeness(timeline.clamp(start - 1 - far), timeline.clamp(end + far)) < 0.8;
    if (end - start <= timeline.framesIn(FLASH_SECONDS, start) && [0, 1].some(isBack)) return true;
    return isOneWay === true && timeline.comesBack({ start, end });
  };
  const flashes = new Set(found.filter(isFlash));
  return { fades: found.filter((fade) => !flashes.has(fade)), flashes: [...flashes] };
}
