// The job kinds that write frames or clips to shards, each of which holds a fixed group of videos.
import { FILE_CONCURRENCY, mapLimited } from '../../io/concurrency.js';
import { ignoreInputFault } from '../../io/faults.js';
import { shortHash } from '../../job/store/folder.js';
import type { Item } from '../../job/types.js';
import type { Output } from '../../tar/output/names.js';
import { ownShardFilter } from '../../tar/output/own-shards.js';
import { ShardStore, shardVersion } from '../../tar/output/store.js';
import { phasesOf, withIndex } from './indexed-kind.js';
import { findVideosAgain, type VideoRequest } from '../sources/inputs.js';
import type { ExtractKind, ExtractTypes } from '../kind-types.js';
import { isNamedArchive } from '../sources/naming.js';
import { mayFillGaps, startShardRunner, writeShard } from './one-shard.js';
import type { ItemResult } from '../report.js';
import type { ExtractSettings } from '../settings.js';
import { withSidecarVersions } from '../captions/sidecars.js';
import { writeCounted } from './streamed-shards.js';
import { inputsOfVideo, isStream, isUnversioned, UNREADABLE, versionOfVideo, type Video } from '../sources/video.js';

interface Group {
  output: Output;
  videos: Video[];
  /** Set if the videos are streams, which fill as many shards as they need. Only the last group can be open-ended. */
  isOpenEnded?: true;
}

type Types = ExtractTypes<Group, ItemResult>;

const identify = ({ id, source, version, sidecars, folderClass }: Video): unknown[] => [
  id,
  source,
  version,
  ...[sidecars, folderClass].filter(Boolean),
];
const versionOfGroup = (videos: readonly Video[], isOpenEnded?: true): string =>
  shortHash(JSON.stringify(videos.map(identify)) + (isOpenEnded ? '+' : ''));

/** Streams come last. Several archives give a shard each, so that tasks can share them, unless videos are to be counted. */
export function planShards(
  videos: readonly Video[],
  settings: ExtractSettings,
  output: Output,
  request: VideoRequest | undefined,
): Item<Group>[][] {
  const size = settings.videosPerShard!;
  const known = videos.filter((video) => !isStream(video));
  const streams = videos.filter(isStream);
  const areApart = streams.length > 1 && !request?.countsVideos && streams.every(isNamedArchive);
  const groups = [
    ...Array.from({ length: Math.ceil(known.length / size) }, (_, shard) =>
      known.slice(shard * size, (shard + 1) * size),
    ),
    ...(areApart ? streams.map((stream) => [stream]) : streams.length > 0 ? [streams] : []),
  ];
  const items = groups.map((group, shard): Item<Group> => {
    const isOpenEnded = group === streams || undefined;
    const cost = group.reduce((sum, video) => sum + video.cost, 0);
    const data = { output, videos: group, isOpenEnded };
    const source = isOpenEnded ? `the shards from ${shard} on` : `shard ${shard}`;
    return { id: String(shard), source, version: versionOfGroup(group, isOpenEnded), cost, data };
  });
  return phasesOf(items, settings);
}

export const frameShardsKind = withIndex<Types>({
  name: 'frame-shards',
  unit: 'shards',
  async versionOf({ data }, { onUnchecked }) {
    const now = await mapLimited(data.videos, FILE_CONCURRENCY, async (video) => {
      const version = await versionOfVideo(video).catch(ignoreInputFault);
      if (version === undefined && video.version !== UNREADABLE) onUnchecked?.(video.source);
      return withSidecarVersions({ ...video, version: version ?? video.version });
    });
    return versionOfGroup(now, data.isOpenEnded);
  },
  async replan([planned], request, run, temp) {
    const { output } = new ShardStore(run, planned[0].data.output);
    const isOutput = request && ownShardFilter(run.job.folder, output, request);
    const earlier = planned.flatMap(({ data }) => data.videos);
    const videos = await findVideosAgain(earlier, request, run, temp, isOutput);
    return planShards(videos, run.job.plan.settings, output, request);
  },
  inputsOf: ({ data }) => data.videos.flatMap(inputsOfVideo),
  listResults: ([{ data }], run) => new ShardStore(run, data.output).slots(),
  async onPlanned(items, run, claimant) {
    if (!items.at(-1)!.data.isOpenEnded)
      await new ShardStore(run, items[0].data.output).discardFrom(items.length, claimant);
  },
  isIntact(item, result, run) {
    const version = item.data.isOpenEnded ? undefined : shardVersion(run.job, item.version);
    return new ShardStore(run, item.data.output).keeps(result.parts.map(Number), version);
  },
  mustRepeat: ({ data }, result, { tuning }) => data.videos.some(isUnversioned) || mayFillGaps(result.sums, tuning),
  start: (run) =>
    startShardRunner<Types>(run, (item, work) =>
      (item.data.isOpenEnded ? writeCounted : writeShard)(item, item.data.videos, work),
    ),
});

export const clipShardsKind: ExtractKind<Types> = { ...frameShardsKind, name: 'clips' };
