// The job kind that makes a folder of images for each video.
import { relative } from 'node:path';
import pLimit from 'p-limit';
import { RefusedError } from '../../io/errors.js';
import { below } from '../../io/locations/index.js';
import { isInside } from '../../io/names.js';
import { findVideosAgain } from '../sources/inputs.js';
import { type ExtractKind, type ExtractTypes, gapsIn, retune } from '../kind-types.js';
import { startFramesPool } from '../workers/pool.js';
import { type ItemResult, sumsOfVideo } from '../report.js';
import type { VideoOutcome } from '../workers/service.js';
import { isFrameName } from './frame-folder.js';
import { hasAllFrames, hasFrames, StreamedFolders } from './streamed-folders.js';
import {
  fileOf,
  inputsOfVideo,
  isStream,
  isUnversioned,
  versionOfVideo,
  type Video,
  type VideoSource,
} from '../sources/video.js';

const STREAMS_AT_ONCE = 8;

/** Replacing a result removes all that is in it, so no input may lie there. */
export function planFolders(videos: Video[], output: string): Video[][] {
  const ids = new Set(videos.map(({ id }) => id));
  for (const path of videos.map(fileOf).filter((file) => isInside(file, output))) {
    const parts = relative(output, path).split('/');
    if (parts.some((_, i) => ids.has(parts.slice(0, i + 1).join('/')))) {
      throw new RefusedError(`${path} lies where frames would be written; choose another output`);
    }
  }
  return [videos];
}

/** The journal has a video's own outcome, since that says which frames its folder holds. */
const summarize = (video: Video, result: VideoOutcome | ItemResult): ItemResult =>
  isStream(video)
    ? (result as ItemResult)
    : { sums: sumsOfVideo(video.source, result as VideoOutcome), parts: [video.id], kept: 0 };

export const frameFoldersKind: ExtractKind<ExtractTypes<VideoSource, VideoOutcome | ItemResult>> = {
  name: 'frames',
  unit: 'videos',
  writesFolder: true,
  canAdopt: true,
  isOwnFile: isFrameName,
  versionOf: versionOfVideo,
  replan: async ([planned], request, run, temp) =>
    planFolders(await findVideosAgain(planned, request, run, temp), run.job.plan.output),
  inputsOf: inputsOfVideo,
  resultPath: ({ id, data }, { plan }) =>
    data.kind === 'unreadable' || data.kind === 'stream' ? undefined : below(plan.output, id),
  isIntact: (video, result, { job }) =>
    isStream(video)
      ? hasAllFrames(job, video, (result as ItemResult).parts)
      : hasFrames(job, video.id, result as VideoOutcome),
  mustRepeat: isUnversioned,
  summarize,
  gapsOf: (video, result, { tuning }) => gapsIn(summarize(video, result).sums, tuning),
  retune,
  async start(run) {
    const { plan } = run.job;
    const { tuning } = run;
    const pool = await startFramesPool(plan.settings, tuning, plan.itemCount, run);
    const streamSlots = pLimit(STREAMS_AT_ONCE);
    let streamed: StreamedFolders | undefined;
    return {
      concurrency: pool.inFlight,
      async run(video, workspace) {
        const { scratch, isStale } = workspace;
        if (isStream(video)) {
          const extract = (): Promise<ItemResult> =>
            (streamed ??= new StreamedFolders(run, pool)).extract(video, workspace);
          return { result: await streamSlots(extract) };
        }
        const adopt = tuning.adopt && !isStale ? below(plan.output, video.id) : undefined;
        const { seconds, ...result } = await pool.run({ video, scratch, makes: 'folder', fsync: tuning.fsync, adopt });
        return { result, built: result.adopted ? undefined : scratch, seconds };
      },
      close: () => pool.close(),
    };
  },
};
