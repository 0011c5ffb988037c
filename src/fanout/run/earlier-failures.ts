// The entries that earlier runs left undone, so that they do not stand in the way of others.
import { mkdirSync, rmSync } from 'node:fs';
import { join } from 'node:path';
import { listFolder, readJson, writeDurably } from '../../io/fs/files.js';
import { type Entries, entriesWhere } from '../manifest/entries.js';
import type { ManifestIndex } from '../manifest/read.js';

const MAX_REMEMBERED = 100_000;

/** The ids that one node left undone. No id is in both lists. */
interface Undone {
  version: 1;
  failed: string[];
  notReached: string[];
}

const folderOf = (jobFolder: string): string => join(jobFolder, 'undone');

type Tier = 'fresh' | 'notReached' | 'failed';

export function sortByHistory(pending: Entries, { ids }: ManifestIndex, jobFolder: string): Record<Tier, Entries> {
  const history = new Map<number | undefined, Tier>();
  const lists = listFolder(folderOf(jobFolder)).map((name) => readJson<Undone>(join(folderOf(jobFolder), name)));
  for (const tier of ['notReached', 'failed'] as const)
    for (const id of lists.flatMap((list) => list?.[tier] ?? [])) history.set(ids.find(id), tier);
  const entriesIn = (tier: Tier): Entries => entriesWhere(pending, (entry) => (history.get(entry) ?? 'fresh') === tier);
  return { fresh: entriesIn('fresh'), notReached: entriesIn('notReached'), failed: entriesIn('failed') };
}

export function rememberUndone(
  undone: Entries,
  hasFailed: (entry: number) => boolean,
  { ids }: ManifestIndex,
  { jobFolder, node }: { jobFolder: string; node: string },
): void {
  const path = join(folderOf(jobFolder), `${node}.json`);
  if (undone.length === 0) return rmSync(path, { force: true });
  const idsWhere = (failed: boolean): string[] => {
    const entries = entriesWhere(undone, (entry) => hasFailed(entry) === failed);
    return Array.from(entries.subarray(0, MAX_REMEMBERED), (entry) => ids.at(entry));
  };
  mkdirSync(folderOf(jobFolder), { recursive: true });
  const lists: Undone = { version: 1, failed: idsWhere(true), notReached: idsWhere(false) };
  writeDurably(path, JSON.stringify(lists));
}
