// Reads meta/episodes of v3.0.
import { join } from 'node:path';
import { listFolder } from '../../io/fs/files.js';
import type { Episode } from './dataset.js';
import type { Findings } from '../check/findings.js';
import { EPISODES_PATH, fillPath, type Info, keysOfType } from './info.js';
import { carriedKeys } from '../merge/measure-rows.js';
import { readParquet } from './parquet.js';
import type { ParquetFile } from '../../table/parquet/reader.js';
import { type Column, columnOf } from '../../table/parquet/schema.js';
import type { Renaming } from '../merge/reconcile.js';
import { type Nested, STAT_NAMES, type Stats } from './stats.js';

/** What a row says of where its episode is. Paths are absolute. */
export interface EpisodeRow {
  index: number;
  length: number;
  fromIndex: number;
  toIndex: number;
  tasks: string[] | undefined;
  listed: Episode['listed'];
  dataPath: string;
  clips: Record<string, { path: string; fromSeconds: number; toSeconds: number }>;
  /** The statistics of the features that cannot be measured from the rows. */
  stats: Record<string, Stats>;
}

export interface EpisodeTable {
  rows: EpisodeRow[];
  columns: Map<string, Column>;
}

/** A dataset that is being read. `info` has the features under their new names. */
export interface Reading {
  root: string;
  info: Info;
  findings: Findings;
  renaming?: Renaming;
  /** By feature, its name in the files. */
  storedKeys: Record<string, string>;
  /** The features before any is renamed or dropped. The check adds the columns that were. */
  storedNames: Set<string>;
}

/** The parquet files two levels down, in the order in which the loader reads them. */
export function listParquet(folder: string): string[] {
  const inside = (parent: string): string[] =>
    listFolder(parent)
      .filter((name) => !name.startsWith('.'))
      .sort()
      .map((name) => join(parent, name));
  return inside(folder)
    .flatMap(inside)
    .filter((path) => path.endsWith('.parquet'));
}

function parseRows(parquet: ParquetFile, path: string, reading: Reading): EpisodeRow[] {
  const { root, info, findings, renaming, storedKeys } = reading;
  const numbers = (...names: string[]): number[][] =>
    names.map((name) => parquet.wholeColumn(name).map((value) => Number(value ?? NaN)));
  const paths = (prefix: string, template: string, camera?: string): string[] => {
    const [chunks, files] = numbers(`${prefix}/chunk_index`, `${prefix}/file_index`);
    return chunks.map((chunk, row) => join(root, fillPath(template, [chunk, files[row]], camera)));
  };
  const [index, length, from, to] = numbers('episode_index', 'length', 'dataset_from_index', 'dataset_to_index');
  const tasks = parquet.columns.has('tasks') ? (parquet.wholeColumn('tasks') as (string[] | null)[]) : [];
  const data = paths('data', info.data_path);
  const cameras = keysOfType(info, 'video');
  const clips = cameras.map((key) => {
    const files = paths(`videos/${key}`, info.video_path!, storedKeys[key]);
    const [starts, ends] = numbers(`videos/${key}/from_timestamp`, `videos/${key}/to_timestamp`);
    return files.map((file, row) => ({ path: file, fromSeconds: starts[row], toSeconds: ends[row] }));
  });
  const isComplete = parquet.columns.has('tasks') && parquet.columns.has('meta/episodes/file_index');
  if (!isComplete) findings.add('note', path, "its rows are incomplete, so lerobot's own merge would refuse them");
  else if (paths('meta/episodes', EPISODES_PATH).some((own) => own !== path))
    findings.add('note', path, 'some rows name another file as their own');
  const file = { path, version: parquet.version, bytes: parquet.uncompressedBytes, renaming };
  const carried = carriedKeys(info);
  const stats = carried.map((key) => readRowStats(parquet, key));
  return index.map((_, row) => ({
    index: index[row],
    length: length[row],
    fromIndex: from[row],
    toIndex: to[row],
    tasks: tasks[row] ?? undefined,
    listed: { file, row },
    dataPath: data[row],
    stats: Object.fromEntries(carried.map((key, i) => [key, stats[i][row]])),
    clips: Object.fromEntries(cameras.map((key, i) => [key, clips[i][row]])),
  }));
}

/** The folder is listed, since rows can name the wrong file. Undefined if a file cannot be read. */
export async function readEpisodeRows(reading: Reading): Promise<EpisodeTable | undefined> {
  const { root, findings, renaming } = reading;
  const columns = new Map<string, Column>();
  const files: (EpisodeRow[] | undefined)[] = [];
  for (const path of listParquet(join(root, 'meta/episodes'))) {
    const read = (parquet: ParquetFile): EpisodeRow[] => {
      for (const [name, tree] of parquet.columns) if (!columns.has(name)) columns.set(name, columnOf(tree));
      return parseRows(parquet, path, reading);
    };
    files.push(await findings.reading(path, () => readParquet({ path, renaming }, read)));
  }
  return files.includes(undefined) ? undefined : { rows: (files as EpisodeRow[][]).flat(), columns };
}

/** A statistic as numbers: old writers store those of integers and booleans in the feature's own type. */
export function asNumbers(value: unknown): Nested {
  return Array.isArray(value) ? value.map(asNumbers) : Number(value ?? NaN);
}

/** One feature's statistics, for each row of a file. */
function readRowStats(parquet: ParquetFile, key: string): Stats[] {
  const rows = Array.from({ length: parquet.rows }, (): Stats => ({}));
  for (const name of STAT_NAMES.filter((stat) => parquet.columns.has(`stats/${key}/${stat}`))) {
    for (const [row, value] of parquet.wholeColumn(`stats/${key}/${name}`).entries())
      if (Array.isArray(value)) rows[row][name] = value.map(asNumbers);
  }
  return rows;
}
