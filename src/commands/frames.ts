import { tmpdir } from 'node:os';
import { basename, resolve } from 'node:path';
import { framesToArchive } from '../extract/archives.js';
import { frameFoldersKind, planFolders } from '../extract/folders.js';
import { findVideos, type Search, videoRequestOf } from '../extract/inputs.js';
import { type FramesReport, FramesTally } from '../extract/report.js';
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
import { locate } from '../io/locations/index.js';
import { looksLikeUrl } from '../io/redact.js';
import { TempFolder } from '../io/temp-folder.js';
import { chooseExecutor, refuseCluster } from '../job/executor.js';
import { chooseJobFolder, paths } from '../job/folder.js';
import { openJob } from '../job/plan.js';
import { runJob } from '../job/run.js';
import type { JobReport } from '../job/types.js';
import { isShardName } from '../tar/names.js';
import {
  checkArchiveOutput,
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
  const isArchive = locate(output).path === undefined || isShardName(output) || looksLikeUrl(output);
  if (!isArchive && isPattern(basename(output)))
    refuseValue('--output', "a folder (frames are numbered for you) or shards such as 'x-%06d.tar'", output);
  const checked = isArchive ? checkArchiveOutput(output) : undefined;
  if (checked && adopt) throw new RefusedError('--adopt is for folders of frames, not archives');
  if (!checked?.isPattern && videosPerShard !== undefined) {
    throw new RefusedError("--videos-per-shard needs a number in the output's name, such as -o 'frames-%06d.tar'");
  }
  return checked;
}

/** Extracts frames from videos, and finishes what an earlier call with the same output left undone. */
export async function frames(options: FramesOptions): Promise<FramesReport> {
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
  const output = archive?.label ?? resolve(options.output);
  const kind = archive ? frameShardsKind : frameFoldersKind;
  const folder = archive?.isPattern === false ? undefined : chooseJobFolder(kind, output, options);
  const tally = new FramesTally(settings.format, options);
  const inputs = videoRequestOf(options);
  const temp = new TempFolder(archive ? defaultTempParent(archive) : tmpdir());

  const run = (videos: Video[]): Promise<JobReport> => {
    if (archive) refuseOutputAmongInputs(archive, videos.map(fileOf));
    if (folder === undefined) return framesToArchive(videos, archive!, temp, { settings, tuning, tally }, options);
    const request = { folder, executor, tuning };
    if (archive) {
      const spec = { output, settings, inputs, phases: planShards(videos, settings, archive) };
      return runJob(
        {
          ...request,
          kind: frameShardsKind,
          spec,
          onResult: (_, group, isEarlier) => tally.addGroup(group, isEarlier),
        },
        options,
      );
    }
    const spec = { output, settings, inputs, phases: planFolders(videos, output) };
    return runJob(
      {
        ...request,
        kind: frameFoldersKind,
        spec,
        onResult: ({ source }, result, isEarlier) => tally.add(source, result, isEarlier),
      },
      options,
    );
  };

  let copies: string | undefined;
  const search: Search = {
    keepTree: settings.keepTree,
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
    return {
      ...report,
      ok: report.ok && tally.totals.skipped.length < videos.length,
      ...tally.totals,
      decoder: decoder?.name ?? null,
    };
  } finally {
    await temp.remove();
    if (copies && folder && !openJob(folder)) {
      await removeTree(copies);
      removeIfEmpty(folder);
    }
  }
}
