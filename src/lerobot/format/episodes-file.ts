// Writes a merged file of episode rows. Each row comes out complete, whatever its source lacked.
import { yieldToEventLoop } from '../../io/concurrency.js';
import type { Rows } from './data-file.js';
import type { Dataset, SourceFile } from './dataset.js';
import { asNumbers } from './episode-rows.js';
import { type Feature, type Info, keysOfType } from './info.js';
import { isMeasured, measureEpisode } from '../merge/measure-rows.js';
import { forEachInFiles, readParquet, writeParquet } from './parquet.js';
import { type Column, layoutOf, listDepth, plainColumn } from '../../table/parquet/schema.js';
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

const placeColumns = (prefix: string): Column[] =>
  ['chunk_index', 'file_index'].map((name) => plainColumn(`${prefix}/${name}`, 'INT64'));

/** lerobot's columns, in its order. Any others that the inputs have come after them. */
function knownColumns({ features }: Pick<Info, 'features'>, found: ReadonlyMap<string, Column>): Column[] {
  const stats = Object.entries(features).flatMap(([key, feature]) =>
    STAT_NAMES.flatMap((stat) => {
      const name = `stats/${key}/${stat}`;
      const depth = isMeasured(feature) ? 1 : listDepth(found.get(name) ?? []);
      if (!depth) return [];
      return [stat === 'count' ? plainColumn(name, 'INT64', 1) : plainColumn(name, 'DOUBLE', depth)];
    }),
  );
  return [
    plainColumn('episode_index', 'INT64'),
    plainColumn('tasks', 'STRING', 1),
    plainColumn('length', 'INT64'),
    ...placeColumns('data'),
    ...['from', 'to'].map((end) => plainColumn(`dataset_${end}_index`, 'INT64')),
    ...keysOfType({ features }, 'video').flatMap((key) => [
      ...placeColumns(`videos/${key}`),
      ...['from', 'to'].map((end) => plainColumn(`videos/${key}/${end}_timestamp`, 'DOUBLE')),
    ]),
    ...stats,
    ...placeColumns('meta/episodes'),
  ];
}

/** A column that only some inputs have is null in the others' rows, unless it is a statistic: that is left out. */
export function mergeEpisodeColumns(datasets: readonly Dataset[], features: Info['features']): Column[] {
  const found = new Map(datasets.flatMap(({ episodeColumns }) => [...episodeColumns]));
  const isInAll = (name: string): boolean => datasets.every(({ episodeColumns }) => episodeColumns.has(name));
  for (const name of found.keys()) {
    const basic = STAT_NAMES.slice(0, 5).map((stat) => name.replace(/[^/]*$/, stat));
    if (name.startsWith('stats/') && ![name, ...basic].every(isInAll)) found.delete(name);
  }
  const known = knownColumns({ features }, found);
  for (const [{ name }] of known) found.delete(name);
  found.delete('__index_level_0__'); // pandas' row numbers
  return [
    ...known,
    ...[...found.values()].map(([top, ...inner]): Column => [
      { ...top, repetition_type: top.repetition_type === 'REPEATED' ? 'REPEATED' : 'OPTIONAL' },
      ...inner,
    ]),
  ];
}

/** The columns that we do not know, and that have one type in `dataset` and another in `model`. */
export function clashingColumns(dataset: Dataset, model: ReadonlyMap<string, Column>): string[] {
  const known = new Set(knownColumns(dataset.info, dataset.episodeColumns).map(([{ name }]) => name));
  return [...dataset.episodeColumns]
    .filter(([name, column]) => !known.has(name) && layoutOf(model.get(name) ?? column) !== layoutOf(column))
    .map(([name]) => name);
}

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
    for (const { file, episodes } of sources)
      for (let first = 0; first < episodes.length; first += ROWS_AT_ONCE) {
        const own = episodes.slice(first, first + ROWS_AT_ONCE);
        const rows = own[0].cells ? own.map(({ cells }) => ({ ...cells })) : await readRows(file, own, signal);
        for (const [i, row] of rows.entries()) renumber(row, own[i]);
        await fillInStats(rows, own, features, signal);
        for (const row of rows) if (waiting.push(row) === ROWS_PER_GROUP) await write(waiting.splice(0));
      }
    if (waiting.length > 0) await write(waiting);
  });
}
