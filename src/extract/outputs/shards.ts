// The job kinds that write frames or clips to shards, each of which holds a group of videos.
import { FILE_CONCURRENCY, mapLimited } from '../../io/concurrency.js';
import { ignoreInputFault } from '../../io/faults.js';
import { ownShardFilter } from '../../tar/output/own-shards.js';
import { ShardStore } from '../../tar/output/store.js';
import { type Classes, numberNames } from '../captions/classes.js';
import { withSidecarVersions } from '../captions/sidecars.js';
import type { ExtractKind, ExtractTypes } from '../kind-types.js';
import type { ItemResult } from '../report.js';
import { findVideosAgain } from '../sources/inputs.js';
import { inputsOfVideo, isGone, isStream, isUnversioned, UNREADABLE, versionOfVideo } from '../sources/video.js';
import { heldOf } from './contents.js';
import { EarlierPlan, refuseLoss } from './earlier.js';
import { type Group, planShards, storedFolderClasses, versionOfGroup } from './grouping.js';
import { withIndex } from './indexed-kind.js';
import { mayFillGaps, startShardRunner } from './one-shard.js';
import { writeShard } from './rewrite.js';
import { writeCounted } from './streamed-shards.js';
import { discardSurplus, isShardIntact, keptIn, listShards, noteOlderShards } from './upkeep.js';

type Types = ExtractTypes<Group, ItemResult>;

/** Less the index files. */
export const videoShards: Parameters<typeof withIndex<Types>>[0] = {
  name: 'frame-shards',
  unit: 'shards',
  keepsResults: true,
  async versionOf({ data }, { onUnchecked }) {
    const now = await mapLimited(data.videos, FILE_CONCURRENCY, async (video) => {
      if (video.isGone) return video;
      const version = await versionOfVideo(video).catch(ignoreInputFault);
      if (version === undefined && video.version !== UNREADABLE) onUnchecked?.(video.source);
      return withSidecarVersions({ ...video, version: version ?? video.version });
    });
    return versionOfGroup(now, data.isOpenEnded);
  },
  async replan([planned], request, run, temp) {
    const output = new ShardStore(run, planned[0].data.output).planned;
    const isOutput = request && ownShardFilter(run.job.folder, output, request);
    const earlier = planned.flatMap(({ data }) => data.videos).map((video) => ({ ...video, isGone: undefined }));
    let classes: Classes | undefined;
    const numbering = {
      classes: request?.classes,
      cwd: request?.cwd,
      earlier: () => storedFolderClasses(run.job.folder),
      isRetry: true,
      dryRun: temp !== undefined,
      signal: run.signal,
    };
    const number = async (names: ReadonlySet<string>): Promise<string[]> =>
      (classes = await numberNames(names, numbering)).names;
    const found = await findVideosAgain(earlier, request, run, temp, isOutput, number);
    // Without a request, it gives a gone video as it was planned.
    const videos = await mapLimited(found, FILE_CONCURRENCY, async (video) =>
      !request && (await isGone(video)) ? { ...video, version: UNREADABLE, isGone: true as const } : video,
    );
    const planning = { settings: run.job.plan.settings, output, request, classes, onNotice: run.onNotice };
    return planShards(videos, planning, new EarlierPlan(run.job));
  },
  inputsOf: ({ data }) => data.videos.flatMap(inputsOfVideo),
  listResults: (items, run) => listShards(items, run),
  async listKept(items, run) {
    const kept = await mapLimited(items, FILE_CONCURRENCY, (item) => {
      const gone = item.data.videos.filter((video) => video.isGone);
      return keptIn(item, gone, run);
    });
    return kept.flat();
  },
  onPlanned: discardSurplus,
  afterMigration: (run) =>
    noteOlderShards<Group, ItemResult>(run, ({ data }) =>
      data.videos.filter((video) => !isStream(video)).map((video) => [video.source, heldOf(video, {})]),
    ),
  isIntact: (item, result, run) =>
    item.data.isOpenEnded
      ? new ShardStore(run, item.data.output).keeps(result.parts.map(Number))
      : isShardIntact(item, result, run),
  mustRepeat: ({ data }, result, { tuning }) => data.videos.some(isUnversioned) || mayFillGaps(result.sums, tuning),
  countVideos: ({ data }) => (data.videos.some(isStream) ? undefined : data.videos.length),
  start: (run) =>
    startShardRunner<Types>(run, async (item, work) => {
      const { videos, isOpenEnded } = item.data;
      const gone = videos.filter((video) => isStream(video) && video.isGone).map(({ source }) => source);
      if (gone.length > 0 && (await work.store.find(Number(item.id))))
        throw refuseLoss(gone, 'the shards of streams must be written again');
      return isOpenEnded ? writeCounted(item, videos, work) : (await writeShard(item, videos, work)).result;
    }),
};

export const frameShardsKind = withIndex(videoShards);

export const clipShardsKind: ExtractKind<Types> = { ...frameShardsKind, name: 'clips' };
