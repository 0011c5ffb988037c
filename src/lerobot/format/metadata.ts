// A dataset's metadata, whichever version of the format it has.
import { existsSync } from 'node:fs';
import { join } from 'node:path';
import { type EpisodeTable, readEpisodeRows, type Reading } from './episode-rows.js';
import type { Findings } from '../check/findings.js';
import { isV2, META, readInfo } from './info.js';
import { type ReconcileOptions, renamed, renameKeys, renamingOf } from '../merge/reconcile.js';
import { readTasks } from './tasks.js';
import { readV2Episodes, readV2Tasks, V2_META } from './v2.js';

export function startReading(root: string, findings: Findings, options: ReconcileOptions = {}): Reading {
  const info = readInfo(root);
  const renaming = renamingOf(options);
  const names = Object.keys(info.features);
  const storedKeys = Object.fromEntries(names.map((key) => [renamed(key, renaming) ?? '', key]));
  info.features = renameKeys(info.features, renaming);
  info.robot_type = options.robotType ?? info.robot_type;
  return { root, info, findings, renaming, storedKeys, storedNames: new Set(names) };
}

export const readEpisodeTable = (reading: Reading): Promise<EpisodeTable | undefined> =>
  isV2(reading.info) ? readV2Episodes(reading) : readEpisodeRows(reading);

export async function readTaskTable({ root, info, findings }: Reading): Promise<string[] | undefined> {
  const path = join(root, isV2(info) ? V2_META.tasks : META.tasks);
  if (info.total_tasks === 0 && !existsSync(path)) return [];
  const table = await findings.reading(path, () => (isV2(info) ? readV2Tasks(path) : readTasks(path)));
  for (const flaw of table?.flaws ?? []) findings.add('warning', path, flaw);
  return table?.tasks;
}
