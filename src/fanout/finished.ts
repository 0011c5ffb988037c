// Leads from an output folder to its job, so that other commands can tell whether its files may be used.
import { existsSync, readFileSync, rmSync } from 'node:fs';
import { join, relative, resolve } from 'node:path';
import { ifExists, listSome, RefusedError } from '../io/errors.js';
import { readJson, writeDurably } from '../io/fs/files.js';
import { readMarkers } from '../job/run/survey.js';
import { paths } from '../job/store/folder.js';
import { openJob } from '../job/store/open.js';
import { readItems } from '../job/store/plan.js';
import type { Job } from '../job/types.js';
import { jobNameOf } from './captions.js';
import type { Share } from './kind.js';
import { FANOUT_JOB, openOutputs } from './outputs.js';
import { readLedger, STATE } from './records/ledger.js';
import { realFolder } from './run/in-flight.js';

const pointerIn = (output: string): string => join(output, '.shardmill-job');

/** Leaves a hidden file in the output folder if the job folder is not beside it. Either may be moved, or both. */
export function pointToJob(output: string, jobFolder: string): void {
  if (jobFolder === `${jobNameOf(output)}.job`) return rmSync(pointerIn(output), { force: true });
  const text = JSON.stringify([relative(output, jobFolder), jobFolder]);
  if (ifExists(() => readFileSync(pointerIn(output), 'utf8')) !== text) writeDurably(pointerIn(output), text);
}

/** The folder of the job that last wrote to `output`, if it is still there. */
export function findJobFolder(output: string): string | undefined {
  return [output, realFolder(output) ?? output]
    .flatMap((folder) =>
      (readJson<string[]>(pointerIn(folder)) ?? [`${jobNameOf(folder)}.job`]).map((to) => resolve(folder, to)),
    )
    .find((folder) => existsSync(paths.plans(folder)));
}

export const firstShareOf = (job: Job | undefined): Share | undefined =>
  job?.plan.kind === FANOUT_JOB.name ? (readItems(job, 0)[0].data as Share) : undefined;

/** Undefined where the plan is private to another user. */
function readShare(jobFolder: string): Share | undefined {
  try {
    return firstShareOf(openJob(jobFolder));
  } catch (error) {
    if (error instanceof RefusedError) return undefined;
    throw error;
  }
}

/** Refuses a folder whose job has work left, or whose manifest has new or changed lines. */
export async function refuseUnfinishedFanout(name: string, signal?: AbortSignal): Promise<void> {
  const folder = resolve(name);
  const jobFolder = findJobFolder(folder);
  if (jobFolder === undefined || !['made', 'worker_logs'].some((sign) => existsSync(join(jobFolder, sign)))) return;
  const advice = `Run its fanout command again, or "shardmill retry ${jobFolder}".`;
  const tasks = readJson<{ world_size: number }>(paths.executor(jobFolder))?.world_size ?? 1;
  if (readMarkers(jobFolder, tasks).size < tasks)
    throw new RefusedError(
      `the fanout job that writes ${name} is not finished, so its files may be cut or out of date.\n` +
        `${advice} To do without entries that keep failing, remove their lines from its manifest first.`,
    );
  const share = readShare(jobFolder);
  if (!share || !existsSync(share.outputs.manifest.path)) return;
  const outputs = await openOutputs({ ...share.outputs, folder }, signal);
  const { states } = await readLedger(jobFolder, outputs, undefined, signal);
  const current: number[] = [STATE.made, STATE.inherited, STATE.unknown];
  const isThere = outputs.list();
  const first = outputs.all.find((entry) => !isThere[entry] || !current.includes(states[entry]));
  if (first === undefined) return;
  throw new RefusedError(
    `${outputs.manifest.path} or ${name} has changed since fanout ran, so outputs are missing or out of date, such as:${listSome([outputs.nameOf(first)])}\n${advice}`,
  );
}
