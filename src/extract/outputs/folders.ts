// The job kind that makes a folder of images for each video.
import { relative } from 'node:path';
import pLimit from 'p-limit';
import { RefusedError } from '../../io/errors.js';
import { FILE_CONCURRENCY, mapLimited } from '../../io/concurrency.js';
import { paths } from '../../job/store/folder.js';
import { readAllJournals, readRecords } from '../../job/store/journal.js';
import type { Job, KeptResult } from '../../job/types.js';
import { below, placeAt } from '../../io/locations/index.js';
import { isInside } from '../../io/names.js';
import { findVideosAgain } from '../sources/inputs.js';
import { type ExtractKind, type ExtractTypes, gapsIn, retune } from '../kind-types.js';
import { startFramesPool } from '../workers/pool.js';
import { type ItemResult, sumsOfVideo } from '../report.js';
import type { VideoOutcome } from '../workers/service.js';
import { framesOf, hasFrames, looksLikeFrame, refuseEditedFrames } from './own-frames.js';
import { hasAllFrames, listStreamedFolders, StreamedFolders } from './streamed-folders.js';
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

/** A folder of frames holds no input, since the next run would find its own output there. */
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

/** The folders of videos that have left the plan, or the streams that they came in. */
async function listKept(videos: readonly Video[], { job }: { job: Job }): Promise<KeptResult[]> {
  const unplanned = readRecords(paths.unplanned(paths.generation(job)));
  const streamed = listStreamedFolders(job);
  if (unplanned.length + streamed.length === 0) return [];
  const histories = readAllJournals(paths.generation(job));
  const current = new Set(videos.map(({ id }) => id));
  const unfinished = new Set<string>();
  for (const { id } of videos.filter(isStream)) {
    const { owner, cause } = histories.get(id) ?? {};
    if (owner?.state !== 'done' || cause !== undefined) unfinished.add(id);
    else for (const part of (owner.result as ItemResult).parts) current.add(part);
  }
  const others = [...unplanned, ...streamed.filter(({ stream }) => !unfinished.has(stream))];
  const byId = new Map(others.filter(({ id }) => !current.has(id)).map(({ id, source }) => [id, source]));
  const kept = await mapLimited([...byId], FILE_CONCURRENCY, async ([id, source]) => {
    const place = placeAt(below(job.plan.output, id));
    return (await place.exists()) ? [{ source, output: place.label }] : [];
  });
  return kept.flat();
}

export const frameFoldersKind: ExtractKind<ExtractTypes<VideoSource, VideoOutcome | ItemResult>> = {
  name: 'frames',
  unit: 'videos',
  writesFolder: true,
  canAdopt: true,
  filesOf: (result, job) => ('frames' in result ? framesOf(result, job) : []),
  looksOwn: looksLikeFrame,
  listKept,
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
        const { scratch, isStale, earlier } = workspace;
        if (isStream(video)) {
          const extract = (): Promise<ItemResult> =>
            (streamed ??= new StreamedFolders(run, pool)).extract(video, workspace);
          return { result: await streamSlots(extract) };
        }
        const older = earlier && 'result' in earlier ? (earlier.result as VideoOutcome | undefined) : undefined;
        if (older?.frames) await refuseEditedFrames(run.job, video.id, older, earlier!.at);
        const adopt = tuning.adopt && !isStale ? below(plan.output, video.id) : undefined;
        const { seconds, ...result } = await pool.run({ video, scratch, makes: 'folder', adopt });
        return { result, built: result.adopted ? undefined : scratch, seconds };
      },
      close: () => pool.close(),
    };
  },
};
