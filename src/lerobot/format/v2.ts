// The metadata of v2.0 and v2.1, which is JSON Lines. Each episode has a data file, and a video for each camera.
import { existsSync, statSync } from 'node:fs';
import { join } from 'node:path';
import { chunksOf } from '../../io/bytes/chunks.js';
import { fileVersion } from '../../io/fs/files.js';
import { FileLocation } from '../../io/locations/file.js';
import { jsonRows } from '../../table/json-lines.js';
import { toJson } from '../../table/json-types.js';
import type { EpisodeRow, EpisodeTable, Reading } from './episode-rows.js';
import { fillPath, keysOfType, type FileNumbers } from './info.js';
import { isMeasured } from '../merge/measure-rows.js';
import { type Column, plainColumn } from '../../table/parquet/schema.js';
import { renameKeys } from '../merge/reconcile.js';
import { isUsable, type Stats } from './stats.js';

export const V2_META = {
  tasks: 'meta/tasks.jsonl',
  episodes: 'meta/episodes.jsonl',
  stats: 'meta/episodes_stats.jsonl',
};

const MAX_TASKS = 1e7;

type Cells = Record<string, unknown>;

async function* linesIn(path: string, onBad?: (problem: string) => void): AsyncGenerator<Cells> {
  for await (const rows of jsonRows(chunksOf(await new FileLocation(path).open())))
    for (const { cells, number, problem } of rows) {
      if (!problem) yield cells;
      else if (onBad) onBad(`line ${number}: ${problem}`);
      else throw new Error(`line ${number}: ${problem}`);
    }
}

async function readSorted(path: string, key: string): Promise<Cells[]> {
  const lines: Cells[] = [];
  for await (const line of linesIn(path)) lines.push(line);
  if (lines.some((line) => !Number.isSafeInteger(line[key]))) throw new Error(`a line has no ${key}`);
  return lines.sort((a, b) => Number(a[key]) - Number(b[key]));
}

/** A number that has no line leaves a hole in the list. */
export async function readV2Tasks(path: string): Promise<{ tasks: string[]; flaws: string[] }> {
  const tasks: string[] = [];
  for (const { task_index, task } of await readSorted(path, 'task_index')) {
    const number = Number(task_index);
    if (!(number >= 0 && number < MAX_TASKS)) throw new Error(`it has a task with the number ${number}`);
    if (typeof task !== 'string' || (tasks[number] ??= task) !== task)
      throw new Error(`it has no text, or more than one, for task ${number}`);
  }
  return { tasks, flaws: [] };
}

/** By episode, the statistics that cannot be measured from the rows. */
async function readV2Stats(
  path: string,
  { info, renaming, findings }: Reading,
): Promise<Map<unknown, Record<string, Stats>>> {
  const byEpisode = new Map<unknown, Record<string, Stats>>();
  const isCarried = ([key, stats]: [string, Stats]): boolean =>
    key in info.features && !isMeasured(info.features[key]) && isUsable(stats);
  for await (const { episode_index, stats } of linesIn(path, (problem) => findings.add('warning', path, problem))) {
    const own = Object.entries(renameKeys((stats ?? {}) as Record<string, Stats>, renaming));
    byEpisode.set(episode_index, Object.fromEntries(own.filter(isCarried)));
  }
  return byEpisode;
}

function commonType(values: unknown[]): 'STRING' | 'INT64' | 'DOUBLE' | 'BOOLEAN' | undefined {
  const areAll = (type: string): boolean => values.every((value) => typeof value === type);
  if (areAll('string')) return 'STRING';
  if (values.every((value) => typeof value === 'bigint' || Number.isSafeInteger(value))) return 'INT64';
  return areAll('number') ? 'DOUBLE' : areAll('boolean') ? 'BOOLEAN' : undefined;
}

/** The further keys of the episodes become columns. What is no plain value of one type is kept as JSON text. */
function furtherColumns(lines: Cells[]): Map<string, Column> {
  const columns = new Map<string, Column>();
  for (const name of new Set(lines.flatMap(Object.keys))) {
    if (['episode_index', 'length', 'tasks'].includes(name)) continue;
    const type = commonType(lines.map((line) => line[name] ?? null).filter((value) => value !== null));
    for (const line of type ? [] : lines) line[name] = (line[name] ?? null) === null ? null : toJson(line[name]);
    columns.set(name, plainColumn(name, type ?? 'STRING'));
  }
  return columns;
}

export async function readV2Episodes(reading: Reading): Promise<EpisodeTable | undefined> {
  const { root, info, findings, storedKeys } = reading;
  const path = join(root, V2_META.episodes);
  const statsPath = join(root, V2_META.stats);
  const lines = await findings.reading(path, () =>
    info.total_episodes === 0 && !existsSync(path) ? [] : readSorted(path, 'episode_index'),
  );
  const stats = existsSync(statsPath)
    ? await findings.reading(statsPath, () => readV2Stats(statsPath, reading), 'warning')
    : undefined;
  if (!lines?.length) return lines && { rows: [], columns: new Map() };
  const version = [path, statsPath].flatMap((each) => (existsSync(each) ? fileVersion(statSync(each)) : [])).join();
  const file = { path, version, bytes: statSync(path).size };
  const columns = furtherColumns(lines);
  let toIndex = 0;
  const rows = lines.map((cells, row): EpisodeRow => {
    const index = Number(cells.episode_index);
    const length = Number(cells.length);
    const place: FileNumbers = [Math.floor(index / info.chunks_size), index];
    const clipOf = (key: string): EpisodeRow['clips'][string] => ({
      path: join(root, fillPath(info.video_path!, place, storedKeys[key])),
      fromSeconds: 0,
      toSeconds: length / info.fps,
    });
    return {
      index,
      length,
      fromIndex: toIndex,
      toIndex: (toIndex += length || 0),
      tasks: Array.isArray(cells.tasks) ? (cells.tasks as string[]) : undefined,
      listed: { file, row, cells },
      dataPath: join(root, fillPath(info.data_path, place)),
      clips: Object.fromEntries(keysOfType(info, 'video').map((key) => [key, clipOf(key)])),
      stats: stats?.get(index) ?? {},
    };
  });
  return { rows, columns };
}
