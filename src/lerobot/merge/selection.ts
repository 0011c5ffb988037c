// A choice of episodes, as a dataset for the merge's planner.
import { groupBy } from '../../io/lists.js';
import { parseRanges, type Ranges } from '../../options/commands/lerobot.js';
import { countOf } from '../../io/counts.js';
import { RefusedError } from '../../io/errors.js';
import { annotationKeys, type Dataset, type Episode } from '../format/dataset.js';
import { type Info, isV2, keysOfType } from '../format/info.js';
import { carriedKeys } from './measure-rows.js';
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
export function findEpisodes(flag: string, ranges: Ranges, { episodes, root, unchecked }: Dataset): Set<number> {
  const all = new Set([...episodes.map(({ index }) => index), ...(unchecked?.episodes ?? [])]);
  const found = new Set<number>();
  for (const [first, last] of ranges)
    for (let index = first; index <= last; index++) {
      if (!all.has(index))
        throw new RefusedError(
          `${flag}: ${root} has no episode ${index}; its last is ${[...all].reduce((a, b) => Math.max(a, b), 0)}`,
        );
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

/** Marks each clip whose copy would have frames of none of these episodes. In v2 a video is all one episode's. */
function markEncoding(chosen: readonly Episode[], info: Info): Episode[] {
  const episodes = chosen.map((episode) => ({ ...episode, clips: { ...episode.clips } }));
  for (const camera of isV2(info) ? [] : keysOfType(info, 'video'))
    for (const [file, own] of groupBy(episodes, ({ clips }) => clips[camera].file)) {
      const startOf = ({ clips }: Episode): number => Math.round(clips[camera].fromSeconds * info.fps);
      const stretches: { from: number; to: number }[] = [];
      const stretchOf = own
        .sort((a, b) => startOf(a) - startOf(b))
        .map((episode) => {
          const from = startOf(episode);
          if (stretches.at(-1)?.to !== from) stretches.push({ from, to: from });
          stretches.at(-1)!.to += episode.length;
          return stretches.at(-1)!;
        });
      for (const [i, { clips }] of own.entries()) {
        const [from, to] = clips[camera].cut ?? [0, file.frames];
        if (file.hidesFrames || from < stretchOf[i].from || to > stretchOf[i].to)
          clips[camera] = { ...clips[camera], needsEncoding: true };
      }
    }
  return episodes;
}

/** The cameras of which a selection encodes some episodes. */
export const encodedCameras = ({ info, episodes }: Dataset): string[] =>
  keysOfType(info, 'video').filter((camera) => episodes.some(({ clips }) => clips[camera].needsEncoding));

/** A camera keeps the whole dataset's statistics if its episodes have none of their own. */
export function selectEpisodes(dataset: Dataset, ranges: string): Dataset {
  const wanted = findEpisodes('--episodes', parseRanges(ranges, '--episodes'), dataset);
  const episodes = markEncoding(
    dataset.episodes.filter(({ index }) => wanted.has(index)),
    dataset.info,
  );
  const carriedStats = { ...dataset.carriedStats };
  for (const key of carriedKeys(dataset.info)) {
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

/** What to warn of in the output of a selection. */
export function listCompromises(chosen: Dataset): string[] {
  const { episodes, carriedStats } = chosen;
  const stale = Object.keys(carriedStats).filter((key) => !episodes.every(({ stats }) => isUsable(stats?.[key])));
  const countFor = (camera: string): string =>
    countOf(episodes.filter(({ clips }) => clips[camera].needsEncoding).length, 'episodes');
  return [
    ...encodedCameras(chosen).map(
      (key) => `${key} is encoded again for ${countFor(key)}, since a copy would have pictures of others`,
    ),
    ...stale.map((key) => `its episodes have no statistics of ${key}, so those of the whole dataset stay`),
  ];
}
