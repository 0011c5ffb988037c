// The job kinds that write frames or clips to shards, each of which holds a fixed group of videos.
import { FILE_CONCURRENCY, mapLimited } from '../../io/concurrency.js';
import { ignoreInputFault } from '../../io/faults.js';
import { shortHash } from '../../job/store/folder.js';
import { fromStored, type Stored, toStored } from '../../job/store/format.js';
import type { Item, JobKind } from '../../job/types.js';
import type { Output } from '../../tar/output/names.js';
import { ownShardFilter } from '../../tar/output/own-shards.js';
import { ShardStore, shardVersion } from '../../tar/output/store.js';
import { phasesOf, shardsOf, withIndex } from './indexed-kind.js';
import { findVideosAgain, type VideoRequest } from '../sources/inputs.js';
import { type FramesTypes, gapsIn, retune } from '../kind-types.js';
import { isArchiveLabel } from '../sources/naming.js';
import { mayFillGaps, startShardRunner, sumGroup, writeShard } from './one-shard.js';
import type { GroupResult, StreamResult } from '../report.js';
import { type FramesSettings, makesClips } from '../settings.js';
import { withSidecarVersions } from '../captions/sidecars.js';
import { writeCounted } from './streamed-shards.js';
import { inputsOfVideo, isUnversioned, UNREADABLE, versionOfVideo, type Video } from '../sources/video.js';

interface Group {
  output: Output;
  videos: Stored<Video>[];
  /** They are streams, which fill as many shards as they need. Only the last group can be like that. */
  isOpenEnded?: true;
}

type Types = FramesTypes<Group, GroupResult | StreamResult>;

const videosOf = (group: Group): Video[] => group.videos.map((video) => fromStored<Video>(video));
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
  settings: FramesSettings,
  output: Output,
  request: VideoRequest | undefined,
): Item<Group>[][] {
  const size = settings.videosPerShard!;
  const known = videos.filter(({ data }) => !data?.stream);
  const streams = videos.filter(({ data }) => data?.stream);
  const areApart =
    streams.length > 1 && !request?.countsVideos && streams.every(({ source }) => isArchiveLabel(source));
  const groups = [
    ...Array.from({ length: Math.ceil(known.length / size) }, (_, shard) =>
      known.slice(shard * size, (shard + 1) * size),
    ),
    ...(areApart ? streams.map((stream) => [stream]) : streams.length > 0 ? [streams] : []),
  ];
  const items = groups.map((group, shard): Item<Group> => {
    const isOpenEnded = group === streams || undefined;
    const cost = group.reduce((sum, video) => sum + video.cost, 0);
    const data = { output, videos: group.map(toStored), isOpenEnded };
    const source = isOpenEnded ? `the shards from ${shard} on` : `shard ${shard}`;
    return { id: String(shard), source, version: versionOfGroup(group, isOpenEnded), cost, data };
  });
  return phasesOf(items, settings);
}

const sumsOf = (result: Types['result']): Parameters<typeof gapsIn>[0] =>
  'sums' in result
    ? result.sums
    : {
        damaged: result.videos.flatMap(({ source, result: { damage } }) => (damage ? [{ source, cause: damage }] : [])),
        skipped: result.skipped,
      };

export const frameShardsKind = withIndex<Types>({
  name: 'frame-shards',
  unit: 'shards',
  async versionOf({ data }, { onUnchecked }) {
    const now = await mapLimited(videosOf(data), FILE_CONCURRENCY, async (video) => {
      const version = await versionOfVideo(video).catch(ignoreInputFault);
      if (version === undefined && video.version !== UNREADABLE) onUnchecked?.(video.source);
      return withSidecarVersions({ ...video, version: version ?? video.version });
    });
    return versionOfGroup(now, data.isOpenEnded);
  },
  async replan([planned], request, run, temp) {
    const { output } = new ShardStore(run, planned[0].data.output);
    const isOutput = request && ownShardFilter(run.job.folder, output, request);
    const videos = await findVideosAgain(
      planned.flatMap(({ data }) => videosOf(data)),
      request,
      run,
      temp,
      isOutput,
    );
    return planShards(videos, run.job.plan.settings, output, request);
  },
  inputsOf: ({ data }) => videosOf(data).flatMap(inputsOfVideo),
  listResults: ([{ data }], run) => new ShardStore(run, data.output).slots(),
  async onPlanned(items, run, claimant) {
    if (!items.at(-1)!.data.isOpenEnded)
      await new ShardStore(run, items[0].data.output).discardFrom(items.length, claimant);
  },
  isIntact(item, result, run) {
    const version = item.data.isOpenEnded ? undefined : shardVersion(run.job, item.version);
    return new ShardStore(run, item.data.output).keeps(shardsOf(item, result), version);
  },
  mustRepeat: ({ data }, result, { tuning }) =>
    videosOf(data).some(isUnversioned) || mayFillGaps(sumsOf(result), tuning),
  gapsOf: (_, result, { tuning }) => gapsIn(sumsOf(result), tuning),
  retune,
  start: (run) =>
    startShardRunner<Types>(run, async (item, extracting, workspace) => {
      const videos = videosOf(item.data);
      if (item.data.isOpenEnded)
        return writeCounted(item, videos, new ShardStore(run, item.data.output), extracting, workspace, run);
      const group = await writeShard(item, videos, extracting, workspace, run);
      return makesClips(extracting.settings) ? sumGroup(item, group, run) : group;
    }),
});

export const clipShardsKind: JobKind<Types> = { ...frameShardsKind, name: 'clips' };
