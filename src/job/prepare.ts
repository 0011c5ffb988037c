// From what a command asks for to a stored plan: reuses the one that is there, or makes a new generation.
import { existsSync, mkdirSync, statSync } from 'node:fs';
import { basename, dirname, isAbsolute, join } from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import { describeError, listSome, RefusedError } from '../io/errors.js';
import { canWrite, flushToDisk, listFolder, removeIfEmpty, removeTree, rename, writeDurably } from '../io/files.js';
import { describeOwner, liveClaims, takeClaim } from './claim.js';
import { paths, scratchPrefix, scratchRoot } from './folder.js';
import { type Histories, type JournalRecord, readAllJournals, writeJournal } from './journal.js';
import { type Draft, draftPlan, drawSeed, fingerprintOf, openJob, writePlan } from './plan.js';
import { viewQueue } from './slurm/submissions.js';
import { findConflict, findDone, findOccupied } from './survey.js';
import type { Item, Job, JobKind, JobSpec, Plan } from './types.js';

export interface PlanRequest {
  folder: string;
  spec: JobSpec;
  kind: JobKind;
  /** For each stage. */
  tasks: number;
  /** Many processes make this request, each to do a share, so none may undo another's work. */
  isShare?: boolean;
  /** What to do about results that the job did not write. `overwrite` also redoes its own. */
  existing: 'refuse' | 'adopt' | 'overwrite';
  signal?: AbortSignal;
  /** Called when a new generation is in place, before any task can start on it. */
  onPlanned?: () => void;
}

const PLAN_CLAIM = 'plan';

function flagName(option: string): string {
  return `--${option.replace(/[A-Z]/g, (letter) => `-${letter.toLowerCase()}`)}`;
}

function listChanges(plan: Plan, spec: JobSpec): string[] {
  if (plan.kind !== spec.kind) return [`it is a ${plan.kind} job, not ${spec.kind}`];
  const before = { output: plan.output, ...(plan.settings as object) } as Record<string, unknown>;
  const after = { output: spec.output, ...(spec.settings as object) } as Record<string, unknown>;
  const show = (value: unknown): string => JSON.stringify(value) ?? 'not set';
  return Object.keys({ ...before, ...after })
    .filter((key) => show(before[key]) !== show(after[key]))
    .map((key) => `${flagName(key)} was ${show(before[key])} and is now ${show(after[key])}`);
}

/** The current job, if any, and how it stands to the request. Refuses changed settings. */
function compare(request: PlanRequest, fingerprint: string): { current?: Job; isSame: boolean; keepsRecords: boolean } {
  const { folder, spec, tasks, existing } = request;
  const current = openJob(folder);
  if (!current) {
    if (existsSync(paths.executor(folder)) && !existsSync(paths.plans(folder))) {
      throw new RefusedError(`${folder} is another tool's job folder; choose another --job-name or --logs-dir`);
    }
    return { isSame: false, keepsRecords: false };
  }
  const changes = listChanges(current.plan, spec);
  if (changes.length > 0 && existing !== 'overwrite') {
    throw new RefusedError(
      `the settings differ from those of the job in ${folder}:${listSome(changes)}\n` +
        'Use the earlier settings to resume, another output or --job-name, or --overwrite to redo the work.',
    );
  }
  const { plan } = current;
  const hasSameWork = plan.fingerprint === fingerprint && plan.tasksPerStage === tasks;
  return { current, isSame: changes.length === 0 && hasSameWork, keepsRecords: changes.length === 0 };
}

function refuseConflicts(job: Job, kind: JobKind, occupied: readonly Item[], histories: Histories): void {
  const conflicts = occupied.flatMap((item) => {
    const conflict = findConflict(item, histories);
    return conflict ? [`${kind.resultPath?.(job, item)}: ${conflict}`] : [];
  });
  if (conflicts.length === 0) return;
  const adopt = job.plan.kind === 'frames' ? ', or --adopt to keep those that are complete' : '';
  throw new RefusedError(`results are in the way:${listSome(conflicts)}\nUse --overwrite to replace them${adopt}.`);
}

/** The next generation, and the records that it starts with. Nothing is written. */
function draftGeneration(
  request: PlanRequest,
  fingerprint: string,
  current: Job | undefined,
  keepsRecords: boolean,
): { job: Job; draft: Draft; histories: Histories } {
  const { folder, spec, kind, existing } = request;

  const draft = draftPlan(spec, fingerprint, request.tasks, (current?.plan.generation ?? 0) + 1);
  if (spec.drawsSeed) draft.plan.seed = (existing !== 'overwrite' ? current?.plan.seed : undefined) ?? drawSeed();
  const job = { folder, plan: draft.plan };
  const items = spec.stages.flat();
  const occupied = findOccupied(job, kind, items);
  // A result is recorded before it is renamed, so the journals are read second: they then explain all that was seen.
  const histories: Histories = current && keepsRecords ? readAllJournals(paths.generation(current)) : new Map();
  if (existing === 'refuse') refuseConflicts(job, kind, occupied, histories);
  if (existing === 'overwrite') for (const item of items) histories.delete(item.id);
  for (const item of occupied) {
    if (!findConflict(item, histories)) continue;
    const { id, source, stamp } = item;
    histories.set(id, { owner: { id, source, stamp, state: 'replace', at: Date.now() } });
  }
  return { job, draft, histories };
}

