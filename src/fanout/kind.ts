// The job kind of `fanout`. An item is one node's share of the manifest. The outputs themselves say what is done, so
// the records serve only `status`.
import { mkdirSync } from 'node:fs';
import { dirname, join } from 'node:path';
import { RefusedError } from '../io/errors.js';
import { readJson, writeDurably } from '../io/files.js';
import { locate } from '../io/locations/index.js';
import { paths, rankName, shortHash } from '../job/folder.js';
import type { Failure, InnerProgress, Item, Job, JobKind, KindTypes, Run } from '../job/types.js';
import { type Audit, auditOutputs } from './audit.js';
import { type DeviceOptions, findSlots } from './devices.js';
import type { Outputs } from './outputs.js';
import { FANOUT, openOutputs, type OutputsSpec } from './spec.js';
import { superviseChunks, superviseRounds } from './supervisor.js';
import { recoverFromKill, WorkerGroup } from './worker-group.js';
import { completeCommand, type Program } from './worker.js';

export interface FanoutTuning extends DeviceOptions {
  /** Seconds between the workers' first starts. Default: 2. */
  stagger?: number;
  /** How often work that got nowhere is tried again. Default: 2. */
  retries?: number;
  /** Stops a worker that prints nothing and makes no output for this many seconds. Default: never. */
  stallTimeout?: number;
  /** Entries in each `{chunk_manifest}`. Default: large at first and small at the end. */
  chunkSize?: number;
  /** Always passes the manifest itself, for programs that rely on line numbers. */
  keepManifest?: boolean;
}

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
  tuning: FanoutTuning;
  cache: { outputs: Outputs; audit: Audit; retired: string[]; scan: { at: number; undone: Promise<number[]> } };
}

const MAX_LISTED_FAILURES = 1000;
const MIN_SUSPICIOUS_FAILURES = 10;
const SAVE_MS = 10_000;

const progressFile = (job: Job, index: number): string =>
  join(paths.generation(job), 'progress', `${rankName(index)}.json`);
const readProgress = (job: Job, index: number): (InnerProgress & { hasEnded: boolean }) | undefined =>
  readJson(progressFile(job, index));

function entriesOf({ manifest }: Outputs, { index, count }: Share): number[] {
  return Array.from({ length: Math.ceil((manifest.ids.length - index) / count) }, (_, i) => index + i * count);
}

export function refuseUnshared(program: Program, workers: number): void {
  const { placeholders } = completeCommand(program.command);
  if (workers > 1 && !placeholders.has('chunk') && !placeholders.has('chunk_manifest')) {
    throw new RefusedError(
      'every worker would do the same work: put {chunk_manifest}, or {chunk} and {chunks}, in the command',
    );
  }
}

/** Sets damaged outputs aside, unless a mistyped --array or a broken --check is the likelier cause. */
async function findPending(group: WorkerGroup, entries: readonly number[], share: Share): Promise<number[]> {
  const { outputs, control } = group;
  const damaged = new Map<number, string>();
  const pending = await outputs.findUndone(entries, control, (entry, cause) => damaged.set(entry, cause));
  const { array, check } = share.outputs.check;
  if ((array ?? check) !== undefined && damaged.size >= MIN_SUSPICIOUS_FAILURES && pending.length === entries.length) {
    const [cause] = damaged.values();
    throw new RefusedError(
      `all ${damaged.size} existing outputs fail (${cause}); correct --array or --check, or remove them to have them redone`,
    );
  }
  for (const [entry, cause] of damaged) {
    control.onNotice?.(`setting aside ${outputs.pathOf(entry)}: ${cause}`);
    group.setAside(entry);
  }
  return pending;
}

