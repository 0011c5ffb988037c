// The steps that run on worker threads, by name.
import type { Service, WorkerContext } from '../io/serve.js';
import { checkDataset } from './check.js';
import { writeDataFile } from './data-file.js';
import { encodeVideo } from './encode.js';
import { writeEpisodesFile } from './episodes-file.js';
import { countBins, findMoments } from './measure-rows.js';
import { writeVideoFile } from './video-file.js';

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
