// Checks a data file against what info.json and the episode rows say of it.
import { join } from 'node:path';
import { yieldToEventLoop } from '../../io/concurrency.js';
import { countOf } from '../../io/counts.js';
import { groupBy } from '../../io/lists.js';
import { type DataFile, TOLERANCE_SECONDS } from '../format/dataset.js';
import { type EpisodeRow, listParquet, type Reading } from '../format/episode-rows.js';
import { placeByRows, type PlacedRow } from './kept.js';
import type { Report } from './findings.js';
import { BOOKKEEPING, type Feature, type Info, isNumeric, keysOfType, valuesPerRow } from '../format/info.js';
import { readParquet } from '../format/parquet.js';
import type { ParquetFile, RowGroup } from '../../table/parquet/reader.js';
import { columnOf, dtypeOf, layoutOf, listDepth } from '../../table/parquet/schema.js';

export interface DataCheck extends Reading {
  /** Absent if the table of tasks cannot be read. */
  tasks?: readonly string[];
  /** Decodes every column, not just the five of `BOOKKEEPING`. */
  readsAll: boolean;
  /** The timestamps must be those of a video, even if there is none yet. */
  becomesVideo: boolean;
  /** The episodes that a selection leaves out are not looked at, and their rows may be anything. */
  skipsUnwanted?: boolean;
  signal: AbortSignal | undefined;
}

/** A file, with only the row groups that matter. */
type Groups = Pick<ParquetFile, 'columns' | 'groups' | 'numbers'>;

/** What the footer alone shows of a column that does not fit its feature. */
function findMisfit(parquet: Groups, key: string, feature: Feature): string | undefined {
  const tree = parquet.columns.get(key);
  if (!tree) return 'has no column';
  const column = columnOf(tree);
  const chunks = parquet.groups.flatMap((group) =>
    group.chunks.get(key)!.map((chunk) => ({ rows: group.rows, chunk })),
  );
  const { dtype, shape } = feature;
  const isText = column.at(-1)!.type === 'BYTE_ARRAY';
  if (dtype === 'image')
    return chunks.some(({ chunk }) => chunk.path_in_schema[1] === 'bytes' && chunk.statistics?.null_count)
      ? 'has rows that hold no picture, or only its path'
      : undefined;
  if (!isNumeric(feature)) return dtype === 'string' && !isText ? 'has a column that is not text' : undefined;
  const size = valuesPerRow(feature);
  if (isText || (size > 1 && listDepth(column) !== shape.length))
    return `has a column that is no ${dtype} of the shape [${shape.join(', ')}]`;
  return chunks.some(({ rows, chunk }) => Number(chunk.num_values) !== rows * size)
    ? `has rows without the ${size} numbers of its shape`
    : undefined;
}

function checkColumns(parquet: Groups, { features }: Info, report: Report): void {
  for (const [key, feature] of Object.entries(features)) {
    const problem = feature.dtype !== 'video' && findMisfit(parquet, key, feature);
    if (problem) report('error', `the feature ${key} ${problem}`);
  }
  for (const [name, tree] of parquet.columns) {
    if (((features[name] as Feature | undefined)?.dtype ?? 'video') !== 'video') continue;
    const dtype = name in features ? undefined : dtypeOf(columnOf(tree));
    const problem = `info.json does not declare its column ${name}, so the loader refuses it`;
    report(dtype ? 'warning' : 'error', dtype ? problem : `${problem}; declare it, or use --drop-feature ${name}`);
    if (dtype) features[name] = { dtype, shape: [1], names: null };
  }
}

function readRest(parquet: ParquetFile, group: RowGroup, { features }: Info, report: Report): void {
  for (const name of [...parquet.columns.keys()].filter((key) => !BOOKKEEPING.includes(key))) {
    if (name in features && isNumeric(features[name])) {
      parquet.numbers(group, name, valuesPerRow(features[name]));
      continue;
    }
    const values = parquet.column(group, name) as ({ bytes?: Uint8Array } | null)[];
    const row = features[name]?.dtype === 'image' ? values.findIndex((picture) => !picture?.bytes?.length) : -1;
    if (row >= 0) report('warning', `row ${group.firstRow + row} holds no picture for ${name}`);
  }
}

/** The loader casts each column to its feature's type, and fails if that would cut a fraction off. */
function checkWholeNumbers(parquet: Groups, { features }: Info, report: Report): void {
  for (const [name, tree] of parquet.columns) {
    const feature = features[name] as Feature | undefined;
    if (!feature?.dtype.includes('int') || !['FLOAT', 'DOUBLE'].includes(columnOf(tree).at(-1)!.type!)) continue;
    if (!parquet.groups.every((group) => parquet.numbers(group, name, valuesPerRow(feature)).every(Number.isInteger)))
      report('error', `the feature ${name} is declared as ${feature.dtype}, and its column has fractions`);
  }
}

