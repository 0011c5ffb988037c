// Sends a job's unfinished tasks to Slurm, as arrays that depend on each other phase by phase.
import { mkdirSync, rmSync } from 'node:fs';
import { setTimeout as sleep } from 'node:timers/promises';
import { describeError, RefusedError } from '../../io/errors.js';
import { liveClaims, takeClaim } from '../store/claim.js';
import { paths } from '../store/folder.js';
import { ranksOf } from '../store/plan.js';
import { findUnfinished } from '../run/survey.js';
import type { Job, JobKind, Run, SlurmReport } from '../types.js';
import { scancel, type SlurmJob } from './client.js';
import { refuseOwnArray, type Resources } from './resources.js';
import { type ArrayRequest, batchScript } from './script.js';
import { sendArray } from './send.js';
import { readSiteLimits } from './site.js';
import { isActive, type QueueView, submissionNumbers, viewSettledQueue } from './submissions.js';

const SUBMIT_CLAIM = 'submit';

/** One phase's ranks, cut into arrays. `after` is an earlier array that must end first, to keep to `maxParallel`. */
export function planArrays(
  ranks: readonly number[],
  arraySize: number,
  maxParallel: number | undefined,
): { ranks: number[]; maxParallel?: number; after?: number }[] {
  const count = Math.ceil(ranks.length / arraySize);
  const lanes = Math.min(count, maxParallel ?? count);
  return Array.from({ length: count }, (_, i) => ({
    ranks: ranks.slice(Math.floor((i * ranks.length) / count), Math.floor(((i + 1) * ranks.length) / count)),
    maxParallel: maxParallel && Math.floor(maxParallel / lanes) + (i % lanes < maxParallel % lanes ? 1 : 0),
    after: i >= lanes ? i - lanes : undefined,
  }));
}

/** The ranks to submit, and the conditions on arrays that are in the queue already, for one phase. */
interface PhaseWork {
  ranks: number[];
  waitsFor?: string[];
}

async function submitPhases(
  job: Job,
  phases: readonly PhaseWork[],
  resources: Resources,
  send: (request: ArrayRequest, ranks: number[]) => Promise<SlurmJob>,
): Promise<void> {
  refuseOwnArray(resources.sbatchArg); // it may come from the job folder
  const { arraySize, limitSeconds } = await readSiteLimits(resources);
  const common = { folder: job.folder, resources, limitSeconds };
  let submission = (submissionNumbers(job.folder).at(-1) ?? 0) + 1;
  let previous: SlurmJob[] = [];
  for (const { ranks, waitsFor = [] } of phases.filter((phase) => phase.ranks.length > 0)) {
    const sent: SlurmJob[] = [];
    for (const array of planArrays(ranks, arraySize, resources.maxParallel)) {
      const turn = array.after === undefined ? [] : [`afterany:${sent[array.after].id}`];
      const dependencies = [...waitsFor, ...previous.map(({ id }) => `afterok:${id}`), ...turn];
      const request = { ...common, submission: submission++, tasks: array.ranks.length, dependencies };
      sent.push(await send({ ...request, maxParallel: array.maxParallel }, array.ranks));
    }
    previous = sent;
  }
}

/** The scripts that submitting these ranks would send. */
export async function previewScripts(
  job: Job,
  unfinished: ReadonlySet<number>,
  resources: Resources,
): Promise<string[]> {
  const scripts: string[] = [];
  const phases = job.plan.phases.map((phase) => ({ ranks: ranksOf(phase).filter((rank) => unfinished.has(rank)) }));
  await submitPhases(job, phases, resources, (request) =>
    Promise.resolve({ id: `SCRIPT${scripts.push(batchScript(request).script)}` }),
  );
  return scripts;
}

/** A queued later phase waits on arrays that have failed, so when a phase is sent again, those after it are too. */
async function chooseWork(job: Job, unfinished: ReadonlySet<number>, queue: QueueView): Promise<PhaseWork[]> {
  const claimed = new Set((await liveClaims(job.folder)).map(({ name }) => Number(name)));
  const phases: PhaseWork[] = [];
  const waitsFor: string[] = [];
  for (const phase of job.plan.phases) {
    const ranks = ranksOf(phase).filter((rank) => unfinished.has(rank));
    const active = ranks.map((rank) => queue.attempts.get(rank)).filter(isActive);
    const arrays = [...new Set(active.map((attempt) => attempt!.array.job))];
    const isDoomed = phases.some((earlier) => earlier.ranks.length > 0);
    if (isDoomed) await scancel(arrays);
    phases.push({
      ranks: ranks.filter((rank) => isDoomed || !(claimed.has(rank) || isActive(queue.attempts.get(rank)))),
      waitsFor: [...waitsFor],
    });
    if (!isDoomed) waitsFor.push(...arrays.map(({ id }) => `afterany:${id}`));
  }
  return phases;
}

async function submitClaimed(kind: JobKind, run: Run, resources: Resources): Promise<SlurmReport> {
  const { job, tuning } = run;
  const { folder, plan } = job;
  // The queue is read first: a task that has left it by then has written all its records.
  const queue = await viewSettledQueue(folder, plan.generation, run);
  if (!queue.isKnown)
    throw new RefusedError('squeue does not answer, so it is unknown whether earlier tasks still run; try again');
  const unfinished = await findUnfinished(kind, run);
  const phases = await chooseWork(job, unfinished, queue);
  for (const path of [paths.slurmLogs(folder), paths.submissions(folder)]) mkdirSync(path, { recursive: true });
  const report: SlurmReport = { jobIds: [], submitted: 0, alreadyActive: 0, logs: paths.slurmLogs(folder) };
  const send = async (request: ArrayRequest, ranks: number[]): Promise<SlurmJob> => {
    for (const rank of ranks) rmSync(paths.completion(folder, rank), { force: true });
    const sent = await sendArray(request, { generation: plan.generation, ranks, tuning }, run.signal);
    report.jobIds.push(sent.id);
    report.submitted += ranks.length;
    return sent;
  };
  await submitPhases(job, phases, resources, send).catch((error: unknown) => {
    if (report.submitted === 0) throw error;
    throw new Error(
      `${describeError(error)}\nOnly jobs ${report.jobIds.join(', ')} were submitted; "shardmill retry" submits the rest.`,
    );
  });
  return { ...report, alreadyActive: unfinished.size - report.submitted };
}

/** Submits the tasks that are neither done, queued nor running. */
export async function submit(kind: JobKind, run: Run, resources: Resources): Promise<SlurmReport> {
  for (;;) {
    const claim = await takeClaim(run.job.folder, SUBMIT_CLAIM);
    if ('release' in claim) return submitClaimed(kind, run, resources).finally(() => claim.release());
    await sleep(500, undefined, { signal: run.signal });
  }
}
