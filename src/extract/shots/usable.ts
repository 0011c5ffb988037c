// Foresees which shots would be dropped when they are cut, from their rows alone.
import { attempt } from '../../io/errors.js';
import { type ClipSampling, planClips } from '../../video/select/clips.js';
import { shapeClip } from '../../video/select/shapes.js';
import { type ExtractSettings, imageOf, productOf } from '../settings.js';
import type { Row } from './choice-file.js';
import { trimsBars } from './chosen.js';

const TICKS_A_SECOND = 1e5;
const LENGTHS_CACHED = 100_000;

function hasEnoughFrames(sampling: ClipSampling, frames: number, ticks: number): boolean {
  const times = Float64Array.from({ length: frames }, (_, frame) => (frame * ticks) / frames);
  const own = { ...sampling, lastFrameSeconds: ticks / frames / TICKS_A_SECOND };
  // A shot that is past the planner's limits fails when it is cut.
  const clips = attempt(() => planClips(own, { start: 0, startFrame: 0, endFrame: frames }, times, 1 / TICKS_A_SECOND));
  return clips?.some((clip) => clip.frames.length > 0 || clip.problem !== undefined) ?? true;
}

/** A row knows neither the pixels' shape nor each frame's time, so they are taken to be square, and evenly spaced. */
export function usabilityFor(settings: ExtractSettings): (row: Row) => boolean {
  const product = productOf(settings);
  if (product.kind !== 'clips') return () => true;
  const { encoding } = product;
  const sampling = product.selection.sampling as ClipSampling;
  const byLength = new Map<string, boolean>();
  return (row) => {
    const size = trimsBars(settings) ? { width: row.crop_width, height: row.crop_height } : row;
    if (encoding?.buckets && !shapeClip(size, encoding, imageOf(settings))) return false;
    if (sampling.short !== 'drop' && !sampling.frameCounts) return true;
    const [frames, ticks] = [row.end_frame - row.start_frame, Math.round(row.duration * TICKS_A_SECOND)];
    const length = `${frames} ${ticks}`;
    if (byLength.size === LENGTHS_CACHED) byLength.clear();
    if (!byLength.has(length)) byLength.set(length, hasEnoughFrames(sampling, frames, ticks));
    return byLength.get(length)!;
  };
}
