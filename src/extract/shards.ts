// The job kind that writes frames to shards, each of which holds a fixed group of videos.
import { dirname } from 'node:path';
import pLimit from 'p-limit';
import { FILE_CONCURRENCY, mapLimited } from '../io/concurrency.js';
import { ignoreInputFault } from '../io/faults.js';
import { TempFolder } from '../io/temp-folder.js';
import { shortHash } from '../job/folder.js';
import { fromStored, type Stored, toStored } from '../job/format.js';
import type { Item, JobKind } from '../job/types.js';
import type { Output } from '../tar/output/names.js';
import { ownShardFilter, ShardStore, shardVersion } from '../tar/output/store.js';
import { type Target, writeArchives } from '../tar/writer.js';
import { extractInOrder } from './archives.js';
import { damageGap, type FramesTypes } from './folders.js';
import { findVideosAgain } from './inputs.js';
import { startFramesPool } from './pool.js';
import type { GroupResult } from './report.js';
import type { FramesSettings } from './settings.js';
import { inputsOfVideo, UNREADABLE, versionOfVideo, type Video } from './video.js';

interface Group {
  output: Output;
  videos: Stored<Video>[];
}

const videosOf = (group: Group): Video[] => group.videos.map((video) => fromStored<Video>(video));
const versionOfGroup = (videos: readonly Video[]): string =>
  shortHash(JSON.stringify(videos.map(({ id, source, version }) => [id, source, version])));

export function planShards(videos: readonly Video[], settings: FramesSettings, output: Output): Item<Group>[][] {
  const size = settings.videosPerShard!;
  const items = Array.from({ length: Math.ceil(videos.length / size) }, (_, shard) => {
    const group = videos.slice(shard * size, (shard + 1) * size);
    const cost = group.reduce((sum, video) => sum + video.cost, 0);
    const data = { output, videos: group.map(toStored) };
    return { id: String(shard), source: `shard ${shard}`, version: versionOfGroup(group), cost, data };
  });
  return [items];
}

export const frameShardsKind: JobKind<FramesTypes<Group, GroupResult>> = {
  name: 'frame-shards',
  unit: 'shards',
  async versionOf({ data }, { onUnchecked }) {
    const now = await mapLimited(videosOf(data), FILE_CONCURRENCY, async (video) => {
      const version = await versionOfVideo(video).catch(ignoreInputFault);
      if (version === undefined && video.version !== UNREADABLE) onUnchecked?.(video.source);
      return { ...video, version: version ?? video.version };
    });
    return versionOfGroup(now);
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
    return planShards(videos, run.job.plan.settings, output);
  },
  inputsOf: ({ data }) => videosOf(data).flatMap(inputsOfVideo),
  listResults: ([{ data }], run) => new ShardStore(run, data.output).slots(),
  onPlanned: (items, run) => new ShardStore(run, items[0].data.output).discardFrom(items.length),
  isIntact: ({ id, version, data }, { videos }, run) =>
    videos.length === 0 || new ShardStore(run, data.output).keeps([Number(id)], shardVersion(run.job, version)),
  // With the flags that left a video out, it would fail again.
  mustRepeat: (_, { skipped }, { tuning }) =>
    skipped.length > 0 && (tuning.onError !== 'skip' || tuning.allowDamaged === true),
  gapsOf: (_, { videos, skipped }, { tuning }) => [
    ...videos.flatMap(({ source, result }) => damageGap(source, result, tuning)),
    ...skipped.map((failure) => ({ ...failure, isAllowed: tuning.onError === 'skip' })),
  ],
  async start(run) {
    const { job, tuning, signal } = run;
    const { settings, itemCount } = job.plan;
    const pool = await startFramesPool(settings, tuning, itemCount * settings.videosPerShard!, run);
    const slots = pLimit(pool.workers);
    return {
      concurrency: Math.ceil(pool.workers / settings.videosPerShard!) + 1,
      async run({ id, version, data }, workspace) {
        const shard = Number(id);
        const store = new ShardStore(run, data.output);
        const result: GroupResult = { videos: [], skipped: [] };
        const temp = new TempFolder(dirname(workspace.scratch));
        workspace.assertClaim();
        store.forget(shard); // it may lack a video that works now
        const samples = extractInOrder(videosOf(data), {
          pool,
          slots,
          temp,
          skipsFailures: tuning.onError === 'skip',
          signal,
          onVideo: (source, video) => result.videos.push({ source, result: video }),
          onSkipped: (failure) => result.skipped.push(failure),
        });
        const open = (): Promise<Target> => store.open(shard, workspace, shardVersion(job, version));
        await writeArchives(samples, { limits: {}, open, signal }).finally(() => temp.remove());
        workspace.assertClaim();
        if (result.videos.length === 0) store.discard(shard);
        return { result };
      },
      close: () => pool.close(),
    };
  },
};
