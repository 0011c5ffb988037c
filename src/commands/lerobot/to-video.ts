import { statSync } from 'node:fs';
import { dirname, resolve } from 'node:path';
import { oneOf, wholeNumber } from '../../io/checks.js';
import { describeError, listSome, RefusedError } from '../../io/errors.js';
import { nearestExisting } from '../../io/files.js';
import { chooseJobFolder, scratchRoot, shortHash } from '../../job/folder.js';
import { runJob, tasksFor } from '../../job/run.js';
import type { Item, JobOptions, JobReport } from '../../job/types.js';
import { chooseVenue, type ClusterOptions, isSplit } from '../../job/venue.js';
import { listObstacles, splitEpisodes } from '../../lerobot/conversion.js';
import type { Dataset } from '../../lerobot/dataset.js';
import { CODECS, type Encoding, refuseMissingEncoder } from '../../lerobot/encode.js';
import { keysOfType } from '../../lerobot/info.js';
import { findFfmpeg } from '../../video/ffmpeg.js';
import { convertKind, type ConvertStep } from './convert-kind.js';
import { checkPacking, type DatasetTotals, type PackingOptions, stampOf, totalsOf } from './merging.js';
import { checkOutput, disown, findForeign } from './output.js';
import { listWarnings, type Survey } from './shards.js';
import { Threads } from './threads.js';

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
  warnings: { source: string; message: string }[];
}

/** With no tasks, this is the most that a stopped run loses. */
const FRAMES_PER_SHARD = 20_000;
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

async function checkSource(
  input: string,
  encoding: Encoding,
  threads: Threads,
): Promise<{ source: Dataset; warnings: Survey['warnings'] }> {
  const checked = await threads.run('checkDataset', { root: input, becomesVideo: true });
  const { dataset, broken } = checked;
  const problems = dataset
    ? await listObstacles(dataset, encoding).catch((error: unknown) => [describeError(error)])
    : broken;
  if (problems.length > 0) throw new RefusedError(`${input} cannot be converted:${listSome(problems, 100)}`);
  return {
    source: dataset!,
    warnings: listWarnings(checked).filter(
      ({ message }) =>
        !keysOfType(dataset!.info, 'image').some((camera) => message.endsWith(`statistics for ${camera}`)),
    ),
  };
}

function planSteps(
  source: Dataset,
  shards: number,
  shardsDir: string | undefined,
  settings: object,
): Item<ConvertStep>[][] {
  const lengths = source.episodes.map(({ length }) => length);
  const ends = splitEpisodes(lengths, shards);
  const inputStamp = stampOf([source]);
  const stamp = shortHash(JSON.stringify([inputStamp, settings, ends, shardsDir]));
  const step = { input: source.root, inputStamp, stamp, shardsDir };
  const items = ends.map((toEpisode, number) => {
    const shard = { number, fromEpisode: ends[number - 1] ?? 0, toEpisode };
    const cost = lengths.slice(shard.fromEpisode, toEpisode).reduce((sum, length) => sum + length, 0);
    return { id: `shard ${number}`, source: `shard ${number}`, stamp, cost, data: { ...step, shard } };
  });
  return [items, [{ id: 'merge', source: 'the merge', stamp, cost: 1, data: step }]];
}

/** Converts a LeRobot v3.0 image dataset to a video dataset. */
export async function lerobotToVideo(options: LerobotToVideoOptions): Promise<LerobotToVideoReport> {
  const encoding = checkEncoding(options);
  const venue = chooseVenue(options, { cpusPerTask: 8 });
  const input = resolve(options.input);
  const output = checkOutput(options.output, [input]);
  const folder = chooseJobFolder({ kind: 'lerobot-to-video', output }, options);
  const foreign = !options.overwrite && findForeign(folder, output);
  if (foreign) throw new RefusedError(foreign);
  const tasks = tasksFor(folder, venue);
  const hasTasks = isSplit(venue) || tasks > 1;
  const shardsDir =
    options.shardsDir === undefined && !hasTasks
      ? undefined
      : checkOutput(options.shardsDir ?? `${output}.shards`, [input, output]);
  const deviceOf = (path: string): number => statSync(nearestExisting(path)).dev;
  if (shardsDir !== undefined && deviceOf(shardsDir) !== deviceOf(dirname(scratchRoot({ folder, plan: { output } }))))
    throw new RefusedError(`${shardsDir} is on another file system than the output; choose another --shards-dir`);
  // Compute nodes may have an ffmpeg that the login node lacks.
  if (venue.at !== 'slurm') await refuseMissingEncoder(await findFfmpeg(options.ffmpeg), encoding);

  const threads = new Threads(wholeNumber('--workers', options.workers, 1, 1024), options.signal);
  try {
    const { source, warnings } = await checkSource(input, encoding, threads);
    for (const { message } of warnings) options.onNotice?.(`warning: ${input}: ${message}`);
    const settings = { ...encoding, ...checkPacking(options, source.info) };
    const shards = hasTasks ? tasks : Math.ceil(source.info.total_frames / FRAMES_PER_SHARD);
    const report = await runJob(
      {
        folder,
        venue,
        spec: { kind: 'lerobot-to-video', output, settings, stages: planSteps(source, shards, shardsDir, settings) },
        kind: convertKind({ source, threads }),
        tuning: { ffmpeg: options.ffmpeg?.includes('/') ? resolve(options.ffmpeg) : options.ffmpeg },
        onPlanned: () => options.overwrite && disown(folder, output),
      },
      options,
    );
    return { ...report, ...totalsOf([source]), shardsDir: shardsDir ?? null, warnings };
  } finally {
    await threads.close();
  }
}
