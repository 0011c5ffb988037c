// Takes each episode's place from the data rows, for a table of episodes that is wrong about it.
import { join } from 'node:path';
import { yieldToEventLoop } from '../../io/concurrency.js';
import { type EpisodeRow, listParquet, type Reading } from '../format/episode-rows.js';
import { readParquet } from '../format/parquet.js';

type Found = Pick<EpisodeRow, 'dataPath' | 'fromIndex' | 'length'>;

/** Undefined unless the rows hold exactly the listed episodes, each in one piece and of its listed length. */
export async function rebuildRows(
  rows: readonly EpisodeRow[],
  { root }: Reading,
  signal: AbortSignal | undefined,
): Promise<EpisodeRow[] | undefined> {
  const found = new Map<number, Found>();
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
  const isSame = [pieces, found.size, new Set(rows.map(({ index }) => index)).size].every(
    (count) => count === rows.length,
  );
  if (!isSame || rows.some(({ index, length }) => found.get(index)?.length !== length)) return undefined;
  return rows
    .map((row) => ({ ...row, ...found.get(row.index)!, toIndex: found.get(row.index)!.fromIndex + row.length }))
    .sort((a, b) => a.index - b.index);
}
