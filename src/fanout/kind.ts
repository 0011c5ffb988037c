// The job kind of `fanout`. An item is one node's share of the manifest. The outputs and their own records say what
// is done, so the job's records serve only `status`.
import { existsSync, mkdirSync } from 'node:fs';
import { dirname, join } from 'node:path';
import { attempt, RefusedError } from '../io/errors.js';
import { readJson, statIfExists, writeDurably } from '../io/fs/files.js';
import { locate } from '../io/locations/index.js';
import { paths, rankName, shortHash } from '../job/store/folder.js';
import type { FanoutTuning } from '../options/commands/fanout.js';
import { PRIVATE_MODE } from '../job/store/format.js';
import type { Failure, InnerProgress, Item, Job, JobKind, KindTypes, Run, Workspace } from '../job/types.js';
import { type Audit, auditOutputs } from './check/audit.js';
import { findSlots } from '../io/process/devices.js';
import { rememberUndone, sortByHistory } from './run/earlier-failures.js';
import { type Entries, entriesBelow, entriesWhere, placeIn } from './manifest/entries.js';
import { pointToJob } from './finished.js';
import { hashOfCommand, readLedger, STATE } from './records/ledger.js';
import { countRecordFiles } from './records/log.js';
import { Recorder } from './records/recorder.js';
import { compact, listKept, recordExisting } from './records/upkeep.js';
import { preparePending } from './run/pending.js';
import { FANOUT_JOB, openOutputs, type Outputs, type OutputsSpec } from './outputs.js';
import { recoverFromKill } from './run/set-aside.js';
import { superviseChunks, superviseRounds, type Supervision } from './run/supervisor.js';
import { WorkerGroup } from './run/worker-group.js';
import { completeCommand, type Program } from './run/worker.js';

export interface Share {
  outputs: OutputsSpec;
  program: Program;
  index: number;
  count: number;
  entries: number;
}

export interface FanoutTypes extends KindTypes {
  data: Share;
  result: { at: number };
  tuning: FanoutTuning & { adopt?: boolean };
  cache: {
    outputs: Outputs;
    overwrites: boolean;
    audit: Audit;
    retired: string[];
    scan: { at: number; undone: Promise<Entries> };
  };
}

const MAX_LISTED_FAILURES = 1000;
const MAX_RECORD_FILES = 4;
const SAVE_MS = 10_000;

const progressFile = (job: Job, index: number): string =>
  join(paths.generation(job), 'progress', `${rankName(index)}.json`);
const readProgress = (job: Job, index: number): (InnerProgress & { hasEnded: boolean }) | undefined =>
  readJson(progressFile(job, index));

const storedProgress = (share: Share, job: Job): InnerProgress =>
  readProgress(job, share.index) ?? { total: share.entries, done: 0, failed: 0, failures: [], perSecond: 0 };

const outputsOf = async (share: Share, { cache, signal }: Run<FanoutTypes>): Promise<Outputs> =>
  (cache.outputs ??= await openOutputs(share.outputs, signal));

export const commandOf = ({ program, outputs }: Pick<Share, 'program' | 'outputs'>): string =>
  hashOfCommand(program, outputs.folder);

export function refuseUnshared(program: Program, workers: number): void {
  const { placeholders } = completeCommand(program.command);
  if (workers <= 1 || placeholders.has('chunk') || placeholders.has('chunk_manifest')) return;
  const advice = 'put {chunk_manifest}, or {chunk} and {chunks}, in the command';
  throw new RefusedError(`every worker would do the same work: ${advice}`);
}

/** Does new entries first, and last those that have failed before. Gives why some are left undone. */
async function superviseTiers(group: WorkerGroup, supervision: Supervision): Promise<string | undefined> {
  const { outputs, settings } = group;
  const { fresh, notReached, failed } = sortByHistory(supervision.pending, outputs.manifest, settings.jobFolder);
  const hasFailed = new Uint8Array(outputs.manifest.ids.length);
  const takesChunks = completeCommand(settings.program.command).placeholders.has('chunk_manifest');
  for (const entry of failed) hasFailed[entry] = 1;
  let problem: string | undefined;
  for (const pending of settings.tuning.keepManifest ? [supervision.pending] : [fresh, notReached, failed]) {
    if (pending.length === 0) continue;
    const result = await (takesChunks ? superviseChunks : superviseRounds)(group, { ...supervision, pending });
    problem ??= result.problem;
    for (const entry of result.tried) hasFailed[entry] = 1;
  }
  const undone = entriesWhere(supervision.pending, (entry) => problem !== undefined && !group.isMade(entry));
  rememberUndone(undone, (entry) => hasFailed[entry] === 1, outputs.manifest, settings);
  return problem;
}

