// A choice of episodes, as a dataset for the merge's planner.
import { sumOf } from '../../io/lists.js';
import type { MergePlan } from './plan.js';
import { parseRanges, type Ranges } from '../../options/commands/lerobot.js';
import { countOf } from '../../io/counts.js';
import { RefusedError } from '../../io/errors.js';
import { annotationKeys, type Dataset } from '../format/dataset.js';
import { combineStats, isUsable } from '../format/stats.js';

export function formatRanges(numbers: readonly number[]): string {
  const ranges: number[][] = [];
  for (const number of numbers) {
    const last = ranges.at(-1);
    if (last?.at(-1) === number - 1) last[1] = number;
    else ranges.push([number]);
  }
  return ranges.map((range) => range.join('-')).join();
}

/** Refuses a number that is no episode. */
export function findEpisodes(flag: string, ranges: Ranges, { episodes, root }: Dataset): Set<number> {
  const all = new Set(episodes.map(({ index }) => index));
  const found = new Set<number>();
  for (const [first, last] of ranges)
    for (let index = first; index <= last; index++) {
      if (!all.has(index))
        throw new RefusedError(`${flag}: ${root} has no episode ${index}; its last is ${episodes.at(-1)?.index}`);
      found.add(index);
    }
  return found;
}

/** Splits as lerobot does: in order, each share rounded down, and the last split takes the rest. */
export function splitInOrder(numbers: readonly number[], shares: Record<string, number>): number[][] {
  const entries = Object.entries(shares);
  const total = entries.reduce((sum, [, share]) => sum + share, 0);
  let next = 0;
  return entries.map(([name, share], i) => {
    const end = i === entries.length - 1 ? numbers.length : next + Math.floor((numbers.length * share) / total + 1e-9);
    if (end === next)
      throw new RefusedError(`the split ${name} would get none of the ${countOf(numbers.length, 'episodes')}`);
    return numbers.slice(next, (next = end));
  });
}

/** A camera keeps the whole dataset's statistics if its episodes have none of their own. */
export function selectEpisodes(dataset: Dataset, ranges: string): Dataset {
  const wanted = findEpisodes('--episodes', parseRanges(ranges, '--episodes'), dataset);
  const episodes = dataset.episodes.filter(({ index }) => wanted.has(index));
  const carriedStats = { ...dataset.carriedStats };
  for (const key of Object.keys(carriedStats)) {
    const stats = episodes.map((episode) => episode.stats?.[key]);
    if (stats.every(isUsable)) carriedStats[key] = combineStats(stats);
  }
  const keepsTasks = annotationKeys(dataset.info).length > 0;
  const used = new Set(episodes.flatMap(({ taskNumbers }) => taskNumbers));
  const total_frames = episodes.reduce((sum, { length }) => sum + length, 0);
  return {
    ...dataset,
    info: { ...dataset.info, total_episodes: episodes.length, total_frames },
    keptTasks: keepsTasks ? undefined : dataset.tasks.filter((_, number) => used.has(number)),
    episodes,
    carriedStats,
  };
}

/** What the output of a selection has of episodes that were not chosen. */
export function listLeftovers({ episodes, carriedStats }: Dataset, { videos }: MergePlan): string[] {
  const videoFrames = sumOf([...videos.values()], ({ sources }) => sumOf(sources, ({ frames }) => frames));
  const rows = episodes.reduce((sum, { length, clips }) => sum + length * Object.keys(clips).length, 0);
  const stale = Object.keys(carriedStats).filter((key) => !episodes.every(({ stats }) => isUsable(stats?.[key])));
  const messages = stale.map((key) => `its episodes have no statistics of ${key}, so those of the whole dataset stay`);
  if (videoFrames <= rows) return messages;
  const extra = countOf(videoFrames - rows, 'video frames');
  return [`${extra} of no chosen episode will stay, since the videos cannot be cut closer`, ...messages];
}
