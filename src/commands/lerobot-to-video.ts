import { statSync } from 'node:fs';
import { dirname, resolve } from 'node:path';
import { checkWorkers, oneOf, wholeNumber } from '../options/checks.js';
import { RefusedError } from '../io/errors.js';
import { nearestExisting } from '../io/fs/files.js';
import { anchorProgram } from '../io/names.js';
import { chooseExecutor, type ClusterOptions, isSplit } from '../job/run/executor.js';
import { chooseJobFolder } from '../job/store/folder.js';
import { runJob, tasksFor } from '../job/run/run.js';
import { scratchRoot } from '../job/store/scratch.js';
import type { JobOptions, JobReport, Warning } from '../job/types.js';
import { CODECS, type Encoding, refuseMissingEncoder } from '../lerobot/convert/encode.js';
import { isV2 } from '../lerobot/format/info.js';
import { checkSource, convertKind, planSteps } from '../lerobot/job/convert-kind.js';
import { checkPacking, type DatasetTotals, type PackingOptions, totalsOf } from '../lerobot/job/merging.js';
import { checkDatasetOutput } from '../lerobot/job/output.js';
import { Threads } from '../lerobot/job/threads.js';
import { findFfmpeg } from '../video/ffmpeg.js';

/** The three limits default to the input's own. */
export interface LerobotToVideoOptions extends PackingOptions, JobOptions, ClusterOptions {
  /** An image dataset. */
  input: string;
  /** A folder that is new, empty, or this job's own. */
  output: string;
  /** Default: `libsvtav1`. */
  codec?: 'libsvtav1' | 'libaom-av1' | 'h264' | 'hevc';
  /** Default: 30. */
  crf?: number;
  /** Frames from one keyframe to the next. Default: 2. */
  gop?: number;
  /** Keeps the shards here, on the output's file system. Default: `<output>.shards` if there are tasks. */
  shardsDir?: string;
  /** Default: `SHARDMILL_FFMPEG`, then `PATH`, then the `ffmpeg-static` package. */
  ffmpeg?: string;
}

export interface LerobotToVideoReport extends JobReport, DatasetTotals {
  /** Null if the shards were temporary. */
  shardsDir: string | null;
  warnings: Warning[];
}

const CODEC_ALIASES: Record<string, Encoding['codec'] | undefined> = {
  av1: 'libsvtav1',
  libx264: 'h264',
  libx265: 'hevc',
};

function checkEncoding({ codec = 'libsvtav1', crf = 30, gop = 2 }: LerobotToVideoOptions): Encoding {
  const name = oneOf('--codec', CODEC_ALIASES[codec] ?? codec, Object.keys(CODECS));
  return {
    codec: name,
    crf: wholeNumber('--crf', crf, 0, CODECS[name].name === 'av1' ? 63 : 51),
    gop: wholeNumber('--gop', gop, 1, 100_000),
  };
}

/** Converts a LeRobot image dataset to a video dataset of v3.0. */
export async function lerobotToVideo(options: LerobotToVideoOptions): Promise<LerobotToVideoReport> {
  const encoding = checkEncoding(options);
  const executor = chooseExecutor(options, { cpusPerTask: 8 });
  const input = resolve(options.input);
  const output = checkDatasetOutput(options.output, [input]);
  const folder = chooseJobFolder(convertKind, output, options);
  const tasks = tasksFor(folder, executor);
  const hasTasks = isSplit(executor) || tasks > 1;
  const shardsDir =
    options.shardsDir === undefined && !hasTasks
      ? undefined
      : checkDatasetOutput(options.shardsDir ?? `${output}.shards`, [input, output]);
  const deviceOf = (path: string): number => statSync(nearestExisting(path)).dev;
  if (shardsDir !== undefined && deviceOf(shardsDir) !== deviceOf(dirname(scratchRoot(folder, output, convertKind))))
    throw new RefusedError(`${shardsDir} is on another file system than the output; choose another --shards-dir`);
  // Compute nodes may have an ffmpeg that the login node lacks.
  if (executor.at !== 'slurm') await refuseMissingEncoder(await findFfmpeg(options.ffmpeg), encoding);

  const threads = new Threads(checkWorkers(options), options.signal);
  try {
    const { source, warnings } = await checkSource(input, encoding, threads);
    for (const { message } of warnings) options.onNotice?.(`warning: ${input}: ${message}`);
    const settings = { ...encoding, ...checkPacking(options, isV2(source.info) ? undefined : source.info) };
    const spec = {
      output,
      settings,
      inputs: hasTasks,
      phases: planSteps(source, hasTasks ? tasks : undefined, shardsDir, settings),
    };
    const cache = { threads, source: Promise.resolve(source) };
    const report = await runJob(
      { kind: convertKind, folder, executor, spec, cache, tuning: { ffmpeg: anchorProgram(options.ffmpeg) } },
      options,
    );
    return { ...report, ...totalsOf([source]), shardsDir: shardsDir ?? null, warnings };
  } finally {
    await threads.close();
  }
}
