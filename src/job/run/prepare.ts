// From what a command asks for to a stored plan: reuses the one that is there, or makes a new generation.
import { existsSync, writeFileSync } from 'node:fs';
import { dirname } from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import { describeError, listSome, RefusedError } from '../../io/errors.js';
import { canWrite, readJson } from '../../io/fs/files.js';
import {
  ClaimLostError,
  liveClaims,
  pause,
  PLAN_CLAIM,
  refuseIfClaimed,
  revokeLapsed,
  takeClaim,
} from '../store/claim.js';
import { isOutdated, OUTDATED_CAUSE } from '../revisions.js';
import { paths, placeOfOutput, recordsOf } from '../store/folder.js';
import { storeGeneration } from '../store/generation.js';
import { draftPlan, ranksOf } from '../store/plan.js';
import type { TaskAttempt } from '../store/attempts.js';
import { readAllJournals } from '../store/journal.js';
import { ResultRecords } from '../store/result-records.js';
import { openJob } from '../store/open.js';
import { flagOf } from '../../options/table.js';
import { migrateJob } from '../migration/migrate.js';
import { draftGeneration, findTaken, listResults, type PlanRequest } from './draft.js';
import { refuseForeign } from './results.js';
import { clearScratch } from '../store/scratch.js';
import { viewQueue } from '../slurm/submissions.js';
import { asOnlooker, findDone, surveyTask } from './survey.js';
import { commandName } from '../command-name.js';
import type { Job, JobKind, Plan, Run } from '../types.js';

function listChanges(plan: Plan, wanted: Plan): string[] {
  const [was, is] = [plan, wanted].map(commandName);
  if (plan.command !== wanted.command)
    return [was === is ? `it is a ${was} job with another kind of input or output` : `it is a ${was} job, not ${is}`];
  const before = { output: plan.output, ...(plan.settings as object) } as Record<string, unknown>;
  const after = { output: wanted.output, ...(wanted.settings as object) } as Record<string, unknown>;
  const show = (value: unknown): string => JSON.stringify(value) ?? 'not set';
  return Object.keys({ ...before, ...after })
    .filter((key) => show(before[key]) !== show(after[key]))
    .map((key) => `--${flagOf(key)} was ${show(before[key])} and is now ${show(after[key])}`);
}

/** Whether a job for shards ran and recorded nothing, as after a refusal whose advice is another setting. */
function gotNowhere(job: Job, { kind, isShare }: PlanRequest): boolean {
  if (isShare || !kind.listResults || kind.writesFolder) return false;
  const generation = paths.generation(job);
  const hasEnded = readJson<TaskAttempt>(paths.attempt(generation, 0))?.end !== undefined;
  return hasEnded && new ResultRecords(recordsOf(job)).count === 0 && readAllJournals(generation).size === 0;
}

/** The current job, if any, and how it stands to the request. Refuses changed settings. */
function compare(request: PlanRequest, wanted: Plan): { current?: Job; isSame: boolean; keepsRecords: boolean } {
  const { folder, existing } = request;
  const current = openJob(folder);
  if (!current) {
    if (existsSync(paths.executor(folder)) && !existsSync(paths.plans(folder))) {
      throw new RefusedError(`${folder} is another tool's job folder; choose another --job-name or --logs-dir`);
    }
    return { isSame: false, keepsRecords: false };
  }
  const changes = listChanges(current.plan, wanted);
  if (changes.length > 0 && existing !== 'overwrite' && !gotNowhere(current, request)) {
    throw new RefusedError(
      `the settings differ from those of the job in ${folder}:${listSome(changes)}\n` +
        'Use the earlier settings to resume, another output or --job-name, or --overwrite to redo the work.',
    );
  }
  const { plan } = current;
  if (changes.length === 0 && plan.revision > wanted.revision)
    throw new RefusedError(`the job in ${folder} is from a newer shardmill, whose results differ; upgrade to run it`);
  const hasSameWork = (['kind', 'revision', 'fingerprint', 'tasksPerPhase'] as const).every(
    (field) => plan[field] === wanted[field],
  );
  return { current, isSame: changes.length === 0 && hasSameWork, keepsRecords: changes.length === 0 };
}

export async function refuseIfRunning(folder: string): Promise<void> {
  await refuseIfClaimed(folder);
  const ids = (await viewQueue(folder)).active.map(({ job }) => job.id);
  if (ids.length > 0)
    throw new RefusedError(
      `the job in ${folder} is in Slurm's queue (${ids.join(', ')}); wait for it, or use "shardmill cancel"`,
    );
}

