// Writes a merged data file.
import { yieldToEventLoop } from '../io/concurrency.js';
import type { DataFile } from './dataset.js';
import type { Feature } from './info.js';
import { dataFooterKeys } from './parquet/footer.js';
import { withParquet } from './parquet/reader.js';
import { columnOf } from './parquet/schema.js';
import { writeParquet } from './parquet/writer.js';

/** Some rows of a source file, and how they are renumbered. */
export interface Rows {
  file: DataFile;
  from: number;
  to: number;
  episodeShift: number;
  indexShift: number;
  /** The new number of each task that they have. */
  taskNumbers: Record<number, number>;
}

export interface DataFilePlan {
  sources: Rows[];
  features: Record<string, Feature>;
}

/** The columns that change, each with its rule. */
export function renumbering(rows: Rows): Record<string, ((value: number) => number) | undefined> {
  return {
    episode_index: (value) => value + rows.episodeShift,
    index: (value) => value + rows.indexShift,
    task_index: (value) => rows.taskNumbers[value],
  };
}

/** A column is dropped if its feature has become a video. Row groups stay as they are. */
export async function writeDataFile(
  target: string,
  { sources, features }: DataFilePlan,
  signal: AbortSignal,
): Promise<void> {
  const model = await withParquet(sources[0].file, ({ columns, footerKeys }) => ({ columns, footerKeys }));
  const names = [...model.columns.keys()].filter((name) => features[name]?.dtype !== 'video');
  const columns = names.map((name) => columnOf(model.columns.get(name)!));
  await writeParquet(target, columns, dataFooterKeys(model.footerKeys, names, features), async (output) => {
    for (const rows of sources) {
      const rules = renumbering(rows);
      await withParquet(rows.file, async (file) => {
        for (const [group, start, end] of file.groupsIn(rows.from, rows.to)) {
          await yieldToEventLoop(signal);
          const values = new Map<string, unknown[]>();
          for (const name of end - start < group.rows ? names : Object.keys(rules)) {
            const own = file.column(group, name).slice(start, end);
            const rule = rules[name];
            values.set(
              name,
              rule
                ? own.map((value) => (typeof value === 'bigint' ? BigInt(rule(Number(value))) : rule(Number(value))))
                : own,
            );
          }
          output.append(values, { file, group });
        }
      });
    }
  });
}
