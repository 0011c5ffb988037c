// The seed of a shuffle, which is drawn if the user names none.
import type { Control } from '../../io/control.js';
import { openJob } from '../store/open.js';

/** Tells how to repeat a shuffle whose seed was drawn. */
export function announceSeed(seed: number, options: Control & { seed?: number }): number {
  if (options.seed === undefined) options.onNotice?.(`shuffling with --seed ${seed}`);
  return seed;
}

/** Naming the seed that the job drew is no change of settings. */
export const seedSetting = (seed: number | undefined, folder: string, overwrite?: boolean): number | undefined =>
  !overwrite && seed === openJob(folder)?.plan.seed ? undefined : seed;
