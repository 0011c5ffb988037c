// Reads meta/episodes.
import { join } from 'node:path';
import { listFolder } from '../io/files.js';
import type { SourceFile } from './dataset.js';
import type { Findings } from './findings.js';
import { EPISODES_PATH, fillPath, type Info, keysOfType } from './info.js';
import { type ParquetFile, withParquet } from './parquet/reader.js';
import { type Column, columnOf } from './parquet/schema.js';
import { type Nested, STAT_NAMES, type Stats } from './stats.js';

/** What a row says of where its episode is. Paths are absolute. */
export interface EpisodeRow {
  index: number;
  length: number;
  fromIndex: number;
  toIndex: number;
  tasks: string[] | undefined;
  listed: { file: SourceFile; row: number };
  dataPath: string;
  clips: Record<string, { path: string; fromSeconds: number; toSeconds: number }>;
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

function parseRows(parquet: ParquetFile, path: string, root: string, info: Info, findings: Findings): EpisodeRow[] {
  const numbers = (...names: string[]): number[][] =>
    names.map((name) => parquet.wholeColumn(name).map((value) => Number(value ?? NaN)));
  const paths = (prefix: string, template: string, camera?: string): string[] => {
    const [chunks, files] = numbers(`${prefix}/chunk_index`, `${prefix}/file_index`);
    return chunks.map((chunk, row) => join(root, fillPath(template, [chunk, files[row]], camera)));
  };
  const [index, length, from, to] = numbers('episode_index', 'length', 'dataset_from_index', 'dataset_to_index');
  const tasks = parquet.columns.has('tasks') ? (parquet.wholeColumn('tasks') as (string[] | null)[]) : [];
  const data = paths('data', info.data_path);
  const cameras = keysOfType(info, 'video').map((key) => ({
    key,
    paths: paths(`videos/${key}`, info.video_path!, key),
    times: numbers(`videos/${key}/from_timestamp`, `videos/${key}/to_timestamp`),
  }));
  const isComplete = parquet.columns.has('tasks') && parquet.columns.has('meta/episodes/file_index');
  if (!isComplete) findings.add('note', path, "its rows are incomplete, so lerobot's own merge would refuse them");
  else if (paths('meta/episodes', EPISODES_PATH).some((own) => own !== path))
    findings.add('note', path, 'some rows name another file as their own');
  const file = { path, version: parquet.version, bytes: parquet.uncompressedBytes };
  return index.map((_, row) => ({
    index: index[row],
    length: length[row],
    fromIndex: from[row],
    toIndex: to[row],
    tasks: tasks[row] ?? undefined,
    listed: { file, row },
    dataPath: data[row],
    clips: Object.fromEntries(
      cameras.map(({ key, paths: own, times }) => [
        key,
        { path: own[row], fromSeconds: times[0][row], toSeconds: times[1][row] },
      ]),
    ),
  }));
}

/** The folder is listed, since rows can name the wrong file. Undefined if a file cannot be read. */
export async function readEpisodeRows(
  root: string,
  info: Info,
  findings: Findings,
): Promise<{ rows: EpisodeRow[]; columns: Map<string, Column> } | undefined> {
  const columns = new Map<string, Column>();
  const files: (EpisodeRow[] | undefined)[] = [];
  for (const path of listParquet(join(root, 'meta/episodes'))) {
    const read = (parquet: ParquetFile): EpisodeRow[] => {
      for (const [name, tree] of parquet.columns) if (!columns.has(name)) columns.set(name, columnOf(tree));
      return parseRows(parquet, path, root, info, findings);
    };
    files.push(await findings.reading(path, () => withParquet({ path }, read)));
  }
  return files.includes(undefined) ? undefined : { rows: (files as EpisodeRow[][]).flat(), columns };
}

/** Old writers keep integers and booleans in their own type. */
export function asNumbers(value: unknown): Nested {
  return Array.isArray(value) ? value.map(asNumbers) : Number(value ?? NaN);
}

/** One feature's statistics, for each row of a file. */
export function readRowStats(parquet: ParquetFile, key: string): Stats[] {
  const rows = Array.from({ length: parquet.rows }, (): Stats => ({}));
  for (const name of STAT_NAMES.filter((stat) => parquet.columns.has(`stats/${key}/${stat}`))) {
    for (const [row, value] of parquet.wholeColumn(`stats/${key}/${name}`).entries())
      if (Array.isArray(value)) rows[row][name] = value.map(asNumbers);
  }
  return rows;
}
