// Has stretches of whole shards written, for a local run and for a task alike.
import { forEachLimited } from '../../io/concurrency.js';
import { sumOf } from '../../io/lists.js';
import type { Stretch } from '../order/borders.js';
import type { Building, ShardOrder } from '../output/build.js';
import type { Crew } from '../threads/crew.js';
import type { CatSettings, CatSource } from './options.js';
import { mergingLanes } from './spread.js';
import type { WritingNews } from './write.js';

/** What answers a write step's news. `to` is the origin of the sample after its stretch, if that is known. */
export const answerWriter =
  ({ isKept, onBuilt }: Building, onSamples?: (more: number) => void, to?: number) =>
  (news: WritingNews): unknown => {
    if ('begins' in news) return isKept?.(news.begins);
    return 'built' in news ? onBuilt?.({ ...news.built, to: news.built.to ?? to }) : onSamples?.(news.samples);
  };

interface Merging {
  source: CatSource;
  stages: CatSettings;
  runs: readonly string[];
  stretches: readonly Stretch[];
  memory: number;
  cores: number;
  send: Crew['onThread'];
}

/** Merges each stretch from the runs. Gives the number of samples. */
export async function mergeStretches(merging: Merging, order: ShardOrder, building: Building): Promise<number> {
  const { source, stages, runs, stretches, memory, cores, send } = merging;
  const partsOf = ({ from, to }: Stretch): { path: string; offset: number; size: number }[] =>
    runs.map((path, i) => ({ path, offset: from[i], size: to[i] - from[i] })).filter(({ size }) => size > 0);
  const first = stretches.slice(0, 1).flatMap(partsOf);
  const bytes = sumOf(first, ({ size }) => size);
  const lanes = mergingLanes(first.length, bytes, memory, Math.min(cores, stretches.length));
  const inputs = source.groups.flat();
  const share = { memory: Math.floor(memory / lanes), lanes };
  let written = 0;
  const answer = answerWriter(building, (more) => building.onSamples?.((written += more)));
  const stopping = new AbortController();
  await forEachLimited(stretches, lanes, async (stretch) => {
    const own = { ...order, labels: undefined, limits: { ...order.limits, firstShard: stretch.firstShard } };
    const firstKey = stages.rekey ? stretch.firstSample : undefined;
    const writing = { order: own, records: [partsOf(stretch)], inputs, firstKey, ...share };
    await send('writeStretch', writing, answer, stopping.signal).catch((error: unknown) => {
      stopping.abort(error);
      throw error;
    });
  });
  return written;
}
