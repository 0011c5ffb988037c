// The job kind that writes frames to shards, each of which holds a fixed group of videos.
import { dirname } from 'node:path';
import { FILE_CONCURRENCY, mapLimited } from '../io/concurrency.js';
import { ignoreInputFault } from '../io/faults.js';
import { TempFolder } from '../io/temp-folder.js';
import { shortHash } from '../job/folder.js';
import { fromStored, type Stored, toStored } from '../job/format.js';
import type { Item, JobKind, Run, Workspace } from '../job/types.js';
import type { Output } from '../tar/output/names.js';
import { ownShardFilter, ShardStore, shardVersion } from '../tar/output/store.js';
import { type Extracted, extractInOrder, samplesOf } from './archives.js';
import { findVideosAgain, type VideoRequest } from './inputs.js';
import { type FramesTypes, gapsIn, retune } from './kind-types.js';
import { isArchiveLabel } from './naming.js';
import { type FramesPool, startFramesPool } from './pool.js';
import { type GroupResult, type StreamResult } from './report.js';
import type { FramesSettings } from './settings.js';
import { writeCounted } from './streamed-shards.js';
import { inputsOfVideo, isUnversioned, UNREADABLE, versionOfVideo, type Video } from './video.js';

interface Group {
  output: Output;
  videos: Stored<Video>[];
  /** They are streams, which fill as many shards as they need. Only the last group can be like that. */
  isOpenEnded?: true;
}

type Types = FramesTypes<Group, GroupResult | StreamResult>;

const videosOf = (group: Group): Video[] => group.videos.map((video) => fromStored<Video>(video));
const versionOfGroup = (videos: readonly Video[], isOpenEnded?: true): string =>
  shortHash(JSON.stringify(videos.map(({ id, source, version }) => [id, source, version])) + (isOpenEnded ? '+' : ''));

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
  return [items];
}

const sumsOf = (result: Types['result']): Parameters<typeof gapsIn>[0] =>
  'sums' in result
    ? result.sums
    : {
        damaged: result.videos.flatMap(({ source, result: { damage } }) => (damage ? [{ source, cause: damage }] : [])),
        skipped: result.skipped,
      };

async function writeOne(
  { id, version, data }: Item<Group>,
  extracted: AsyncIterable<Extracted>,
  workspace: Workspace,
  run: Run<Types>,
): Promise<GroupResult> {
  const shard = Number(id);
  const store = new ShardStore(run, data.output);
  const result: GroupResult = { videos: [], skipped: [] };
  workspace.assertClaim();
  store.forget(shard); // it may lack a video that works now
  const samples = samplesOf(extracted, {
    skipsFailures: run.tuning.onError === 'skip',
    signal: run.signal,
    onVideo: ({ source }, video) => result.videos.push({ source, result: video }),
    onSkipped: (failure) => result.skipped.push(failure),
  });
  await store.write(samples, workspace, { limits: { firstShard: shard }, version: shardVersion(run.job, version) });
  workspace.assertClaim();
  if (result.videos.length === 0) await store.discard(shard);
  return result;
}

async function writeGroup(
  item: Item<Group>,
  workspace: Workspace,
  run: Run<Types>,
  pool: FramesPool,
): Promise<Types['result']> {
  const { keepTree } = run.job.plan.settings;
  const temp = new TempFolder(run.tuning.tmpDir ?? dirname(workspace.scratch));
  const videos = videosOf(item.data);
  try {
    if (!item.data.isOpenEnded)
      return await writeOne(item, extractInOrder(videos, { pool, temp, keepTree }), workspace, run);
    return await writeCounted(
      item,
      videos,
      new ShardStore(run, item.data.output),
      { pool, temp, keepTree },
      workspace,
      run,
    );
  } finally {
    await temp.remove();
  }
}

export const frameShardsKind: JobKind<Types> = {
  name: 'frame-shards',
  unit: 'shards',
  async versionOf({ data }, { onUnchecked }) {
    const now = await mapLimited(videosOf(data), FILE_CONCURRENCY, async (video) => {
      const version = await versionOfVideo(video).catch(ignoreInputFault);
      if (version === undefined && video.version !== UNREADABLE) onUnchecked?.(video.source);
      return { ...video, version: version ?? video.version };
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
  async onPlanned(items, run) {
    if (!items.at(-1)!.data.isOpenEnded) await new ShardStore(run, items[0].data.output).discardFrom(items.length);
  },
  isIntact({ id, version, data }, result, run) {
    const store = new ShardStore(run, data.output);
    if ('sums' in result) return store.keeps(result.parts.map(Number));
    return result.videos.length === 0 || store.keeps([Number(id)], shardVersion(run.job, version));
  },
  // With the flags that left a video out, it would fail again.
  mustRepeat: ({ data }, result, { tuning }) =>
    videosOf(data).some(isUnversioned) ||
    (sumsOf(result).skipped.length > 0 && (tuning.onError !== 'skip' || tuning.allowDamaged === true)),
  gapsOf: (_, result, { tuning }) => gapsIn(sumsOf(result), tuning),
  retune,
  async start(run) {
    const { settings, itemCount } = run.job.plan;
    const pool = await startFramesPool(settings, run.tuning, itemCount * settings.videosPerShard!, run);
    return {
      concurrency: Math.ceil(pool.inFlight / settings.videosPerShard!) + 1,
      run: async (item, workspace) => ({ result: await writeGroup(item, workspace, run, pool) }),
      close: () => pool.close(),
    };
  },
};
