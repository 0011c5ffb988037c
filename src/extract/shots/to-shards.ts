// Cuts shots into numbered shards. Which shard a video goes to is planned before its shots are known.
import { FILE_CONCURRENCY, mapLimited } from '../../io/concurrency.js';
import { shortHash } from '../../job/store/folder.js';
import { readPhase } from '../../job/store/plan.js';
import type { Item } from '../../job/types.js';
import type { ExtractKind, ExtractTypes } from '../kind-types.js';
import { ShardContents } from '../outputs/contents.js';
import type { Group } from '../outputs/grouping.js';
import { withIndex } from '../outputs/indexed-kind.js';
import { startShardRunner } from '../outputs/one-shard.js';
import { writeShard } from '../outputs/rewrite.js';
import { videoShards } from '../outputs/shards.js';
import type { ItemResult } from '../report.js';
import type { ChoiceFile } from './choice-file.js';
import { hasWork, withChoice, withShots } from './chosen.js';
import { afterShots, type Cutter } from './kind.js';

/** `shots` is a hash of the clips that were asked for. */
type Types = ExtractTypes<Group, ItemResult & { shots?: string }>;

const stampOf = ({ data }: Item<Group>, file: ChoiceFile): string =>
  shortHash(data.videos.map(({ id }) => file.stampOf(id)).join());

const kind = withIndex<Types>({
  ...videoShards,
  name: 'clips',
  isIntact: async (item, result, run) =>
    result.shots === (await withChoice(run, (file) => stampOf(item, file))) && videoShards.isIntact!(item, result, run),
  start: (run) =>
    startShardRunner<Types>(run, async (item, work) => {
      const { shots, videos } = await withChoice(run, async (file) => ({
        shots: stampOf(item, file),
        videos: await mapLimited(
          item.data.videos,
          FILE_CONCURRENCY,
          // The choice has what the sidecars say, and they may have gone with their video.
          (video) => withShots({ ...video, sidecars: undefined }, file, work.settings),
        ),
      }));
      for (const video of videos) if (!hasWork(video)) run.cache.onVideo?.(false);
      return { ...(await writeShard(item, videos.filter(hasWork), work)).result, shots };
    }),
});

export const TO_SHARDS: Cutter = {
  kind: kind as ExtractKind,
  videosOf: (item) => (item as Item<Group>).data.videos,
  async *listHeld(run) {
    for (const { id, data } of readPhase<Group>(run.job, 0)) {
      const contents = new ShardContents(run, data.output);
      const shards = await Promise.all([data.from ?? [], Number(id)].flat().map((shard) => contents.find(shard)));
      const held = new Map(shards.flatMap((old) => old?.videos ?? []).map((one) => [one.identity, one]));
      for (const video of data.videos) {
        const { clips, isEmpty, oddClips = [] } = held.get(video.id) ?? {};
        const dropped = new Set(
          oddClips.map(({ range, window, isPadded }) => window === undefined && !isPadded && range),
        );
        if (clips && !isEmpty) yield [video.id, clips.flatMap(([key], range) => (dropped.has(range) ? [] : key))];
      }
    }
  },
};

export const shotShardsKind = afterShots(TO_SHARDS);
