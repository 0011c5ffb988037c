// The statistics that cannot be measured from the rows, above all those of cameras.
import { existsSync } from 'node:fs';
import { join } from 'node:path';
import type { Dataset } from '../format/dataset.js';
import type { EpisodeTable, Reading } from '../format/episode-rows.js';
import { isNumeric, isV2, keysOfType, META, readPythonJson } from '../format/info.js';
import { carriedKeys } from './measure-rows.js';
import { plainColumn } from '../../table/parquet/schema.js';
import { renameKeys } from './reconcile.js';
import { combineStats, isUsable, type Nested, STAT_NAMES, type Stats } from '../format/stats.js';

const depthOf = (value: Nested | undefined): number => (Array.isArray(value) ? 1 + depthOf(value[0]) : 0);

/** Leaves a column only for each statistic that every episode has. lerobot's tools crash on a null one. */
export function settleStatColumns({ rows, columns }: EpisodeTable, reading: Reading): void {
  const { info, findings } = reading;
  const stored = new Set([...columns.keys()].filter((name) => name.startsWith('stats/')));
  for (const name of stored) if (!(name.split('/')[1] in info.features)) columns.delete(name);
  for (const key of rows.length > 0 ? carriedKeys(info) : [])
    for (const stat of STAT_NAMES) {
      const name = `stats/${key}/${stat}`;
      const lacking = rows.find(({ stats }) => !stats[key]?.[stat]);
      if (lacking && stored.has(name))
        findings.add('warning', lacking.listed.file.path, `episode ${lacking.index} has null statistics for ${key}`);
      if (lacking) columns.delete(name);
      else if (!stored.has(name)) columns.set(name, plainColumn(name, 'DOUBLE', depthOf(rows[0].stats[key][stat])));
    }
}

/** Reads them from stats.json, or else from the episodes. In v2.1 stats.json is a leftover, so the episodes win. */
export async function readCarriedStats(
  { rows }: EpisodeTable,
  reading: Reading,
  kept: EpisodeTable['rows'],
): Promise<Dataset['carriedStats']> {
  const { root, info, findings, renaming } = reading;
  const path = join(root, META.stats);
  const read = (): Record<string, Stats | undefined> =>
    renameKeys((readPythonJson(path) as Record<string, Stats> | null) ?? {}, renaming);
  const stored = existsSync(path) ? await findings.reading(path, read, 'warning') : {};
  const carried: Dataset['carriedStats'] = {};
  for (const key of rows.length > 0 ? carriedKeys(info) : []) {
    const whole = stored?.[key] && { count: [info.total_frames], ...stored[key] };
    const own = rows.map((row) => row.stats[key]);
    const stats = isUsable(whole) && !(isV2(info) && own.every(isUsable)) ? [whole] : own;
    if (stats.every(isUsable)) carried[key] = combineStats(stats);
    else if (kept.every((row) => isUsable(row.stats[key]))) continue;
    else if (isNumeric(info.features[key]) || keysOfType(info, 'video', 'image').includes(key))
      findings.add('note', path, `it has no statistics for ${key}`, { code: 'no-statistics', feature: key });
  }
  if (stored?.index?.max && stored.index.max[0] !== info.total_frames - 1)
    findings.add('note', path, 'its statistics of index are those of another numbering');
  return carried;
}
