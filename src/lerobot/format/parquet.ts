// A dataset's parquet files: reading them with features renamed, and writing them.
import { closeSync, openSync, writeFileSync } from 'node:fs';
import type { SourceFile } from './dataset.js';
import { type ParquetFile, withParquet } from '../../table/parquet/reader.js';
import type { Column } from '../../table/parquet/schema.js';
import { ParquetOutput } from '../../table/parquet/writer.js';
import { renamed } from '../merge/reconcile.js';

export type ParquetSource = Partial<SourceFile> & { path: string };

export const readParquet = <T>(source: ParquetSource, action: (file: ParquetFile) => Promise<T> | T): Promise<T> =>
  withParquet(source, action, (name) => renamed(name, source.renaming));

/** Neighbouring sources that lie in one file share one opening of it. */
export async function forEachInFiles<T extends { file: ParquetSource }>(
  sources: readonly T[],
  action: (file: ParquetFile, source: T) => Promise<void> | void,
): Promise<void> {
  for (let next = 0; next < sources.length;) {
    const { file } = sources[next];
    await readParquet(file, async (parquet) => {
      while (sources[next]?.file === file) await action(parquet, sources[next++]);
    });
  }
}

/** The writes block, since all workers would otherwise share Node's four I/O threads. */
export async function writeParquet(
  path: string,
  columns: readonly Column[],
  footerKeys: ReadonlyMap<string, string>,
  fill: (output: ParquetOutput) => Promise<void>,
): Promise<void> {
  const fd = openSync(path, 'w');
  try {
    const output = new ParquetOutput({ write: async (bytes) => writeFileSync(fd, bytes) }, columns, footerKeys);
    await fill(output);
    await output.finish();
  } finally {
    closeSync(fd);
  }
}
