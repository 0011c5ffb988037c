// Cuts the work on one video at keyframes, so that several decoders can share it. Any cut gives the same frames, since
// each part is planned as a selection of its own; a cut at a keyframe just decodes nothing twice.
import { Flag } from './packet.js';
import { type PacketTable, planPackets, Use } from './plan.js';

export interface Division {
  maxParts: number;
  /** The least work that is worth a part of its own, in pixels decoded or encoded. */
  minPixels: number;
}

/** Cuts `wanted` into runs with about equal work. */
export function divideFrames(
  table: PacketTable,
  wanted: readonly number[],
  framePixels: number,
  { maxParts, minPixels }: Division,
): number[][] {
  if (2 * table.flags.length * framePixels < 2 * minPixels) return [[...wanted]]; // even if all is decoded and encoded
  const uses = planPackets(table, wanted);
  const workOf = (use: number): number => (use & Use.Decode ? 1 : 0) + (use & Use.Wanted ? 1 : 0);
  const total = uses.reduce((sum, use) => sum + workOf(use), 0);
  const count = Math.min(maxParts, Math.floor((total * framePixels) / minPixels));
  const parts: number[][] = [[]];
  let done = 0;
  for (const [frame, packet] of table.packetOf.entries()) {
    const isFull = parts.length < count && done >= (total * parts.length) / count && parts.at(-1)!.length > 0;
    if (isFull && table.flags[packet] & Flag.Restart && frame <= wanted.at(-1)!) parts.push([]);
    if (uses[packet] & Use.Wanted) parts.at(-1)!.push(frame);
    done += workOf(uses[packet]);
  }
  return parts;
}
