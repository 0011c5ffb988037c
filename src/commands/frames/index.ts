import { tmpdir } from 'node:os';
import { basename, relative, resolve } from 'node:path';
import { refuseValue, wholeNumber } from '../../io/checks.js';
import { RefusedError } from '../../io/errors.js';
import { removeIfEmpty, removeTree } from '../../io/files.js';
import { isInside } from '../../io/names.js';
import { isFileName } from '../../io/source.js';
import { TempFolder } from '../../io/temp-folder.js';
import { chooseJobFolder, paths } from '../../job/folder.js';
import { openJob } from '../../job/plan.js';
import { runJob } from '../../job/run.js';
import type { JobReport } from '../../job/types.js';
import { chooseVenue, refuseCluster } from '../../job/venue.js';
import { isShardName } from '../../tar/names.js';
import { findFfmpeg } from '../../video/ffmpeg.js';
import { runShardJob } from '../shards/deliver.js';
import { checkOutput, defaultTempParent, isPattern, type Output, refuseOutputAmongInputs } from '../shards/output.js';
import { frameShards, frameShardsWithoutGaps, framesToArchive, groupVideos } from './archives.js';
import { frameFolders } from './folders.js';
import { findVideos, type Video } from './inputs.js';
import { type FramesReport, FramesTally } from './report.js';
import { checkImage, checkSampling, checkTuning, type FramesOptions, type FramesSettings } from './settings.js';

const DEFAULT_VIDEOS_PER_SHARD = 50;

const fileOf = (video: Video): string => video.data?.span?.path ?? video.source;

/** Replacing a result removes all that is in it, so no input may lie there. */
function refuseInputsInResults(videos: readonly Video[], output: string): void {
  const ids = new Set(videos.map(({ id }) => id));
  for (const path of videos.map(fileOf).filter((file) => isInside(file, output))) {
    const parts = relative(output, path).split('/');
    if (parts.some((_, i) => ids.has(parts.slice(0, i + 1).join('/')))) {
      throw new RefusedError(`${path} lies where frames would be written; choose another output`);
    }
  }
}

/** Undefined for a folder of frames. */
function archiveOutput({ output, adopt, videosPerShard }: FramesOptions): Output | undefined {
  if (!output) refuseValue('--output', 'a folder, or an archive', output);
  const isArchive = !isFileName(output) || isShardName(output) || /^[a-z0-9]+:\/\//.test(output);
  if (!isArchive && isPattern(basename(output)))
    refuseValue('--output', "a folder (frames are numbered for you) or shards such as 'x-%06d.tar'", output);
  const checked = isArchive ? checkOutput(output) : undefined;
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
  const venue = chooseVenue(options, { cpusPerTask: 4 });
  if (archive?.isPattern === false) refuseCluster(venue);
  const output = archive?.label ?? resolve(options.output);
  const kind = archive ? 'frame-shards' : 'frames';
  const folder = archive?.isPattern === false ? undefined : chooseJobFolder({ kind, output }, options);
  const tally = new FramesTally(settings.format, options);

  const run = async (videos: Video[]): Promise<JobReport> => {
    if (!archive) {
      refuseInputsInResults(videos, output);
      const spec = { kind, output, settings, stages: [videos] };
      return runJob(
        {
          folder: folder!,
          venue,
          spec,
          kind: frameFolders,
          adopt: options.adopt,
          tuning,
          onResult: ({ source }, result, isEarlier) => tally.add(source, result, isEarlier),
        },
        options,
      );
    }
    refuseOutputAmongInputs(archive, videos.map(fileOf));
    if (!folder) return framesToArchive(videos, archive, temp, { settings, tuning, tally }, options);
    const groups = groupVideos(videos, settings.videosPerShard!, archive);
    const spec = { kind, output, settings, stages: [groups] };
    return runShardJob(
      {
        folder,
        venue,
        spec,
        kind: options.onError === 'skip' && !options.allowDamaged ? frameShards : frameShardsWithoutGaps,
        tuning,
        onResult: (_, group, isEarlier) => tally.addGroup(group, isEarlier),
      },
      archive,
      options,
      groups.length,
    );
  };

  const temp = new TempFolder(archive ? defaultTempParent(archive) : tmpdir());
  let copies: string | undefined;
  const staging = {
    folder(input: string): string {
      if (venue.at === 'share')
        throw new RefusedError(`with --task, every task would have to copy ${input}; store it as a plain file first`);
      return (copies ??= folder && !options.dryRun ? paths.staged(folder) : temp.newFile());
    },
    allowUnterminated: options.allowUnterminated ?? false,
    signal: options.signal,
  };
  try {
    // Compute nodes may have an ffmpeg that the login node lacks.
    const [, videos] = await Promise.all([
      venue.at !== 'slurm' && findFfmpeg(options.ffmpeg),
      findVideos(options, staging),
    ]);
    const report = await run(videos);
    // Only a flag makes a gap acceptable, so a rerun without it does not call a part the whole.
    const { damaged, skipped } = tally.totals;
    const hasGaps =
      (damaged.length > 0 && !options.allowDamaged) ||
      (skipped.length > 0 && (options.onError !== 'skip' || skipped.length === videos.length));
    return { ...report, ok: report.ok && !hasGaps, ...tally.totals };
  } finally {
    await temp.remove();
    if (copies && folder && !openJob(folder)) {
      await removeTree(copies);
      removeIfEmpty(folder);
    }
  }
}
