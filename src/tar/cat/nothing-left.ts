// Fails a `cat` whose filters leave no sample or are ambiguous, or whose --attach or --masks matches none, before it replaces a file.
import { namesField } from '../../image/mask-choice.js';
import { countOf } from '../../io/counts.js';
import { flagOf } from '../../options/table.js';
import type { Batch, Batches } from '../batch/batch.js';
import { namesIn } from './options.js';
import type { CatRun } from './reading.js';

function firstUnmatchedMask({ stages, totals }: Pick<CatRun, 'stages' | 'totals'>): string | undefined {
  const masks = Object.keys(totals.masks ?? {});
  return stages.masks?.find(
    (given) => totals.lacking[`${given} of --masks`] && !masks.some((name) => namesField(given, name)),
  );
}

/** Call it once every sample has been seen. `count` is how many the filters kept. */
export function failIfNothingIsLeft(
  run: Pick<CatRun, 'source' | 'stages' | 'lists' | 'totals' | 'allowsNothing'>,
  count: number,
): void {
  const { source, stages, lists, totals } = run;
  const { dropped, emptied, undecodable } = totals;
  const causes = Object.entries({ ...dropped, fields: emptied, dropUndecodable: undecodable.length })
    .filter(([, samples]) => samples > 0)
    .map(([name, samples]) => `--${flagOf(name)} dropped ${countOf(samples, 'samples')}`);
  const line = lists.firstAmbiguousLine();
  if (line !== undefined)
    throw new Error(
      `--exclude-keys: ${line} fits several samples; list the sample's key in its place, with no extension`,
    );
  const folder = namesIn(source.attach)[lists.firstUnmatchedFolder()];
  if (folder !== undefined && (count > 0 || causes.length === 0 || dropped.joinType > 0))
    throw new Error(
      `--attach ${folder} has a file for no sample; a file's path there must be the sample's key, a dot and a field`,
    );
  const typo = firstUnmatchedMask(run);
  if (typo !== undefined) throw new Error(`--masks names ${typo}, and no sample has such an image`);
  if (count > 0 || run.allowsNothing) return;
  if (causes.length > 0) throw new Error(`no sample is left: ${causes.join(', and ')}`);
  if (stages.keys ?? stages.where ?? stages.fields ?? stages.map)
    throw new Error('no sample is left: the inputs have none');
}

/**
 * Gives the samples on, but passes those before the first match of every --attach folder through `hold`. With --count,
 * which ends the reading before the last check, the names in --masks must match first too.
 */
export async function* afterFirstMatch(
  samples: Batches,
  run: CatRun,
  hold: (early: Batches) => Promise<Batches>,
): AsyncGenerator<Batch> {
  const batches = samples[Symbol.asyncIterator]();
  try {
    let next = await batches.next();
    const lacksMask = (): boolean => run.stages.count !== undefined && firstUnmatchedMask(run) !== undefined;
    const isEarly = (): boolean => !next.done && (run.lists.firstUnmatchedFolder() >= 0 || lacksMask());
    async function* early(): AsyncGenerator<Batch> {
      for (; isEarly(); next = await batches.next()) yield next.value as Batch;
    }
    if (isEarly()) yield* await hold(early());
    for (; !next.done; next = await batches.next()) yield next.value;
  } finally {
    await batches.return?.();
  }
}