/** The entries with no valid output. One scan serves every share that had ended before it. */
function scanSince(at: number, share: Share, run: Run<FanoutTypes>): Promise<Entries> {
  const { job, cache, signal } = run;
  const scanAll = async (): Promise<Entries> => {
    const outputs = await outputsOf(share, run);
    const { doubt } = await readLedger(job.folder, outputs, commandOf(share), signal);
    return outputs.findUndone(outputs.all, { signal }, doubt);
  };
  if (!cache.scan || cache.scan.at < at) cache.scan = { at: Math.max(at, Date.now()), undone: scanAll() };
  return cache.scan.undone;
}

/** Runs one node's share. Gives why some entries are left undone, or undefined if none is. */
async function runShare(share: Share, workspace: Workspace, run: Run<FanoutTypes>): Promise<string | undefined> {
  const { job, tuning, cache } = run;
  const outputs = await outputsOf(share, run);
  const slots = await findSlots(tuning, run.onNotice);
  refuseUnshared(share.program, slots.length);
  const { command } = completeCommand(share.program.command);
  const node = rankName(share.index);
  const settings = { program: { ...share.program, command }, slots, tuning, jobFolder: job.folder, node };
  for (const folder of [outputs.folder, dirname(progressFile(job, share.index))])
    mkdirSync(folder, { recursive: true });
  await recoverFromKill(outputs, settings, run, workspace);
  pointToJob(outputs.folder, job.folder);
  const ledger = await readLedger(job.folder, outputs, commandOf(share), run.signal);
  const recording = { ...settings, command: commandOf(share), fsync: tuning.fsync ?? true, claimant: workspace };
  const recorder = new Recorder(outputs, ledger.states, recording);
  const existing = cache.overwrites ? 'overwrite' : tuning.adopt ? 'adopt' : 'refuse';
  const entries = share.count === 1 ? outputs.all : entriesBelow(outputs.manifest.ids.length, share.index, share.count);
  const start = { outputs, ledger, recorder, where: settings, existing, control: run, claimant: workspace } as const;
  const pending = await preparePending(entries, start);
  const group = new WorkerGroup(outputs, settings, run, recorder);
  group.expect(pending);

  const failures: Failure[] = [];
  const total = Math.ceil((outputs.manifest.ids.length - share.index) / share.count);
  const startedAt = Date.now();
  let failed = 0;
  let savedAt = 0;
  const report = (hasEnded: boolean): void => {
    const done = total - pending.length + group.made;
    run.onProgress?.({ unit: 'entries', done, failed, total, detail: group.detail });
    if (!hasEnded && Date.now() - savedAt < SAVE_MS) return;
    savedAt = Date.now();
    const perSecond = (1000 * group.made) / (savedAt - startedAt + 1);
    const progress = { total, done, failed, failures, perSecond, hasEnded };
    writeDurably(progressFile(job, share.index), JSON.stringify(progress), { mode: PRIVATE_MODE });
  };
  const onFailed = (entry: number, cause: string): void => {
    if (failed++ < MAX_LISTED_FAILURES) failures.push({ source: outputs.manifest.ids.at(entry), cause });
  };
  report(false);
  // Only `status` needs the file, and the last write will say what is wrong.
  const stopFollowing = group.follow(() => attempt(() => report(false)));
  const supervision = { pending, scratch: workspace.scratch, onFailed };
  const problem = await superviseTiers(group, supervision).finally(async () => {
    stopFollowing();
    await recorder.close();
    savedAt = 0;
    report(false);
  });
  // Users may make the missing files themselves, from `missing.jsonl`.
  const undone = entriesWhere(pending, (entry) => ledger.states[entry] === STATE.started);
  const there = entriesWhere(outputs.candidates(undone), (entry) => existsSync(outputs.pathOf(entry)));
  const absent = entriesWhere(undone, (entry) => placeIn(there, entry) < 0);
  // Reruns of one plan each add a file. A node leaves the files of the others alone.
  const isAlone = share.count === 1;
  await (isAlone ? recorder.forget(absent) : recorder.mark(absent, 'forgotten'));
  if (absent.length > 0 || countRecordFiles(job.folder, node) > MAX_RECORD_FILES)
    await compact(job.folder, outputs, run, workspace, isAlone ? { states: ledger.states } : { node });
  cache.retired?.push(...group.retired);
  report(true);
  return problem;
}

