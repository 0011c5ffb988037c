// From what a command asks for to a stored plan: reuses the one that is there, or makes a new generation.
import { chmodSync, existsSync, mkdirSync, statSync, writeFileSync } from 'node:fs';
import { basename, dirname, join } from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import { attempt, describeError, listSome, RefusedError } from '../../io/errors.js';
import { canWrite, flushToDisk, listFolder, removeTree, rename, writeDurably } from '../../io/fs/files.js';
import {
  ClaimLostError,
  type HeldClaim,
  liveClaims,
  pause,
  PLAN_CLAIM,
  refuseIfClaimed,
  revokeLapsed,
  takeClaim,
} from '../store/claim.js';
import { isOutdated, OUTDATED_CAUSE } from '../revisions.js';
import { paths, placeOfOutput } from '../store/folder.js';
import { type Histories, type JournalRecord, readAllJournals, writeJournal } from '../store/journal.js';
import { type Draft, draftPlan, drawSeed, ranksOf, writePlan } from '../store/plan.js';
import { openJob } from '../store/open.js';
import { flagOf } from '../../options/table.js';
import { migrateJob } from '../migration/migrate.js';
import { refuseLosingResults, replacesResults } from './gone-inputs.js';
import { refuseForeign, type ResultSlot } from './results.js';
import { clearScratch } from '../store/scratch.js';
import { viewQueue } from '../slurm/submissions.js';
import { asOnlooker, findDone, findOccupied, recordedFiles, slotOf, surveyTask } from './survey.js';
import type { Job, JobKind, JobSpec, Plan, Run } from '../types.js';

export interface PlanRequest {
  folder: string;
  spec: JobSpec;
  kind: JobKind;
  /** For each phase. */
  tasks: number;
  /** Set under `--task`: many processes make this same request, so none may undo another's work. */
  isShare?: boolean;
  /** What to do about results that the job did not write. `overwrite` also redoes its own. */
  existing: 'refuse' | 'adopt' | 'overwrite';
  run: Omit<Run, 'job'>;
  /** Called when a new generation is in place, before any task can start on it. */
  onPlanned?: () => void;
}

