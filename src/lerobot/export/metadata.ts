// The JSON Lines files in a v2.1 dataset's `meta/`.
import { groupBy } from '../../io/lists.js';
import { toJson } from '../../table/json-types.js';
import type { Dataset } from '../format/dataset.js';
import { readParquet } from '../format/parquet.js';
import { formatStats, STAT_NAMES, type Stats } from '../format/stats.js';
import { V2_META } from '../format/v2.js';
import type { ExportPlan } from './plan.js';

/** The episode columns that v2.1 spells in another way, or has no use for. */
const KNOWN_COLUMN =
  /^(episode_index|tasks|length|dataset_(from|to)_index|__index_level_0__|(data|videos|stats|meta\/episodes)\/.*)$/;

type Cells = Record<string, unknown>;

/** For each episode, the cells that its author added. */
async function readFurtherCells({ episodes, episodeColumns }: Dataset): Promise<Cells[]> {
  const names = [...episodeColumns.keys()].filter((name) => !KNOWN_COLUMN.test(name));
  const found = new Map(episodes.map((episode) => [episode, episode.listed.cells ?? {}]));
  const unread = episodes.filter(({ listed }) => names.length > 0 && !listed.cells);
  for (const [file, own] of groupBy(unread, ({ listed }) => listed.file))
    await readParquet(file, (parquet) => {
      for (const name of names.filter((each) => parquet.columns.has(each))) {
        const values = parquet.wholeColumn(name);
        for (const episode of own) found.get(episode)![name] = values[episode.listed.row];
      }
    });
  return [...found.values()].map((cells) => Object.fromEntries(names.map((name) => [name, cells[name] ?? null])));
}

/** v2.1 has no quantiles. */
function formatEpisodeStats(byFeature: Record<string, Stats>, unlisted: readonly string[]): string {
  const basic = Object.entries(byFeature)
    .filter(([key]) => !unlisted.includes(key))
    .map(([key, stats]) => [key, Object.fromEntries(STAT_NAMES.slice(0, 5).map((name) => [name, stats[name]]))]);
  return formatStats(Object.fromEntries(basic) as Record<string, Stats>).replace(/\n */g, '');
}

/** Each file's lines, by its path. `measured` has an entry for each episode. */
export async function formatTables(
  { merged, source, episodes, unlisted }: ExportPlan,
  measured: readonly Record<string, Stats>[],
): Promise<Record<string, string[]>> {
  const further = await readFurtherCells(source);
  return {
    [V2_META.tasks]: merged.tasks.map((task, task_index) => JSON.stringify({ task_index, task })),
    [V2_META.episodes]: episodes.map(({ planned: { tasks, places } }, episode_index) =>
      toJson({ episode_index, tasks, length: places.length, ...further[episode_index] }),
    ),
    [V2_META.stats]: episodes.map(
      ({ carried }, i) =>
        `{"episode_index":${i},"stats":${formatEpisodeStats({ ...carried, ...measured[i] }, unlisted)}}`,
    ),
  };
}
