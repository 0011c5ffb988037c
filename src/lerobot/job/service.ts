// The steps that run on worker threads, by name.
import type { Service, WorkerContext } from '../../io/pool/serve.js';
import { checkDataset } from '../check/dataset.js';
import { writeDataFile } from '../format/data-file.js';
import { encodeVideo } from '../convert/encode.js';
import { writeEpisodesFile } from '../format/episodes-file.js';
import { countBins, findMoments } from '../merge/measure-rows.js';
import { writeVideoFile } from '../format/video-file.js';

const STEPS = { checkDataset, writeDataFile, writeVideoFile, writeEpisodesFile, findMoments, countBins, encodeVideo };

export type Steps = typeof STEPS;

export interface StepCall {
  step: keyof Steps;
  /** All but the signal, which comes last. */
  args: unknown[];
}

export function startLerobotService(_: unknown, { signal }: WorkerContext): Service<StepCall, unknown> {
  return {
    run: ({ step, args }) => (STEPS[step] as (...all: unknown[]) => Promise<unknown>)(...args, signal),
  };
}
