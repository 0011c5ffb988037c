// The columns of merged episode rows: lerobot's, in its order, and then any others that the inputs have.
import type { Dataset } from './dataset.js';
import { type Info, keysOfType } from './info.js';
import { isMeasured } from '../merge/measure-rows.js';
import { type Column, layoutOf, listDepth, plainColumn } from '../../table/parquet/schema.js';
import { STAT_NAMES } from './stats.js';

const placeColumns = (prefix: string): Column[] =>
  ['chunk_index', 'file_index'].map((name) => plainColumn(`${prefix}/${name}`, 'INT64'));

function knownColumns({ features }: Pick<Info, 'features'>, found: ReadonlyMap<string, Column>): Column[] {
  const stats = Object.entries(features).flatMap(([key, feature]) =>
    STAT_NAMES.flatMap((stat) => {
      const name = `stats/${key}/${stat}`;
      const depth = isMeasured(feature) ? 1 : listDepth(found.get(name) ?? []);
      if (!depth) return [];
      return [stat === 'count' ? plainColumn(name, 'INT64', 1) : plainColumn(name, 'DOUBLE', depth)];
    }),
  );
  return [
    plainColumn('episode_index', 'INT64'),
    plainColumn('tasks', 'STRING', 1),
    plainColumn('length', 'INT64'),
    ...placeColumns('data'),
    ...['from', 'to'].map((end) => plainColumn(`dataset_${end}_index`, 'INT64')),
    ...keysOfType({ features }, 'video').flatMap((key) => [
      ...placeColumns(`videos/${key}`),
      ...['from', 'to'].map((end) => plainColumn(`videos/${key}/${end}_timestamp`, 'DOUBLE')),
    ]),
    ...stats,
    ...placeColumns('meta/episodes'),
  ];
}

/** A column that only some inputs have is null in the others' rows, unless it is a statistic: that is left out. */
export function mergeEpisodeColumns(datasets: readonly Dataset[], features: Info['features']): Column[] {
  const found = new Map(datasets.flatMap(({ episodeColumns }) => [...episodeColumns]));
  const isInAll = (name: string): boolean => datasets.every(({ episodeColumns }) => episodeColumns.has(name));
  for (const name of found.keys()) {
    const basic = STAT_NAMES.slice(0, 5).map((stat) => name.replace(/[^/]*$/, stat));
    if (name.startsWith('stats/') && ![name, ...basic].every(isInAll)) found.delete(name);
  }
  const known = knownColumns({ features }, found);
  for (const [{ name }] of known) found.delete(name);
  found.delete('__index_level_0__'); // pandas' row numbers
  return [
    ...known,
    ...[...found.values()].map(([top, ...inner]): Column => [
      { ...top, repetition_type: top.repetition_type === 'REPEATED' ? 'REPEATED' : 'OPTIONAL' },
      ...inner,
    ]),
  ];
}

/** The columns that we do not know, and that have one type in `dataset` and another in `model`. */
export function clashingColumns(dataset: Dataset, model: ReadonlyMap<string, Column>): string[] {
  const known = new Set(knownColumns(dataset.info, dataset.episodeColumns).map(([{ name }]) => name));
  return [...dataset.episodeColumns]
    .filter(([name, column]) => !known.has(name) && layoutOf(model.get(name) ?? column) !== layoutOf(column))
    .map(([name]) => name);
}
