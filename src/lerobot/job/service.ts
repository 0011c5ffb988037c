// The steps that run on worker threads.
import type { WorkerContext } from '../../io/pool/serve.js';
import { checkDataset } from '../check/dataset.js';
import { writeDataFile } from '../format/data-file.js';
import { encodeVideo } from '../convert/encode.js';
import { exportData, exportVideos } from '../export/episode-files.js';
import { writeEpisodesFile } from '../format/episodes-file.js';
import { countBins, findMoments } from '../merge/measure-rows.js';
import { encodeOwnFrames } from '../merge/own-frames.js';
import { writeVideoFile } from '../format/video-file.js';

const STEPS = {
  exportData,
  exportVideos,
  checkDataset,
  writeDataFile,
  writeVideoFile,
  writeEpisodesFile,
  findMoments,
  countBins,
  encodeVideo,
  encodeOwnFrames,
};

type WithoutSignal<Step extends (...args: never[]) => unknown> =
  Required<Parameters<Step>> extends [...infer Args, AbortSignal] ? (...args: Args) => ReturnType<Step> : never;

/** Each step's last parameter is a signal, which the worker supplies. */
export type Steps = { [Name in keyof typeof STEPS]: WithoutSignal<(typeof STEPS)[Name]> };

export function startLerobotService(_: unknown, { signal }: WorkerContext): Steps {
  const steps = Object.entries(STEPS) as [string, (...args: unknown[]) => unknown][];
  return Object.fromEntries(
    steps.map(([name, step]) => [name, (...args: unknown[]) => step(...args, signal)]),
  ) as Steps;
}
