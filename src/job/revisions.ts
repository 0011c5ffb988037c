// A kind's revision is raised when the results of earlier releases are known to be wrong. Their jobs then make them again.
import { sumOf } from '../io/lists.js';
import type { Job } from './types.js';

/** By the name of the kind. The others are at 1. */
export const REVISIONS: Record<string, number | undefined> = {
  // Revision 1 wrote B-frames, with which lerobot's loader gives wrong pictures.
  'lerobot-to-video': 2,
  // Revision 1 blended masks, left sizes in JSON stale, split one video's frames, and missed escaped keys.
  cat: 2,
  'cat-phased': 2,
};

/** A kind that adds phases to another, such as `shots+clips`, rises with each of its parts. */
export const revisionOf = (kind: string): number => 1 + sumOf(kind.split('+'), (part) => (REVISIONS[part] ?? 1) - 1);
export const isOutdated = ({ plan }: Job): boolean => plan.revision < revisionOf(plan.kind);

export const OUTDATED_CAUSE = "an earlier release made this job's results wrongly";
