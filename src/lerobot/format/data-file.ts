// Writes a merged data file.
import { yieldToEventLoop } from '../../io/concurrency.js';
import type { Annotations, FileRows } from './dataset.js';
import type { Feature } from './info.js';
import { dataFooterKeys } from './footer.js';
import { forEachInFiles, readParquet, writeParquet } from './parquet.js';
import type { ParquetFile } from '../../table/parquet/reader.js';
import { columnOf } from '../../table/parquet/schema.js';
import type { ParquetOutput } from '../../table/parquet/writer.js';

/** Some rows of a source file, and how they are renumbered. */
export interface Rows extends FileRows {
  episodeShift: number;
  indexShift: number;
  /** The new number of each task that these rows have. */
  taskNumbers: Record<number, number>;
  /** The same for subtasks, if any changes. */
  subtaskNumbers?: number[];
  annotations?: Annotations;
}

export interface DataFilePlan {
  sources: Rows[];
  features: Record<string, Feature>;
}

/** The rule that renumbers a column by a table. A negative value means no entry, and stays. */
function lookUp(numbers: readonly (number | undefined)[], key: string, { file }: Rows): (value: number) => number {
  return (value) => {
    const number = value >= 0 ? numbers[value] : value;
    if (number === undefined) throw new Error(`${file.path} has ${key} ${value}, which its table lacks`);
    return number;
  };
}

function applied(rule: (value: number) => number, value: unknown): unknown {
  if (Array.isArray(value)) return value.map((each) => applied(rule, each));
  return typeof value === 'bigint' ? BigInt(rule(Number(value))) : typeof value === 'number' ? rule(value) : value;
}

/** The columns that change, each with its rule. */
export function renumbering(rows: Rows): Record<string, ((value: number) => number) | undefined> {
  const { subtaskNumbers, annotations } = rows;
  return {
    episode_index: (value) => value + rows.episodeShift,
    index: (value) => value + rows.indexShift,
    task_index: (value) => rows.taskNumbers[value],
    ...(subtaskNumbers && { subtask_index: lookUp(subtaskNumbers, 'subtask_index', rows) }),
    ...Object.fromEntries(annotations?.keys.map((key) => [key, lookUp(annotations.taskNumbers, key, rows)]) ?? []),
  };
}

/** `names` are the output's columns. */
export async function appendRows(
  output: ParquetOutput,
  file: ParquetFile,
  rows: Rows,
  names: readonly string[],
  signal: AbortSignal,
): Promise<void> {
  const rules = renumbering(rows);
  for (const [group, start, end] of file.groupsIn(rows.from, rows.to)) {
    await yieldToEventLoop(signal);
    const values = new Map<string, unknown[]>();
    for (const name of end - start < group.rows ? names : names.filter((each) => each in rules)) {
      const own = file.column(group, name).slice(start, end);
      const rule = rules[name];
      values.set(name, rule ? own.map((value) => applied(rule, value)) : own);
    }
    await output.append(values, { file, group });
  }
}

/** A column is dropped if its feature has become a video. Row groups stay as they are. */
export async function writeDataFile(
  target: string,
  { sources, features }: DataFilePlan,
  signal: AbortSignal,
): Promise<void> {
  const model = await readParquet(sources[0].file, (file) => file);
  const names = [...model.columns.keys()].filter((name) => features[name]?.dtype !== 'video');
  const columns = names.map((name) => columnOf(model.columns.get(name)!));
  const footerKeys = dataFooterKeys(model.footerKeys, names, features, model.hidden);
  await writeParquet(target, columns, footerKeys, (output) =>
    forEachInFiles(sources, (file, rows) => appendRows(output, file, rows, names, signal)),
  );
}
