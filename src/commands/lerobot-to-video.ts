import { statSync } from 'node:fs';
import { dirname, resolve } from 'node:path';
import { inCall } from '../io/call.js';
import { refuseValue } from '../options/checks.js';
import { LEROBOT_TO_VIDEO, PACKING } from '../options/commands/lerobot.js';
import { type CheckedOf, checkOptions, type OptionsOf } from '../options/table.js';
import { RefusedError } from '../io/errors.js';
import { nearestExisting } from '../io/fs/files.js';
import { anchorProgram } from '../io/names.js';
import { chooseExecutor, isSplit } from '../job/run/executor.js';
import { chooseJobFolder } from '../job/store/folder.js';
import { runJob, tasksFor } from '../job/run/run.js';
import { scratchRoot } from '../job/store/scratch.js';
import type { Warning } from '../job/types.js';
import { CODECS, refuseMissingEncoder } from '../lerobot/convert/encode.js';
import { type Info, isV2 } from '../lerobot/format/info.js';
import { checkSource, convertKind, planSteps } from '../lerobot/job/convert-kind.js';
import { type DatasetReport, totalsOf } from '../lerobot/job/merging.js';
import { checkDatasetOutput } from '../lerobot/job/output.js';
import { withNewWorkers } from '../lerobot/job/workers.js';
import type { Packing } from '../lerobot/merge/plan.js';
import { chooseFfmpeg } from '../lerobot/convert/libav.js';

export type LerobotToVideoOptions = OptionsOf<typeof LEROBOT_TO_VIDEO>;

export interface LerobotToVideoReport extends DatasetReport {
  /** Null if the shards were temporary. */
  shardsDir: string | null;
  warnings: Warning[];
}

const MAX_H26X_CRF = 51;

/** A limit that is not given is the input's own. v2 has none that apply. */
function packingFor(info: Info, options: CheckedOf<typeof LEROBOT_TO_VIDEO>): Packing {
  const limit = (name: 'chunksSize' | 'dataFilesSizeInMb' | 'videoFilesSizeInMb', key: string): number =>
    options[name] ?? (isV2(info) ? PACKING[name].default : PACKING[name].check(info[key], `the input's ${key}`));
  return {
    chunksSize: limit('chunksSize', 'chunks_size'),
    dataFilesSizeInMb: limit('dataFilesSizeInMb', 'data_files_size_in_mb'),
    videoFilesSizeInMb: limit('videoFilesSizeInMb', 'video_files_size_in_mb'),
    concatenateData: options.concatenateData,
    concatenateVideos: options.concatenateVideos,
  };
}

/** Converts a LeRobot image dataset to a video dataset of v3.0. */
export function lerobotToVideo(options: LerobotToVideoOptions): Promise<LerobotToVideoReport> {
  return inCall({ ...options }, () => convertDataset(options));
}

async function convertDataset(given: LerobotToVideoOptions): Promise<LerobotToVideoReport> {
  const options = checkOptions(LEROBOT_TO_VIDEO, given);
  const { codec, crf, gop } = options;
  const encoding = { codec, crf, gop };
  if (crf > MAX_H26X_CRF && CODECS[codec].name !== 'av1')
    refuseValue('--crf', `at most ${MAX_H26X_CRF} for ${codec}`, crf);
  const executor = chooseExecutor(options, { cpusPerTask: 8 });
  const input = resolve(options.input);
  const output = checkDatasetOutput(options.output, [input]);
  const folder = chooseJobFolder(convertKind, output, options);
  const tasks = tasksFor(folder, executor);
  const hasTasks = isSplit(executor) || tasks > 1;
  const shardsDir =
    options.shardsDir === undefined && !hasTasks
      ? undefined
      : checkDatasetOutput(options.shardsDir ?? `${output}.shards`, [input, output], '--shards-dir');
  const deviceOf = (path: string): number => statSync(nearestExisting(path)).dev;
  if (shardsDir !== undefined && deviceOf(shardsDir) !== deviceOf(dirname(scratchRoot(folder, output, convertKind))))
    throw new RefusedError(`${shardsDir} is on another file system than the output; choose another --shards-dir`);
  // Compute nodes may have an ffmpeg that the login node lacks.
  const ffmpeg = executor.at !== 'slurm' && (await chooseFfmpeg(options.ffmpeg, encoding));
  if (ffmpeg) await refuseMissingEncoder(ffmpeg, encoding);

  return withNewWorkers(options.workers, options.signal, async (workers) => {
    const { source, warnings } = await checkSource(input, encoding, workers);
    for (const { message } of warnings) options.onNotice?.(`warning: ${input}: ${message}`);
    const settings = { ...encoding, ...packingFor(source.info, options) };
    const phases = planSteps(source, hasTasks ? tasks : undefined, shardsDir, settings);
    const spec = { output, settings, inputs: hasTasks, phases };
    const cache = { workers, source: Promise.resolve(source) };
    const tuning = { ffmpeg: anchorProgram(options.ffmpeg) };
    const report = await runJob({ kind: convertKind, folder, executor, spec, cache, tuning }, options);
    return { ...report, ...totalsOf([source]), shardsDir: shardsDir ?? null, warnings };
  });
}
