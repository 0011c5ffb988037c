// Users remove inputs that they are done with. The results are then the only copy, and no plan may give them up unasked.
import { FILE_CONCURRENCY, mapLimited } from '../../io/concurrency.js';
import { errorCode, listSome, RefusedError } from '../../io/errors.js';
import { readJson } from '../../io/fs/files.js';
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
  const generation = paths.generation(run.job);
  const histories = readAllJournals(generation);
  // An id may be a place in a list, and its record then that of another input.
  const done = items.filter(({ id, source }) => {
    const owner = histories.get(id)?.owner;
    return owner?.state === 'done' && owner.source === source;
  });
  const inherited = readJson<{ usedInputs: string[] }>(paths.usedInputs(generation))?.usedInputs ?? [];
  return [...new Set([...inherited, ...listedInputs(kind, done)])];
}

export const describeLost = (lost: readonly string[]): string =>
  `results were made from inputs that are no longer found:${listSome(lost, 3)}\n`;

/**
 * The inputs of a new plan's `items` that results were made from, which must be remembered even if that plan never runs.
 * It refuses a plan that lacks one that is gone. `run` has the job as it is stored.
 */
export async function inheritInputs(kind: JobKind, items: readonly Item[], run: Run): Promise<string[]> {
  const planned = run.job.plan.phases.flatMap((_, phase) => readPhase(run.job, phase));
  const now = listedInputs(kind, items);
  const stored = run.job.plan.kind === kind.name ? kind : await kind.otherKind?.();
  const used = stored ? await usedInputs(stored, planned, run) : [];
  const lost = await keepGone(used.filter((name) => !now.has(name)));
  if (lost.length > 0)
    throw new RefusedError(
      `${describeLost(lost)}This run would replace the only copy of their data. Choose another output, or use --overwrite to give it up.`,
    );
  return used.filter((name) => now.has(name));
}