export async function refuseIfRunning(folder: string): Promise<void> {
  const [claim] = (await liveClaims(folder)).filter(({ name }) => /^\d+$/.test(name));
  if (claim) throw new RefusedError(`the job in ${folder} is being run by ${describeOwner(claim.owner)}; wait for it`);
  const ids = (await viewQueue(folder)).active.map(({ job }) => job.id);
  if (ids.length > 0)
    throw new RefusedError(
      `the job in ${folder} is in Slurm's queue (${ids.join(', ')}); wait for it, or use "shardmill cancel"`,
    );
}

function writeExecutorFile({ folder, plan }: Job): void {
  const executor = { job_name: basename(folder), tasks: plan.worldSize, world_size: plan.worldSize, tool: 'shardmill' };
  writeDurably(paths.executor(folder), `${JSON.stringify(executor, null, 4)}\n`);
}

/** Builds the generation under a hidden name, and renames it into place once the old markers are gone. */
async function publish(job: Job, draft: Draft, histories: Histories): Promise<void> {
  const { folder } = job;
  const building = join(paths.plans(folder), '.building');
  await removeTree(building);
  writePlan(building, folder, draft);
  const take = (id: string): JournalRecord[] => {
    const record = histories.get(id)?.owner;
    histories.delete(id);
    return record ? [record] : [];
  };
  for (const [rank, share] of draft.shares.entries()) {
    writeJournal(
      paths.journal(building, rank),
      share.flatMap(({ id }) => take(id)),
    );
  }
  // Items that left the plan keep their records, so their results are still known as ours if they come back.
  writeJournal(join(building, 'journal', 'unplanned.jsonl'), [...histories.keys()].flatMap(take));
  for (const name of ['completions', 'stats', 'logs', 'starts']) await removeTree(join(folder, name));
  for (const name of ['completions', 'stats', 'logs']) mkdirSync(join(folder, name), { recursive: true });
  writeExecutorFile(job);
  const older = listFolder(paths.plans(folder)).filter((name) => name !== basename(building));
  rename(building, paths.generation(job));
  flushToDisk(paths.plans(folder));
  for (const name of older) await removeTree(join(paths.plans(folder), name));
  const scratch = scratchRoot(job);
  for (const name of listFolder(scratch))
    if (name.startsWith(scratchPrefix(job))) await removeTree(join(scratch, name));
  removeIfEmpty(scratch);
}

function refuseUnwritable({ folder, spec, kind }: PlanRequest): void {
  for (const path of isAbsolute(spec.output)
    ? [
        existsSync(spec.output) && statSync(spec.output).isFile() && !kind.resultPath
          ? dirname(spec.output)
          : spec.output,
        folder,
      ]
    : [folder]) {
    if (!canWrite(path)) throw new RefusedError(`cannot write to ${path}: it is read-only, or a file is in the way`);
  }
}

/** Whether a task of the current plan would find a result in its way. */
function hasConflicts(job: Job, { kind, spec }: PlanRequest): boolean {
  const occupied = findOccupied(job, kind, spec.stages.flat());
  const histories = readAllJournals(paths.generation(job));
  return occupied.some((item) => findConflict(item, histories));
}

/** The job to run. Processes that ask for the same thing at the same moment get the same plan. */
export async function prepareJob(request: PlanRequest): Promise<Job> {
  const { folder, signal } = request;
  refuseUnwritable(request);
  const fingerprint = fingerprintOf(request.spec);
  for (let isFirstLook = true; ; isFirstLook = false) {
    signal?.throwIfAborted();
    const { current, isSame, keepsRecords } = compare(request, fingerprint);
    const isFresh = request.existing !== 'overwrite' || !isFirstLook;
    if (current && isSame && (request.isShare || (isFresh && !hasConflicts(current, request)))) return current;
    // Drafting comes before the claim, so that a refusal leaves no job folder behind.
    const drafted = current ? undefined : draftGeneration(request, fingerprint, current, keepsRecords);
    const claim = await takeClaim(folder, PLAN_CLAIM, request.isShare);
    if ('rival' in claim) {
      await sleep(100 + Math.random() * 400, undefined, { signal });
      continue;
    }
    try {
      if (openJob(folder)?.plan.generation !== current?.plan.generation) continue;
      await refuseIfRunning(folder);
      const { job, draft, histories } = drafted ?? draftGeneration(request, fingerprint, current, keepsRecords);
      await publish(job, draft, histories).catch((error: unknown) => {
        throw new RefusedError(`cannot write the plan to ${folder}: ${describeError(error)}`);
      });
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
  const fingerprint = fingerprintOf(request.spec);
  const { current, keepsRecords } = compare(request, fingerprint);
  const { job, draft, histories } = draftGeneration(request, fingerprint, current, keepsRecords);
  const done = await findDone(job, request.kind, request.spec.stages.flat(), histories);
  const unfinished = new Set(
    [...draft.shares.keys()].filter((rank) => draft.shares[rank].some((item) => !done.has(item))),
  );
  return { job, unfinished, done: done.size };
}
