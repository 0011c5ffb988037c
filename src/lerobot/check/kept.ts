// The episodes that a selection keeps, and where their rows are when the others cannot be trusted.
import { yieldToEventLoop } from '../../io/concurrency.js';
import { parseRanges, type Ranges } from '../../options/commands/lerobot.js';
import type { ParquetFile } from '../../table/parquet/reader.js';
import type { EpisodeRow } from '../format/episode-rows.js';

export interface Choice {
  /** Present if only some episodes will be written, so each needs its own statistics and its own part of each video. Empty for all. */
  episodes?: string;
  excluded?: Ranges;
}

function inRanges(numbers: readonly number[], ranges: Ranges): Set<number> {
  const rest = ranges.toSorted(([a], [b]) => b - a);
  const isIn = (number: number): boolean => {
    while (rest.length > 0 && rest.at(-1)![1] < number) rest.pop();
    return rest.length > 0 && rest.at(-1)![0] <= number;
  };
  return new Set([...Float64Array.from(numbers).sort()].filter(isIn));
}

export function unwantedAmong(numbers: readonly number[], { episodes, excluded = [] }: Choice): Set<number> {
  if (!episodes) return inRanges(numbers, excluded);
  const wanted = inRanges(numbers, parseRanges(episodes, '--episodes'));
  return new Set(numbers.filter((number) => !wanted.has(number)));
}

/** An episode, and the position of its first row in its file. */
export type PlacedRow = EpisodeRow & { firstRow: number };

/** Goes by the rows themselves, since an episode before may have lost or gained some. The caller checks each row. */
export async function placeByRows(
  parquet: ParquetFile,
  episodes: readonly EpisodeRow[],
  signal: AbortSignal | undefined,
): Promise<PlacedRow[]> {
  const runs = new Map<number, Pick<PlacedRow, 'firstRow' | 'fromIndex' | 'length'>[]>(
    episodes.map(({ index }) => [index, []]),
  );
  for (const group of parquet.groups) {
    await yieldToEventLoop(signal);
    let columns: Float64Array[];
    try {
      columns = ['episode_index', 'frame_index', 'index'].map((name) => parquet.numbers(group, name));
    } catch (error) {
      // If a kept episode has rows in this group, it comes out too short.
      if ((error as NodeJS.ErrnoException).syscall) throw error;
      continue;
    }
    const [numbers, frames, indexes] = columns;
    for (const [row, number] of numbers.entries()) {
      const own = runs.get(number);
      const last = own?.at(-1);
      const firstRow = group.firstRow + row;
      if (frames[row] === 0) own?.push({ firstRow, fromIndex: indexes[row], length: 1 });
      else if (last && last.firstRow + last.length === firstRow && frames[row] === last.length) last.length++;
    }
  }
  return episodes.map((episode) => {
    const { index, length, fromIndex } = episode;
    const whole = runs.get(index)!.filter((run) => run.length === length);
    const run = whole.length === 1 ? whole[0] : whole.find((each) => each.fromIndex === fromIndex);
    if (!run) throw new Error(`it does not have the ${length} rows of episode ${index}, once and in order`);
    return { ...episode, ...run };
  });
}
