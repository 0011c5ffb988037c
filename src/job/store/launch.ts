// What `retry` needs to run a job as its command did.
import { readFileSync } from 'node:fs';
import { readJson, writeDurably } from '../../io/fs/files.js';
import type { Executor } from '../run/executor.js';
import { paths } from './folder.js';
import { modeFor, unreadablePlan } from './format.js';
import type { Resources } from '../slurm/resources.js';
import type { Services } from './services.js';
import type { Tuning } from '../types.js';

/** How the job was last run. */
export interface Launch {
  onSlurm: boolean;
  resources: Resources;
  tuning: Tuning;
  services?: Services;
}

function hasText(path: string, text: string): boolean {
  try {
    return readFileSync(path, 'utf8') === text;
  } catch {
    return false;
  }
}

export function saveLaunch(
  folder: string,
  executor: Executor,
  tuning: Tuning,
  inputs: unknown,
  services?: Services,
): void {
  const launch: Launch = {
    onSlurm: executor.at === 'slurm',
    resources: executor.resources,
    tuning: { ...tuning, runId: undefined },
    services,
  };
  const save = (path: string, json: string): void => {
    // Thousands of --task processes may each come to save the same text.
    if (!hasText(path, json)) writeDurably(path, json, { mode: modeFor(json) });
  };
  save(paths.inputs(folder), JSON.stringify(inputs ?? null));
  save(paths.launch(folder), `${JSON.stringify(launch, null, 2)}\n`);
}

/** `inputs` are as the user gave them. */
export function readLaunch(folder: string): Launch & { inputs: unknown } {
  try {
    const launch = readJson<Launch>(paths.launch(folder)) ?? { onSlurm: false, resources: {}, tuning: {} };
    return { ...launch, inputs: readJson(paths.inputs(folder)) };
  } catch (error) {
    throw unreadablePlan(folder, error);
  }
}