/** A new plan has no markers. Under --task, nobody may come back to a share that is done, and the next phase waits for it. */
async function markFinishedShares(kind: JobKind, run: Run): Promise<void> {
  for (const phase of run.job.plan.phases) {
    let isComplete = true;
    for (const rank of ranksOf(phase)) {
      const { items, done } = await surveyTask(kind, asOnlooker(run), rank);
      if (done.size < items.length) isComplete = false;
      else writeFileSync(paths.completion(run.job.folder, rank), '');
    }
    if (!isComplete) return;
  }
}

function refuseUnwritable({ folder, spec, kind }: PlanRequest): void {
  const output = kind.writesFolder ? spec.output : dirname(spec.output);
  for (const path of placeOfOutput(spec.output)?.canRename ? [output, folder] : [folder]) {
    if (!canWrite(path)) throw new RefusedError(`cannot write to ${path}: it is read-only, or a file is in the way`);
  }
}

/** Whether the current plan can run as it is. Refuses results in its way that a new generation would not take over. */
async function canReuse(current: Job, request: PlanRequest): Promise<boolean> {
  if (request.existing !== 'overwrite') refuseForeign(await listResults(current, request));
  return request.isShare || !(await findTaken(current, request, current)).slots.some((slot) => slot.conflict());
}

/** The job to run. Processes that ask for the same thing at the same moment get the same plan. */
export async function prepareJob(request: PlanRequest): Promise<Job> {
  const { folder, kind, spec, run } = request;
  const { signal } = run;
  refuseUnwritable(request);
  await migrateJob(folder, kind, run, request.isShare);
  const first = draftPlan(kind, spec, request.tasks);
  for (let isFirstLook = true; ; isFirstLook = false) {
    signal?.throwIfAborted();
    const { current, isSame, keepsRecords } = compare(request, first.plan);
    const isFresh = request.existing !== 'overwrite' || !isFirstLook;
    if (current && isSame && (request.isShare || isFresh) && (await canReuse(current, request))) return current;
    // Drafting comes before the claim, so that a refusal leaves no job folder behind.
    const drafted = current
      ? undefined
      : await draftGeneration(request, first, current, keepsRecords).catch((error: unknown) => {
          if (!openJob(folder)) throw error; // otherwise what is in the way may be another share's first results
        });
    const claim = await takeClaim(folder, PLAN_CLAIM, request.isShare);
    if ('rival' in claim) {
      await pause(signal);
      continue;
    }
    try {
      if (openJob(folder)?.plan.generation !== current?.plan.generation) continue;
      await revokeLapsed(folder);
      await refuseIfRunning(folder);
      const next = drafted ?? (await draftGeneration(request, first, current, keepsRecords));
      const { job } = next;
      const isRedone = request.existing === 'overwrite' || (current !== undefined && isOutdated(current));
      if (isRedone && request.existing !== 'overwrite') run.onNotice?.(`${OUTDATED_CAUSE}, so they are made again`);
      const overwritten = isRedone ? await listResults(job, request) : [];
      claim.assertClaim();
      for (const slot of overwritten) slot.takeOver();
      await storeGeneration(next, claim, kind.quotesPrograms).catch((error: unknown) => {
        if (error instanceof ClaimLostError) throw error;
        throw new RefusedError(`cannot write the plan to ${folder}: ${describeError(error)}`);
      });
      await clearScratch({ ...run, job }, kind, claim);
      await kind.onPlanned?.(spec.phases.flat(), { ...run, job }, claim);
      if (request.isShare && keepsRecords) await markFinishedShares(kind, { ...run, job });
      request.onPlanned?.();
      return job;
    } finally {
      claim.release();
    }
  }
}

/** Waits while another process makes a plan, and gives whether `job` is still the current one. */
export async function isCurrent(job: Job): Promise<boolean> {
  while ((await liveClaims(job.folder, { name: PLAN_CLAIM, trustsHeartbeat: true })).length > 0) await sleep(50);
  return openJob(job.folder)?.plan.generation === job.plan.generation;
}

/** What `prepareJob` would plan, the ranks that would have work, and how many items are done. Nothing is written. */
export async function previewJob(request: PlanRequest): Promise<{ job: Job; unfinished: Set<number>; done: number }> {
  refuseUnwritable(request);
  const first = draftPlan(request.kind, request.spec, request.tasks);
  const { current, keepsRecords } = compare(request, first.plan);
  const { job, draft, histories } = await draftGeneration(request, first, current, keepsRecords);
  const done = await findDone(request.kind, { ...request.run, job }, request.spec.phases.flat(), histories);
  const unfinished = new Set(
    [...draft.itemsByRank.keys()].filter((rank) => draft.itemsByRank[rank].some((item) => !done.has(item))),
  );
  return { job, unfinished, done: done.size };
}
