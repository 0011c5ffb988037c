// meta/tasks.parquet, and subtasks.parquet, which is like it. pandas takes the strings for the table's index, and only the footer says so.
import { plainColumn } from '../../table/parquet/schema.js';
import { readParquet, writeParquet } from './parquet.js';

type Noun = 'task' | 'subtask';

const pandasKey = (noun: Noun): string =>
  JSON.stringify({
    index_columns: [noun],
    column_indexes: [],
    columns: [
      { name: `${noun}_index`, field_name: `${noun}_index`, pandas_type: 'int64', numpy_type: 'int64', metadata: null },
      { name: noun, field_name: noun, pandas_type: 'unicode', numpy_type: 'object', metadata: null },
    ],
  });

/** The strings by number, and what would mislead lerobot's loader though we can read past it. */
export function readTasks(path: string, noun: Noun = 'task'): Promise<{ tasks: string[]; flaws: string[] }> {
  return readParquet({ path }, (file) => {
    const [indexed] =
      (JSON.parse(file.footerKeys.get('pandas') ?? '{}') as { index_columns?: unknown[] }).index_columns ?? [];
    const name = typeof indexed === 'string' ? indexed : file.columns.has(noun) ? noun : '__index_level_0__';
    const strings = file.wholeColumn(name);
    const numbers = file.wholeColumn(`${noun}_index`).map(Number);
    if (strings.some((task) => typeof task !== 'string')) throw new Error(`its column "${name}" is not all text`);
    const row = numbers.findIndex((number, position) => number !== position);
    if (row >= 0) throw new Error(`row ${row} has ${noun}_index ${numbers[row]}, and the loader goes by position`);
    const flaws = [
      ...(indexed === name ? [] : ['it has no pandas index, so the loader gives a number for each task']),
      ...(new Set(strings).size === strings.length ? [] : ['it lists a task twice']),
    ];
    return { tasks: strings as string[], flaws };
  });
}

export function writeTasks(path: string, tasks: readonly string[], noun: Noun = 'task'): Promise<void> {
  const columns = [plainColumn(`${noun}_index`, 'INT64'), plainColumn(noun, 'STRING')];
  const values = new Map<string, unknown[]>();
  values.set(`${noun}_index`, Array.from(tasks.keys(), BigInt)).set(noun, [...tasks]);
  return writeParquet(path, columns, new Map([['pandas', pandasKey(noun)]]), (output) => output.append(values));
}

export const sameTasks = (a: readonly string[], b: readonly string[]): boolean =>
  a.every((task) => b.includes(task)) && b.every((task) => a.includes(task));
