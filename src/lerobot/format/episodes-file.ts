// Writes a merged file of episode rows. Each row comes out complete, whatever its source lacked.
import { yieldToEventLoop } from '../../io/concurrency.js';
import type { Rows } from './data-file.js';
import type { SourceFile } from './dataset.js';
import { asNumbers } from './episode-rows.js';
import type { Feature } from './info.js';
import { isMeasured, measureEpisode } from '../merge/measure-rows.js';
import { forEachInFiles, readParquet, writeParquet } from './parquet.js';
import type { Column } from '../../table/parquet/schema.js';
import { STAT_NAMES, type Stats, taskStats } from './stats.js';
import { sameTasks } from './tasks.js';

/** Many small sources share a row group, since each group costs the footer an entry for each of many columns. */
const ROWS_PER_GROUP = 500;
const ROWS_AT_ONCE = 4000;

export interface PlannedEpisode {
  /** Its row in the source file. Unused if it has `cells`. */
  row: number;
  cells?: Record<string, unknown>;
  /** By column: the numbers that say where it is now. */
  places: Record<string, number>;
  tasks: string[];
  frames: Rows;
  stats?: Record<string, Stats>;
}

export interface EpisodesFilePlan {
  sources: { file: SourceFile; episodes: PlannedEpisode[] }[];
  columns: Column[];
  features: Record<string, Feature>;
}

type Row = Record<string, unknown>;

function setStats(row: Row, key: string, stats: Stats): void {
  for (const name of STAT_NAMES) row[`stats/${key}/${name}`] = stats[name];
}

/** The shift goes by the stored minimum, since merges by older lerobots left these at an earlier numbering. */
function shiftStats(row: Row, key: string, min: number): void {
  const shift = min - Number((row[`stats/${key}/min`] as unknown[] | undefined)?.[0]);
  for (const name of STAT_NAMES.filter((stat) => stat !== 'std' && stat !== 'count')) {
    const values = row[`stats/${key}/${name}`] as unknown[] | undefined;
    row[`stats/${key}/${name}`] = Number.isNaN(shift) ? undefined : values?.map((value) => Number(value) + shift);
  }
}

function renumber(row: Row, { places, tasks, frames, stats = {} }: PlannedEpisode): void {
  Object.assign(row, places);
  if (!Array.isArray(row.tasks) || !sameTasks(row.tasks as string[], tasks)) row.tasks = tasks;
  shiftStats(row, 'episode_index', places.episode_index);
  shiftStats(row, 'index', places.dataset_from_index);
  setStats(row, 'task_index', taskStats([...new Set(Object.values(frames.taskNumbers))], places.length));
  if (frames.subtaskNumbers) setStats(row, 'subtask_index', {});
  for (const key of frames.annotations?.keys ?? []) setStats(row, key, {});
  for (const [key, own] of Object.entries(stats)) setStats(row, key, own);
}

async function fillInStats(
  rows: Row[],
  episodes: PlannedEpisode[],
  features: Record<string, Feature>,
  signal: AbortSignal,
): Promise<void> {
  const measured = Object.keys(features).filter((key) => isMeasured(features[key]));
  const lacking = rows.map((row) => measured.filter((key) => STAT_NAMES.some((name) => !row[`stats/${key}/${name}`])));
  const incomplete = [...rows.keys()]
    .filter((i) => lacking[i].length > 0)
    .map((i) => ({ i, file: episodes[i].frames.file }));
  await forEachInFiles(incomplete, async (file, { i }) => {
    await yieldToEventLoop(signal);
    for (const key of lacking[i]) {
      const stats = measureEpisode(file, episodes[i].frames, key, features[key]);
      for (const name of STAT_NAMES) rows[i][`stats/${key}/${name}`] ??= stats[name];
    }
  });
}

/** A cell's value in its column's type. */
function cellOf(row: Row, column: Column): unknown {
  const [{ name }] = column;
  const { type } = column.at(-1)!;
  const value = row[name];
  if (value === undefined || value === null) return null;
  if (name.startsWith('stats/') && type === 'DOUBLE') return asNumbers(value);
  if (name.startsWith('stats/') && type === 'INT64' && column.length === 3) return (value as number[]).map(BigInt);
  return type === 'INT64' && typeof value === 'number' ? BigInt(value) : value;
}

function readRows(file: SourceFile, episodes: readonly PlannedEpisode[], signal: AbortSignal): Promise<Row[]> {
  const rows = episodes.map((): Row => ({}));
  return readParquet(file, async (parquet) => {
    for (const group of parquet.groups) {
      const own = [...episodes.keys()].filter(
        (i) => episodes[i].row >= group.firstRow && episodes[i].row < group.firstRow + group.rows,
      );
      if (own.length === 0) continue;
      await yieldToEventLoop(signal);
      for (const name of parquet.columns.keys()) {
        if (name in episodes[0].places) continue;
        const values = parquet.column(group, name);
        for (const i of own) rows[i][name] = values[episodes[i].row - group.firstRow];
      }
    }
    return rows;
  });
}

export function writeEpisodesFile(
  target: string,
  { sources, columns, features }: EpisodesFilePlan,
  signal: AbortSignal,
): Promise<void> {
  return writeParquet(target, columns, new Map(), async (output) => {
    const waiting: Row[] = [];
    const write = (rows: Row[]): Promise<void> =>
      output.append(new Map(columns.map((column) => [column[0].name, rows.map((row) => cellOf(row, column))])));
    const add = async (rows: Row[], own: PlannedEpisode[]): Promise<void> => {
      for (const [i, row] of rows.entries()) renumber(row, own[i]);
      await fillInStats(rows, own, features, signal);
      for (const row of rows) if (waiting.push(row) === ROWS_PER_GROUP) await write(waiting.splice(0));
    };
    for (const { file, episodes } of sources)
      for (let first = 0; first < episodes.length; first += ROWS_AT_ONCE) {
        const own = episodes.slice(first, first + ROWS_AT_ONCE);
        await add(own[0].cells ? own.map(({ cells }) => ({ ...cells })) : await readRows(file, own, signal), own);
      }
    if (waiting.length > 0) await write(waiting);
  });
}
