// Sets the records against what is on disk.
import { basename, dirname } from 'node:path';
import { FILE_CONCURRENCY, forEachLimited } from '../io/concurrency.js';
import { ignoreMissing } from '../io/errors.js';
import { listFolder } from '../io/files.js';
import { compareText } from '../io/names.js';
import { paths, rankName } from './folder.js';
import { type DoneRecord, type Histories, readJournal } from './journal.js';
import { allRanks, ranksOf, readShare } from './plan.js';
import type { Failure, Item, Job, JobKind } from './types.js';

/** The record of each item that is done: recorded for the input as it is now, and with its result in place. */
export async function findDone(
  job: Job,
  kind: JobKind | undefined,
  items: readonly Item[],
  histories: Histories,
): Promise<Map<Item, DoneRecord>> {
  const done = new Map<Item, DoneRecord>();
  if (histories.size === 0) return done;
  await forEachLimited(items, FILE_CONCURRENCY, async (item) => {
    const record = histories.get(item.id)?.owner;
    if (record?.state !== 'done' || record.stamp !== item.stamp) return;
    try {
      if (await (kind?.isIntact?.(job, item, record.result) ?? true)) done.set(item, record);
    } catch (error) {
      ignoreMissing(error);
    }
  });
  return done;
}

/** The items that have something at their result path. */
export function findOccupied(job: Job, kind: JobKind, items: readonly Item[]): Item[] {
  const occupied: Item[] = [];
  // One listing of each folder is far cheaper than a look at each path.
  const listings = new Map<string, Set<string>>();
  for (const item of items) {
    const path = kind.resultPath?.(job, item);
    if (path === undefined) continue;
    if (!listings.has(dirname(path))) listings.set(dirname(path), new Set(listFolder(dirname(path))));
    if (listings.get(dirname(path))!.has(basename(path))) occupied.push(item);
  }
  return occupied;
}

/** Why the thing at an item's result path is not this job's to replace, or undefined if it is. */
export function findConflict(item: Item, histories: Histories): string | undefined {
  const record = histories.get(item.id)?.owner;
  if (!record) return 'this job did not write it';
  const isAnotherInput = record.source !== item.source && record.stamp !== item.stamp;
  return isAnotherInput ? `it was made from ${record.source}, not ${item.source}` : undefined;
}

/** The ranks below `limit` that have a completion marker. Stray files are passed over. */
export function readMarkers(folder: string, limit: number): Set<number> {
  const ranks = listFolder(paths.completions(folder))
    .filter((name) => name === rankName(Number(name)))
    .map(Number);
  return new Set(ranks.filter((rank) => Number.isInteger(rank) && rank >= 0 && rank < limit));
}

export interface TaskSurvey {
  items: Item[];
  done: Map<Item, DoneRecord>;
  /** The unfinished items whose last attempt failed. */
  failures: Failure[];
}

/** With no `kind`, the records are taken at their word. */
export async function surveyTask(job: Job, kind: JobKind | undefined, rank: number): Promise<TaskSurvey> {
  const items = readShare(job, rank);
  const histories = readJournal(paths.journal(paths.generation(job), rank));
  const done = await findDone(job, kind, items, histories);
  const failures = items.flatMap((item) => {
    const cause = histories.get(item.id)?.cause;
    return cause === undefined || done.has(item) ? [] : [{ source: item.source, cause }];
  });
  return { items, done, failures };
}

/** The ranks that have no marker, or a marker and yet an item that is not done. */
export async function findUnfinished(job: Job, kind: JobKind): Promise<Set<number>> {
  const unfinished = new Set(allRanks(job.plan));
  for (const rank of readMarkers(job.folder, job.plan.worldSize)) {
    const { items, done } = await surveyTask(job, kind, rank);
    if (done.size === items.length) unfinished.delete(rank);
  }
  return unfinished;
}

/** For a step that depends on a stage: every item of it with its result. Throws unless all are recorded as done. */
export async function readResults<Data, Result>(
  job: Job,
  stage: number,
): Promise<{ item: Item<Data>; result: Result }[]> {
  const results: { item: Item<Data>; result: Result }[] = [];
  for (const rank of ranksOf(job.plan.stages[stage])) {
    const { items, done } = await surveyTask(job, undefined, rank);
    if (done.size < items.length) throw new Error(`task ${rank}, which this step depends on, is not complete`);
    for (const [item, { result }] of done) results.push({ item: item as Item<Data>, result: result as Result });
  }
  return results.sort((a, b) => compareText(a.item.id, b.item.id));
}