function listChanges(plan: Plan, wanted: Plan): string[] {
  if (plan.command !== wanted.command) return [`it is a ${plan.command} job, not ${wanted.command}`];
  const before = { output: plan.output, ...(plan.settings as object) } as Record<string, unknown>;
  const after = { output: wanted.output, ...(wanted.settings as object) } as Record<string, unknown>;
  const show = (value: unknown): string => JSON.stringify(value) ?? 'not set';
  return Object.keys({ ...before, ...after })
    .filter((key) => show(before[key]) !== show(after[key]))
    .map((key) => `--${flagOf(key)} was ${show(before[key])} and is now ${show(after[key])}`);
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
  if (changes.length > 0 && existing !== 'overwrite') {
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

/** The results that the items publish themselves. */
async function listResults(job: Job, { kind, spec, run }: PlanRequest): Promise<ResultSlot[]> {
  return (await kind.listResults?.(spec.phases.flat(), { ...run, job })) ?? [];
}

/** The slots at the items' result paths that have something in them, and the records of `earlier` for those. */
async function findTaken(
  job: Job,
  { kind, spec }: PlanRequest,
  earlier: Job | undefined,
): Promise<{ slots: ResultSlot[]; histories: Histories }> {
  const occupied = await findOccupied(job, kind, spec.phases.flat());
  // A result is recorded before it is renamed, so the journals are read second: they then explain all that was seen.
  const histories: Histories = earlier ? readAllJournals(paths.generation(earlier)) : new Map();
  return { slots: occupied.map((item) => slotOf(kind, job, item, histories)), histories };
}

/** For --overwrite. The records go on saying which files are the job's, by the settings with which they were written. */
function giveUpResults(histories: Histories, current: Job, { kind, spec }: PlanRequest, keepsUnplanned: boolean): void {
  const planned = new Set(spec.phases.flat().map(({ id }) => id));
  for (const [id, { owner }] of histories) {
    if (keepsUnplanned && !planned.has(id)) continue;
    const files = recordedFiles(kind, current, owner);
    if (!owner || !files) histories.delete(id);
    else histories.set(id, { owner: { ...owner, state: 'replace', files, result: undefined } });
  }
}

/** The next generation, and the records that it starts with. Nothing is written. */
async function draftGeneration(
  request: PlanRequest,
  first: Draft,
  current: Job | undefined,
  keepsRecords: boolean,
): Promise<{ job: Job; draft: Draft; histories: Histories }> {
  const { folder, spec, kind, existing } = request;
  const generation = (current?.plan.generation ?? 0) + 1;
  const firstFormat = existing === 'overwrite' ? undefined : current?.plan.firstFormat;
  // Shards' versions are hashed over the settings, so equal ones keep their stored order.
  const { settings } = keepsRecords ? current!.plan : first.plan;
  const draft = { ...first, plan: { ...first.plan, settings, generation, firstFormat } };
  if (spec.drawsSeed) draft.plan.seed = (existing !== 'overwrite' ? current?.plan.seed : undefined) ?? drawSeed();
  const job = { folder, plan: draft.plan, records: current?.records };
  const { slots, histories } = await findTaken(
    job,
    request,
    current?.plan.kind === kind.name || keepsRecords ? current : undefined,
  );
  if (current && existing !== 'overwrite' && replacesResults(kind))
    await refuseLosingResults(kind, spec.phases.flat(), { ...request.run, job: current });
  if (existing === 'refuse') refuseForeign([...slots, ...(await listResults(job, request))], kind.canAdopt);
  if (current && existing === 'overwrite') giveUpResults(histories, current, request, keepsRecords);
  for (const slot of slots) if (slot.conflict()) slot.takeOver();
  if (current && isOutdated(current)) for (const history of histories.values()) history.cause ??= OUTDATED_CAUSE;
  return { job, draft, histories };
}

export async function refuseIfRunning(folder: string): Promise<void> {
  await refuseIfClaimed(folder);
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

function makePrivate(folder: string): void {
  mkdirSync(folder, { recursive: true });
  attempt(() => chmodSync(folder, statSync(folder).mode & ~0o007)); // it may be a teammate's
}

/** Builds the generation under a hidden name, and renames it into place once the old markers are gone. */
async function storeGeneration(
  job: Job,
  draft: Draft,
  histories: Histories,
  claim: HeldClaim,
  isPrivate = false,
): Promise<void> {
  const { folder } = job;
  const building = paths.building(folder);
  await removeTree(building);
  claim.assertClaim();
  writePlan(building, folder, draft);
  if (isPrivate) for (const name of ['journal', 'attempts']) makePrivate(join(building, name));
  const take = (id: string): JournalRecord[] => {
    const { owner, cause } = histories.get(id) ?? {};
    histories.delete(id);
    // A result whose repeat failed is still ours, and not done.
    return owner ? [cause === undefined ? owner : { ...owner, state: 'replace' }] : [];
  };
  for (const [rank, items] of draft.itemsByRank.entries()) {
    const records = items.flatMap(({ id }) => take(id));
    writeJournal(paths.journal(building, rank), records);
  }
  // Items that left the plan keep their records, so their results are still known as ours if they come back.
  writeJournal(paths.unplanned(building), [...histories.keys()].flatMap(take));
  for (const name of ['completions', 'stats', 'logs', 'starts']) {
    claim.assertClaim();
    await removeTree(join(folder, name));
  }
  claim.assertClaim();
  for (const name of ['completions', 'stats', 'logs']) mkdirSync(join(folder, name), { recursive: true });
  if (isPrivate) for (const name of ['logs', 'slurm_logs']) makePrivate(join(folder, name));
  writeExecutorFile(job);
  const older = listFolder(paths.plans(folder)).filter((name) => name !== basename(building));
  rename(building, paths.generation(job));
  flushToDisk(paths.plans(folder));
  attempt(() => flushToDisk(dirname(folder))); // a user may have the right to write there, and not to read
  for (const name of older) await removeTree(join(paths.plans(folder), name));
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
      const { job, draft, histories } = drafted ?? (await draftGeneration(request, first, current, keepsRecords));
      const isRedone = request.existing === 'overwrite' || (current !== undefined && isOutdated(current));
      if (isRedone && request.existing !== 'overwrite') run.onNotice?.(`${OUTDATED_CAUSE}, so they are made again`);
      const overwritten = isRedone ? await listResults(job, request) : [];
      claim.assertClaim();
      for (const slot of overwritten) slot.takeOver();
      await storeGeneration(job, draft, histories, claim, kind.quotesPrograms).catch((error: unknown) => {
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
