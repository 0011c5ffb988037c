// Users remove inputs that they are done with. The results are then the only copy, and no plan may give them up unasked.
import { FILE_CONCURRENCY, mapLimited } from '../../io/concurrency.js';
import { errorCode, listSome, RefusedError } from '../../io/errors.js';
import { locate } from '../../io/locations/index.js';
import { paths } from '../store/folder.js';
import { readAllJournals } from '../store/journal.js';
import { readPhase } from '../store/plan.js';
import type { Item, JobKind, Run } from '../types.js';

/** Whether a new plan replaces results that were made from several inputs. */
export const replacesResults = (kind: JobKind): boolean => kind.listResults !== undefined && !kind.keepsResults;

/** The inputs that come from a listing, and so drop out of a new plan once they are removed. */
export const listedInputs = (kind: JobKind, items: readonly Item[]): Set<string> =>
  new Set(items.flatMap((item) => kind.inputsOf?.(item) ?? []).filter((name) => locate(name).canList));

export async function keepGone(names: readonly string[]): Promise<string[]> {
  const isGone = await mapLimited(names, FILE_CONCURRENCY, (name) =>
    locate(name)
      .info()
      .then(
        () => false,
        (error: unknown) => errorCode(error) === 'ENOENT',
      ),
  );
  return names.filter((_, i) => isGone[i]);
}

/** The listed inputs of the items that have results. A job's only item may have published some before it is done. */
export async function usedInputs(kind: JobKind, items: readonly Item[], run: Run): Promise<string[]> {
  for (const { place } of (items.length === 1 && (await kind.listResults?.(items, run))) || [])
    if ((await place.exists()) ?? true) return [...listedInputs(kind, items)];
  const histories = readAllJournals(paths.generation(run.job));
  const done = items.filter(({ id }) => histories.get(id)?.owner?.state === 'done');
  return [...listedInputs(kind, done)];
}

export const describeLost = (lost: readonly string[]): string =>
  `results were made from inputs that are no longer found:${listSome(lost, 3)}\n`;

/** `run` has the job as it is stored, and `items` are those of the new plan. */
export async function refuseLosingResults(kind: JobKind, items: readonly Item[], run: Run): Promise<void> {
  const planned = run.job.plan.phases.flatMap((_, phase) => readPhase(run.job, phase));
  const now = listedInputs(kind, items);
  const stored = run.job.plan.kind === kind.name ? kind : await kind.otherKind?.();
  const lost = await keepGone((stored ? await usedInputs(stored, planned, run) : []).filter((name) => !now.has(name)));
  if (lost.length > 0)
    throw new RefusedError(
      `${describeLost(lost)}This run would replace the only copy of their data. Choose another output, or use --overwrite to give it up.`,
    );
}