async function runShare(share: Share, scratch: string, run: Run<FanoutTypes>): Promise<void> {
  const { job, tuning, cache } = run;
  const outputs = (cache.outputs ??= await openOutputs(share.outputs, run.signal));
  const slots = await findSlots(tuning);
  refuseUnshared(share.program, slots.length);
  const { command, placeholders } = completeCommand(share.program.command);
  const name = rankName(share.index);
  const settings = {
    program: { ...share.program, command },
    slots,
    staggerSeconds: tuning.stagger ?? 2,
    stallSeconds: tuning.stallTimeout,
    jobFolder: job.folder,
    name,
  };
  const group = new WorkerGroup(outputs, settings, run);
  for (const folder of [outputs.folder, dirname(progressFile(job, share.index))])
    mkdirSync(folder, { recursive: true });
  recoverFromKill(job.folder, outputs.folder, name);
  const pending = await findPending(group, entriesOf(outputs, share), share);
  group.expect(pending);

  const failures: Failure[] = [];
  const [total, startedAt] = [Math.ceil((outputs.manifest.ids.length - share.index) / share.count), Date.now()];
  let failed = 0;
  let savedAt = 0;
  const report = (hasEnded: boolean): void => {
    const done = total - pending.length + group.made;
    run.onProgress?.({ unit: 'entries', done, failed, total, detail: group.detail });
    if (!hasEnded && Date.now() - savedAt < SAVE_MS) return;
    savedAt = Date.now();
    writeDurably(
      progressFile(job, share.index),
      JSON.stringify({
        total,
        done,
        failed,
        failures,
        perSecond: (1000 * group.made) / (savedAt - startedAt + 1),
        hasEnded,
      }),
    );
  };
  const onFailed = (entry: number, cause: string): void => {
    if (failed++ < MAX_LISTED_FAILURES) failures.push({ source: outputs.manifest.ids.at(entry), cause });
  };
  report(false);
  const stopFollowing = group.follow(() => {
    try {
      report(false);
    } catch {
      // Only `status` needs the file, and the last write will say what is wrong.
    }
  });
  const supervise = placeholders.has('chunk_manifest') ? superviseChunks : superviseRounds;
  const supervision = {
    pending,
    scratch,
    retries: tuning.retries ?? 2,
    chunkSize: tuning.chunkSize,
    keepManifest: tuning.keepManifest ?? false,
    onFailed,
  };
  const { problem, retired } = await supervise(group, supervision).finally(() => {
    stopFollowing();
    savedAt = 0;
    report(false);
  });
  cache.retired?.push(...retired);
  report(true);
  // Whichever node ends last audits the whole.
  if (Array.from({ length: share.count }, (_, index) => readProgress(job, index)?.hasEnded).every(Boolean)) {
    cache.audit = await auditOutputs(outputs, job.folder, run);
    writeDurably(join(job.folder, 'audit.json'), `${JSON.stringify(cache.audit, null, 2)}\n`);
  }
  if (problem !== undefined) throw new Error(problem);
}

async function versionOfShare({ outputs, count }: Pick<Share, 'outputs' | 'count'>): Promise<string> {
  return shortHash(JSON.stringify([(await locate(outputs.manifest.path).info())?.version, outputs, count]));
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
    return { id: String(index), source: `share ${index} of ${count}`, version, cost: 1, data };
  });
  return [shares];
}

export const fanoutKind: JobKind<FanoutTypes> = {
  ...FANOUT,
  unit: 'entries',
  versionOf: ({ data }) => versionOfShare(data),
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
  onPlanned: (_, { job }) => recoverFromKill(job.folder, job.plan.output),
  async isIntact({ data: share }, { at }, { cache }): Promise<boolean> {
    const scanAll = async (): Promise<number[]> => {
      const outputs = (cache.outputs ??= await openOutputs(share.outputs));
      return outputs.findUndone(outputs.all, {});
    };
    // One scan serves every share that had ended before it.
    if (!cache.scan || cache.scan.at < at) cache.scan = { at: Math.max(at, Date.now()), undone: scanAll() };
    return !(await cache.scan.undone).some((entry) => entry % share.count === share.index);
  },
  progressOf: ({ data: share }, job) =>
    readProgress(job, share.index) ?? { total: share.entries, done: 0, failed: 0, failures: [], perSecond: 0 },
  start: (run) => ({
    concurrency: 1,
    async run({ data: share }, { scratch }) {
      await runShare(share, scratch, run);
      return { result: { at: Date.now() } };
    },
  }),
};
