// A job of `clips --shots` is the job that cuts, with two phases before it. The code that cuts sees only its own part.
import type { Item, Job } from '../../job/types.js';
import { extractingOf, isStep } from '../mix/view.js';

/** What the name of the kind that cuts gets before it. */
export const AFTER_SHOTS = 'shots+';
/** The videos, and then the table. */
export const SEARCH_PHASES = 2;

/** How the id of an item that looks at a video begins, and the id of the table. No video's name has such a letter. */
export const LOOK = '\0look ';
export const TABLE = '\0shots';

export const isLook = ({ id }: Item): boolean => id.startsWith(LOOK);
export const isCut = (item: Item): boolean => !isLook(item) && item.id !== TABLE && !isStep(item);

/** The job less its search for shots, and less the phases of `cat`. Any other job is given as it is. */
export function cuttingOf<J extends Job | undefined>(whole: J): J {
  const job = extractingOf(whole);
  if (!job?.plan.kind.startsWith(AFTER_SHOTS)) return job;
  const { kind, phases } = job.plan;
  return { ...job, plan: { ...job.plan, kind: kind.slice(AFTER_SHOTS.length), phases: phases.slice(SEARCH_PHASES) } };
}
