import { tmpdir } from 'node:os';
import { basename, resolve } from 'node:path';
import { framesToArchive } from '../extract/archives.js';
import { frameFoldersKind, planFolders } from '../extract/folders.js';
import { findVideos, type Search, videoRequestOf } from '../extract/inputs.js';
import { type FramesReport, FramesTally, type GroupResult, type StreamResult } from '../extract/report.js';
import type { VideoOutcome } from '../extract/service.js';
import {
  checkImage,
  checkSampling,
  checkTuning,
  type FramesOptions,
  type FramesSettings,
} from '../extract/settings.js';
import { frameShardsKind, planShards } from '../extract/shards.js';
import { fileOf, type Video } from '../extract/video.js';
import { refuseValue, wholeNumber } from '../io/checks.js';
import { RefusedError } from '../io/errors.js';
import { removeIfEmpty, removeTree } from '../io/files.js';
import { isBucketName, locate } from '../io/locations/index.js';
import { looksLikeUrl } from '../io/redact.js';
import { TempFolder } from '../io/temp-folder.js';
import { type WithStreams, withStreams } from '../io/locations/stream.js';
import { chooseExecutor, refuseCluster } from '../job/executor.js';
import { chooseJobFolder, paths } from '../job/folder.js';
import { openJob } from '../job/plan.js';
import { runJob } from '../job/run.js';
import type { Failure, Item, JobReport } from '../job/types.js';
import { isShardName } from '../tar/names.js';
import {
  checkArchiveOutput,
  checkBucketOutput,
  defaultTempParent,
  isPattern,
  type Output,
  refuseOutputAmongInputs,
} from '../tar/output/names.js';
import { ownShardFilter } from '../tar/output/store.js';
import { chooseDecoder } from '../video/choose.js';

const DEFAULT_VIDEOS_PER_SHARD = 50;

/** Undefined for a folder of frames. */
function archiveOutput({ output, adopt, videosPerShard }: FramesOptions): Output | undefined {
  if (!output) refuseValue('--output', 'a folder, or an archive', output);
  const isFolder = isBucketName(output) || (locate(output).path !== undefined && !looksLikeUrl(output));
  const isArchive = !isFolder || isShardName(output);
  if (!isArchive && isPattern(basename(output)))
    refuseValue('--output', "a folder (frames are numbered for you) or shards such as 'x-%06d.tar'", output);
  const checked = isArchive ? checkArchiveOutput(output) : undefined;
  if (adopt && (checked ?? isBucketName(output)))
    throw new RefusedError('--adopt is for folders of frames on a disk, not archives or buckets');
  if (!checked?.isPattern && videosPerShard !== undefined) {
    throw new RefusedError("--videos-per-shard needs a number in the output's name, such as -o 'frames-%06d.tar'");
  }
  return checked;
}

/** Extracts frames from videos, and finishes what an earlier call with the same output left undone. */
export function frames(options: WithStreams<FramesOptions>): Promise<FramesReport> {
  return withStreams(options, extractFrames);
}

async function extractFrames(options: FramesOptions): Promise<FramesReport> {
  const archive = archiveOutput(options);
  const settings: FramesSettings = {
    ...checkSampling(options),
    ...checkImage(options),
    keepTree: options.keepTree ?? false,
  };
  if (archive?.isPattern)
    settings.videosPerShard = wholeNumber('--videos-per-shard', options.videosPerShard, 1) ?? DEFAULT_VIDEOS_PER_SHARD;
  const tuning = checkTuning(options);
  const executor = chooseExecutor(options, { cpusPerTask: 4 });
  if (archive?.isPattern === false) refuseCluster(executor);
  const output = archive?.label ?? (isBucketName(options.output) ? checkBucketOutput : resolve)(options.output);
  const kind = archive ? frameShardsKind : frameFoldersKind;
  const folder = archive?.isPattern === false ? undefined : chooseJobFolder(kind, output, options);
  const tally = new FramesTally(settings.format, options);
  const inputs = videoRequestOf(options);
  const temp = new TempFolder(tuning.tmpDir ?? (archive ? defaultTempParent(archive) : tmpdir()));

  const run = async (videos: Video[]): Promise<JobReport> => {
    if (archive) await refuseOutputAmongInputs(archive, videos.map(fileOf));
    if (folder === undefined) return framesToArchive(videos, archive!, temp, { settings, tuning, tally }, options);
    const needsStdin =
      videos.some(({ data }) => data?.stream && locate(data.stream.name).scheme === 'stdio') || undefined;
    const spec = { output, settings, inputs, needsStdin };
    const onFailedStream = (source: string, result: StreamResult, failures: Failure[]): void =>
      tally.addStream(source, result, false, failures);
    const onResult = (
      { source }: Item,
      result: VideoOutcome | GroupResult | StreamResult,
      isEarlier: boolean,
    ): void => {
      if ('sums' in result) tally.addStream(source, result, isEarlier);
      else if ('videos' in result) tally.addGroup(result, isEarlier);
      else tally.add(source, result, isEarlier);
    };
    const request = { folder, executor, tuning, cache: { onFailedStream }, onResult };
    return archive
      ? runJob(
          {
            ...request,
            kind: frameShardsKind,
            spec: { ...spec, phases: planShards(videos, settings, archive, inputs) },
          },
          options,
        )
      : runJob({ ...request, kind: frameFoldersKind, spec: { ...spec, phases: planFolders(videos, output) } }, options);
  };

  let copies: string | undefined;
  const search: Search = {
    keepTree: settings.keepTree,
    copiesStreams: executor.at !== 'here',
    isOutput: archive && folder !== undefined ? ownShardFilter(folder, archive, inputs) : undefined,
    folder(input) {
      if (executor.at === 'share')
        throw new RefusedError(`with --task, every task would have to copy ${input}; store it as a plain file first`);
      return (copies ??= folder && !options.dryRun ? paths.copies(folder) : temp.newFile());
    },
    signal: options.signal,
    onNotice: options.onNotice,
  };
  try {
    // Compute nodes may have a decoder that the login node lacks.
    const [decoder, videos] = await Promise.all([
      executor.at === 'slurm' ? undefined : chooseDecoder(options),
      findVideos(inputs, search),
    ]);
    const report = await run(videos);
    const isPartial =
      report.dryRun || executor.at === 'share' || (report.slurm !== undefined && !report.slurm.hasEnded);
    const isEmpty = report.ok && tally.videos === 0 && (!isPartial || tally.totals.skipped.length >= videos.length);
    if (isEmpty && tally.totals.skipped.length === 0) throw new Error('no videos found in any of the archives');
    return { ...tally.report(report), ok: report.ok && !isEmpty, decoder: decoder?.name ?? null };
  } finally {
    await temp.remove();
    if (copies && folder && !openJob(folder)) {
      await removeTree(copies);
      removeIfEmpty(folder);
    }
  }
}
