// A job with `-s all` or `--max-size` is the job that makes shards of videos, with the phases of `cat` after it. Each of
// the two sees only its own part.
import type { Item, Job } from '../../job/types.js';
import type { CatSettings } from '../../tar/cat/options.js';
import type { Step } from '../../tar/cat/steps.js';
import type { Output } from '../../tar/output/names.js';
import type { ExtractSettings } from '../settings.js';
import { shelfOf } from './shelf.js';

/** What the name of the kind that extracts gets before it. */
export const MIXED = 'mixed+';
/** How the id of a step of `cat` begins. No video's name has such a letter. */
export const STEP = '\0mix ';
export const MIX_PHASES = 4;

export const isStep = ({ id }: Item): boolean => id.startsWith(STEP);
export const isLastStep = (item: Item): boolean => isStep(item) && (item.data as Step).step === 'finish';

/** The settings less those that shape only the output's shards. */
export const forShelf = <S extends ExtractSettings>(settings: S): S => ({
  ...settings,
  shuffle: undefined,
  seed: undefined,
  maxSize: undefined,
  index: undefined,
});

/** The job less the phases of `cat`, with its shards on the shelf. Any other job is given as it is. */
export function extractingOf<J extends Job | undefined>(job: J): J {
  if (!job?.plan.kind.startsWith(MIXED)) return job;
  const { kind, phases, settings } = job.plan;
  const own = {
    kind: kind.slice(MIXED.length),
    phases: phases.slice(0, -MIX_PHASES),
    settings: forShelf(settings as ExtractSettings),
  };
  return { ...job, plan: { ...job.plan, ...own }, shelf: shelfOf(job) };
}

/** The job as `cat` sees it. */
export function mixingOf(job: Job, { splits }: Output): Job<CatSettings> {
  const { shuffle, seed, maxSize, index } = job.plan.settings as ExtractSettings;
  // Samples that keep their order count as one split, since `cat` would otherwise write them all from its main thread.
  const names = splits?.map((one) => one.split) ?? (shuffle ? undefined : ['all']);
  const split = names && Object.fromEntries(names.map((name) => [name, 1]));
  const settings = { shuffle, seed, maxSize, index, split, source: false };
  return { ...job, plan: { ...job.plan, settings, phases: job.plan.phases.slice(-MIX_PHASES) } };
}