/** Gives the task numbers that each episode has. */
async function checkRows(
  parquet: ParquetFile,
  episodes: readonly PlacedRow[],
  check: DataCheck,
  report: Report,
): Promise<number[][]> {
  const { info, tasks: known } = check;
  const taskNumbers = episodes.map(() => new Set<number>());
  const timeSeverity = check.becomesVideo || keysOfType(info, 'video').length > 0 ? 'error' : 'note';
  const parts = episodes.flatMap(({ firstRow, length }, at) =>
    [...parquet.groupsIn(firstRow, firstRow + length)].map(([group, start, end]) => ({ group, start, end, at })),
  );
  for (const [group, own] of groupBy(parts, (part) => part.group)) {
    await yieldToEventLoop(check.signal);
    const [timestamps, frames, numbers, indexes, tasks] = BOOKKEEPING.map((name) => parquet.numbers(group, name));
    for (const { start, end, at } of own)
      for (let row = start; row < end; row++) {
        const { index, fromIndex, firstRow } = episodes[at];
        const frame = group.firstRow + row - firstRow;
        if (numbers[row] !== index || frames[row] !== frame || indexes[row] !== fromIndex + frame) {
          throw new Error(
            `row ${group.firstRow + row} has episode_index ${numbers[row]}, frame_index ${frames[row]} and index ${indexes[row]}, ` +
              `where ${index}, ${frame} and ${fromIndex + frame} are due`,
          );
        }
        const seconds = frame / info.fps;
        if (!(Math.abs(timestamps[row] - seconds) < TOLERANCE_SECONDS) && timestamps[row] !== Math.fround(seconds))
          report(
            timeSeverity,
            `frame ${frame} of episode ${index} has the timestamp ${timestamps[row]}, not ${seconds}`,
          );
        if (known && !(tasks[row] in known)) {
          const why =
            tasks[row] < known.length ? 'there is no such task' : `the dataset has ${countOf(known.length, 'tasks')}`;
          report('error', `episode ${index} has task_index ${tasks[row]}, and ${why}`);
        }
        taskNumbers[at].add(tasks[row]);
      }
    if (check.readsAll) readRest(parquet, group, info, report);
  }
  return taskNumbers.map((numbers) => [...numbers]);
}

/** `episodes` are those that name the file. */
export function checkDataFile(
  path: string,
  episodes: readonly EpisodeRow[],
  check: DataCheck,
): Promise<{ file: DataFile; placed: PlacedRow[]; taskNumbers: number[][] }> {
  const report: Report = (severity, message) => check.findings.add(severity, path, message);
  const { renaming } = check;
  return readParquet({ path, renaming }, async (parquet) => {
    for (const name of parquet.hidden) check.storedNames.add(name);
    let next = 0;
    const placed = check.skipsUnwanted
      ? await placeByRows(parquet, episodes, check.signal)
      : episodes.map((episode) => ({ ...episode, firstRow: (next += episode.length) - episode.length }));
    const groupsOf = ({ firstRow, length }: PlacedRow): RowGroup[] =>
      [...parquet.groupsIn(firstRow, firstRow + length)].map(([group]) => group);
    const groups = check.skipsUnwanted ? [...new Set(placed.flatMap(groupsOf))] : parquet.groups;
    const used = { columns: parquet.columns, groups, numbers: parquet.numbers.bind(parquet) };
    checkColumns(used, check.info, report);
    checkWholeNumbers(used, check.info, report);
    const { rows, version, uncompressedBytes: bytes } = parquet;
    if (!check.skipsUnwanted && rows !== next)
      throw new Error(`it has ${countOf(rows, 'rows')}, and its episodes have ${countOf(next, 'frames')}`);
    const layouts = [...parquet.columns.values()].map((tree) => layoutOf(columnOf(tree)));
    const layout = layouts.sort().join();
    return {
      file: { path, version, bytes, firstIndex: episodes[0].fromIndex, rows, layout, renaming },
      placed,
      taskNumbers: await checkRows(parquet, placed, check, report),
    };
  });
}

/**
 * Takes each episode's place from the data rows, for a table of episodes that is wrong about it.
 * Undefined unless the rows hold exactly the listed episodes, each in one piece and of its listed length.
 */
export async function rebuildRows(
  rows: readonly EpisodeRow[],
  { root, signal }: DataCheck,
): Promise<EpisodeRow[] | undefined> {
  const found = new Map<number, Pick<EpisodeRow, 'dataPath' | 'fromIndex' | 'length'>>();
  let pieces = 0;
  for (const dataPath of listParquet(join(root, 'data')))
    await readParquet({ path: dataPath }, async (parquet) => {
      let last: number | undefined;
      for (const group of parquet.groups) {
        await yieldToEventLoop(signal);
        const indexes = parquet.numbers(group, 'index');
        for (const [row, episode] of parquet.numbers(group, 'episode_index').entries()) {
          if (episode !== last) pieces++;
          last = episode;
          if (!found.has(episode)) found.set(episode, { dataPath, fromIndex: indexes[row], length: 0 });
          found.get(episode)!.length++;
        }
      }
    });
  const listed = new Set(rows.map(({ index }) => index));
  const isSame = [pieces, found.size, listed.size].every((count) => count === rows.length);
  if (!isSame || rows.some(({ index, length }) => found.get(index)?.length !== length)) return undefined;
  return rows
    .map((row) => ({ ...row, ...found.get(row.index)!, toIndex: found.get(row.index)!.fromIndex + row.length }))
    .sort((a, b) => a.index - b.index);
}