/** Whichever node ends last audits the whole. */
async function auditIfLast({ count }: Share, run: Run<FanoutTypes>): Promise<void> {
  const { job, cache } = run;
  if (!Array.from({ length: count }, (_, index) => readProgress(job, index)?.hasEnded).every(Boolean)) return;
  cache.audit = await auditOutputs(cache.outputs!, job.folder, run);
  writeDurably(join(job.folder, 'audit.json'), `${JSON.stringify(cache.audit, null, 2)}\n`, { mode: PRIVATE_MODE });
}

/** It leaves out the paths, so that a project can be moved. `planned` stands if it is the same version with them, as releases made it. */
async function versionOfShare({ outputs, count }: Pick<Share, 'outputs' | 'count'>, planned?: string): Promise<string> {
  const { manifest, pattern, check } = outputs;
  const version = (await locate(manifest.path).info())?.version;
  if (planned === shortHash(JSON.stringify([version, outputs, count]))) return planned;
  return shortHash(JSON.stringify([version, manifest.idField, pattern, check.array, check.deep, count]));
}

export async function planShares(
  outputs: OutputsSpec,
  program: Program,
  total: number,
  tasks: number,
): Promise<Item<Share>[][]> {
  const count = Math.min(tasks, total);
  const version = await versionOfShare({ outputs, count });
  const shares = Array.from({ length: count }, (_, index) => {
    const data = { outputs, program, index, count, entries: Math.ceil((total - index) / count) };
    return { id: String(index), source: `task ${index} of ${count}`, version, cost: 1, data };
  });
  return [shares];
}

export const fanoutKind: JobKind<FanoutTypes> = {
  ...FANOUT_JOB,
  unit: 'entries',
  canAdopt: true,
  quotesPrograms: true,
  keepsResults: true,
  listKept: async ([{ data }], run) => listKept(run.job.folder, await outputsOf(data, run), run.signal),
  versionOf: ({ data, version }) => versionOfShare(data, version),
  async replan([[{ data }]], _, { job, cache, signal }) {
    cache.outputs = await openOutputs(data.outputs, signal);
    return planShares(data.outputs, data.program, cache.outputs.manifest.ids.length, job.plan.tasksPerPhase);
  },
  retune(earlier, workers) {
    if (workers === undefined || earlier.workers !== undefined) return earlier;
    throw new RefusedError(
      '--workers would hide the GPUs from this job; run its fanout command again to change its workers',
    );
  },
  async onPlanned([{ data: share }], run, claimant) {
    const { job, cache } = run;
    const outputs = await outputsOf(share, run);
    mkdirSync(outputs.folder, { recursive: true });
    pointToJob(outputs.folder, job.folder);
    await recoverFromKill(outputs, { jobFolder: job.folder, node: '' }, run, claimant);
    await recordExisting(
      job.folder,
      outputs,
      { command: commandOf(share), overwrites: cache.overwrites ?? false },
      run,
    );
    await compact(job.folder, outputs, run, claimant, { overwrites: cache.overwrites });
  },
  isIntact: async ({ data: share }, { at }, run) =>
    !(await scanSince(at, share, run)).some((entry) => entry % share.count === share.index),
  progressOf: ({ data }, job) => storedProgress(data, job),
  async recount({ data: share }, run): Promise<InnerProgress> {
    const stored = storedProgress(share, run.job);
    const all = await scanSince(statIfExists(progressFile(run.job, share.index))?.mtimeMs ?? 0, share, run);
    const undone = entriesWhere(all, (entry) => entry % share.count === share.index);
    const { ids } = run.cache.outputs!.manifest;
    const total = Math.ceil((ids.length - share.index) / share.count);
    const listed = new Set(stored.failures.map(({ source }) => ids.find(source)));
    const stillFailed = entriesWhere(undone, (entry) => listed.has(entry));
    const failures = stored.failures.filter(({ source }) => stillFailed.includes(ids.find(source) ?? -1));
    const failed = Math.min(undone.length, stored.failed - (stored.failures.length - failures.length));
    return { total, done: total - undone.length, failed, failures, perSecond: 0 };
  },
  start: (run) => ({
    concurrency: 1,
    async run({ data: share }, workspace) {
      const problem = await runShare(share, workspace, run);
      await auditIfLast(share, run);
      if (problem !== undefined) throw new Error(problem);
      return { result: { at: Date.now() } };
    },
  }),
};
