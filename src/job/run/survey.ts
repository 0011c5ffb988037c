// Sets the records against what is on disk.
import { basename, dirname } from 'node:path';
import { FILE_CONCURRENCY, forEachLimited, mapLimited } from '../../io/concurrency.js';
import { ignoreMissing } from '../../io/errors.js';
import { ignoreInputFault } from '../../io/faults.js';
import { listFolder } from '../../io/fs/files.js';
import { compareText } from '../../io/fs/folders.js';
import { folderAt, placeAt } from '../../io/locations/index.js';
import { isOutdated } from '../revisions.js';
import { paths, rankName } from '../store/folder.js';
import { type DoneRecord, type Histories, type JournalRecord, readJournal } from '../store/journal.js';
import { allRanks, ranksOf, readItems } from '../store/plan.js';
import { NOT_OURS, type ResultSlot } from './results.js';
import type { Failure, Item, Job, JobKind, Run } from '../types.js';

/** For looking at records that other runs made. Without a run id, no item counts as one that must be repeated. */
export const asOnlooker = (run: Run): Run => ({ ...run, tuning: { ...run.tuning, runId: undefined } });

/** Undefined if an input has no version, or is gone. */
export function versionNow(kind: JobKind, run: Run, item: Item): Promise<string | undefined> {
  return kind.versionOf(item, run).catch(ignoreInputFault);
}

/** Whether a recorded result still holds: it is in place, and its inputs are those that it was made from. */
async function stillHolds(kind: JobKind, run: Run, item: Item, record: DoneRecord): Promise<boolean> {
  const { runId } = run.tuning;
  const isEarlier = runId !== undefined && record.runId !== runId;
  if (isEarlier && kind.mustRepeat?.(item, record.result, run)) return false;
  if (isEarlier && kind.gapsOf?.(item, record.result, run).some(({ isTransient }) => isTransient)) return false;
  const unchecked: string[] = [];
  const look = { ...run, onUnchecked: (label: string): void => void unchecked.push(label) };
  try {
    if (!(await (kind.isIntact?.(item, record.result, look) ?? true))) return false;
  } catch (error) {
    return ignoreMissing(error) ?? false;
  }
  // Users remove inputs that they are done with, which does not undo the results.
  const version = await versionNow(kind, look, item);
  if (version === undefined) unchecked.push(item.source);
  else if (version !== item.version) return false;
  if (isEarlier) for (const label of unchecked) run.onUnchecked?.(label);
  return true;
}

/** The record of each item that is done. With no `kind`, the records are taken at their word. */
export async function findDone(
  kind: JobKind | undefined,
  run: Run,
  items: readonly Item[],
  histories: Histories,
): Promise<Map<Item, DoneRecord>> {
  const done = new Map<Item, DoneRecord>();
  if (histories.size === 0 || isOutdated(run.job)) return done;
  await forEachLimited(items, FILE_CONCURRENCY, async (item) => {
    const { owner: record, cause } = histories.get(item.id) ?? {};
    if (record?.state !== 'done' || record.version !== item.version || cause !== undefined) return;
    if (!kind || (await stillHolds(kind, run, item, record))) done.set(item, record);
  });
  return done;
}

/** The items that have something at their result path. */
export async function findOccupied(job: Job, kind: JobKind, items: readonly Item[]): Promise<Item[]> {
  const resultPaths = items.map((item) => kind.resultPath?.(item, job));
  // One listing of each folder is far cheaper than a look at each path.
  const folders = [...new Set(resultPaths.flatMap((path) => (path === undefined ? [] : dirname(path))))];
  const listings = new Map(
    await mapLimited(
      folders,
      FILE_CONCURRENCY,
      async (folder) => [folder, new Set(await placeAt(folder).children())] as const,
    ),
  );
  return items.filter((_, i) => resultPaths[i] && listings.get(dirname(resultPaths[i]))!.has(basename(resultPaths[i])));
}

/** The names of the files that a record says the job has written in a result's folder. Undefined if it does not say. */
export function recordedFiles(
  kind: Pick<JobKind, 'filesOf'>,
  job: Job,
  record: JournalRecord | undefined,
): string[] | undefined {
  if (record?.state === 'replace' && record.files) return record.files;
  return record && 'result' in record ? kind.filesOf?.(record.result, job) : undefined;
}

/** The slot at an item's result path. Its record is in the journal. */
export function slotOf(kind: JobKind, job: Job, item: Item, histories: Histories): ResultSlot {
  const { id, source, version } = item;
  const path = kind.resultPath!(item, job)!;
  const ownFiles = (): string[] | undefined => recordedFiles(kind, job, histories.get(id)?.owner);
  let files: Set<string> | undefined;
  const isOwn = (name: string): boolean =>
    (files ??= ownFiles() && new Set(ownFiles()))?.has(name) ?? kind.looksOwn!(name, job);
  return {
    place: kind.filesOf ? folderAt(path, isOwn) : placeAt(path),
    conflict(): string | undefined {
      const record = histories.get(id)?.owner;
      if (!record) return NOT_OURS;
      const isAnotherInput = record.source !== source && record.version !== version;
      return isAnotherInput ? `it was made from ${record.source}, not ${source}` : undefined;
    },
    takeOver: () =>
      void histories.set(id, { owner: { id, source, version, state: 'replace', at: Date.now(), files: ownFiles() } }),
  };
}

/** The ranks below `limit` that have a completion marker. Stray files are passed over. */
export function readMarkers(folder: string, limit: number): Set<number> {
  const ranks = listFolder(paths.completions(folder))
    .filter((name) => name === rankName(Number(name)))
    .map(Number);
  return new Set(ranks.filter((rank) => Number.isInteger(rank) && rank >= 0 && rank < limit));
}

interface TaskSurvey {
  items: Item[];
  done: Map<Item, DoneRecord>;
  /** The unfinished items whose last attempt failed. */
  failures: Failure[];
}

/** With no `kind`, the records are taken at their word. */
export async function surveyTask(kind: JobKind | undefined, run: Run, rank: number): Promise<TaskSurvey> {
  const { job } = run;
  const items = readItems(job, rank);
  const histories = readJournal(paths.journal(paths.generation(job), rank));
  const done = await findDone(kind, run, items, histories);
  const failures = items.flatMap((item) => {
    const cause = histories.get(item.id)?.cause;
    return cause === undefined || done.has(item) ? [] : [{ source: item.source, cause }];
  });
  return { items, done, failures };
}

/** The ranks that have no marker, or a marker and yet an item that is not done. */
export async function findUnfinished(kind: JobKind, run: Run): Promise<Set<number>> {
  const { folder, plan } = run.job;
  const markers = readMarkers(folder, plan.worldSize);
  const unfinished = new Set(allRanks(plan));
  for (const rank of allRanks(plan)) {
    const { items, done } = await surveyTask(kind, run, rank);
    if (markers.has(rank) && done.size === items.length) unfinished.delete(rank);
  }
  return unfinished;
}

/** For a step that depends on a phase: every item of it with its result. Throws unless all are recorded as done. */
export async function readResults<Data, Result>(
  run: Run,
  phase: number,
): Promise<{ item: Item<Data>; result: Result }[]> {
  const results: { item: Item<Data>; result: Result }[] = [];
  for (const rank of ranksOf(run.job.plan.phases[phase])) {
    const { items, done } = await surveyTask(undefined, run, rank);
    if (done.size < items.length) throw new Error(`task ${rank}, which this step depends on, is not complete`);
    for (const [item, { result }] of done) results.push({ item: item as Item<Data>, result: result as Result });
  }
  return results.sort((a, b) => compareText(a.item.id, b.item.id));
}
