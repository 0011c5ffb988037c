// The entries that earlier runs left undone, so that they do not stand in the way of others.
import { mkdirSync, rmSync } from 'node:fs';
import { join } from 'node:path';
import { listFolder, readJson, writeDurably } from '../io/files.js';
import type { Manifest } from './manifest.js';

const MAX_REMEMBERED = 100_000;

/** Ids. A failed one is not among those that were not reached. */
interface Undone {
  version: 1;
  failed: string[];
  notReached: string[];
}

const folderOf = (jobFolder: string): string => join(jobFolder, 'undone');

interface Tiers {
  fresh: number[];
  notReached: number[];
  failed: number[];
}

export function sortByHistory(pending: number[], { ids }: Manifest, jobFolder: string): Tiers {
  const history = new Map<number | undefined, keyof Tiers>();
  const lists = listFolder(folderOf(jobFolder)).map((name) => readJson<Undone>(join(folderOf(jobFolder), name)));
  for (const tier of ['notReached', 'failed'] as const)
    for (const id of lists.flatMap((list) => list?.[tier] ?? [])) history.set(ids.find(id), tier);
  if (history.size === 0) return { fresh: pending, notReached: [], failed: [] };
  const tiers: Tiers = { fresh: [], notReached: [], failed: [] };
  for (const entry of pending) tiers[history.get(entry) ?? 'fresh'].push(entry);
  return tiers;
}

export function rememberUndone(
  undone: readonly number[],
  failed: ReadonlySet<number>,
  { ids }: Manifest,
  { jobFolder, node }: { jobFolder: string; node: string },
): void {
  const path = join(folderOf(jobFolder), `${node}.json`);
  if (undone.length === 0) return rmSync(path, { force: true });
  const idsWhere = (hasFailed: boolean): string[] =>
    undone
      .filter((entry) => failed.has(entry) === hasFailed)
      .slice(0, MAX_REMEMBERED)
      .map((entry) => ids.at(entry));
  mkdirSync(folderOf(jobFolder), { recursive: true });
  writeDurably(
    path,
    JSON.stringify({ version: 1, failed: idsWhere(true), notReached: idsWhere(false) } satisfies Undone),
  );
}
