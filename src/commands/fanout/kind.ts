// The job kind of `fanout`. An item is one node's share of the manifest. The outputs themselves say what is done, so
// the records serve only `status`.
import { mkdirSync } from 'node:fs';
import { dirname, join } from 'node:path';
import { auditOutputs, type Audit } from '../../fanout/audit.js';
import { Crew, recoverFromKill } from '../../fanout/crew.js';
import { type DeviceOptions, findSlots } from '../../fanout/devices.js';
import type { Outputs } from '../../fanout/outputs.js';
import { superviseChunks, superviseRounds } from '../../fanout/supervisor.js';
import { completeCommand, type Program } from '../../fanout/worker.js';
import type { Control } from '../../io/control.js';
import { RefusedError } from '../../io/errors.js';
import { readJson, writeDurably } from '../../io/files.js';
import { paths, rankName } from '../../job/folder.js';
import type { Failure, InnerProgress, Job, JobKind } from '../../job/types.js';
import { openOutputs, type OutputsSpec } from '../audit.js';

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

/** What a run in this process can be told. */
export interface Observer {
  outputs?: Outputs;
  audit?: Audit;
  retired: string[];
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
async function findPending(crew: Crew, entries: readonly number[], share: Share): Promise<number[]> {
  const { outputs, control } = crew;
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
    crew.setAside(entry);
  }
  return pending;
}

async function runShare(
  job: Job,
  share: Share,
  scratch: string,
  tuning: FanoutTuning,
  control: Control,
  observer: Observer,
): Promise<void> {
  const outputs = (observer.outputs ??= await openOutputs(share.outputs, control.signal));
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
  const crew = new Crew(outputs, settings, control);
  for (const folder of [outputs.folder, dirname(progressFile(job, share.index))])
    mkdirSync(folder, { recursive: true });
  recoverFromKill(job.folder, outputs.folder, name);
  const pending = await findPending(crew, entriesOf(outputs, share), share);
  crew.expect(pending);

  const failures: Failure[] = [];
  const [total, startedAt] = [Math.ceil((outputs.manifest.ids.length - share.index) / share.count), Date.now()];
  let [failed, savedAt] = [0, 0];
  const report = (hasEnded: boolean): void => {
    const done = total - pending.length + crew.made;
    control.onProgress?.({ unit: 'entries', done, failed, total, detail: crew.detail });
    if (!hasEnded && Date.now() - savedAt < SAVE_MS) return;
    savedAt = Date.now();
    writeDurably(
      progressFile(job, share.index),
      JSON.stringify({
        total,
        done,
        failed,
        failures,
        perSecond: (1000 * crew.made) / (savedAt - startedAt + 1),
        hasEnded,
      }),
    );
  };
  const onFailed = (entry: number, cause: string): void => {
    if (failed++ < MAX_LISTED_FAILURES) failures.push({ source: outputs.manifest.ids.at(entry), cause });
  };
  report(false);
  const stopFollowing = crew.follow(() => {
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
  const { problem, retired } = await supervise(crew, supervision).finally(() => {
    stopFollowing();
    savedAt = 0;
    report(false);
  });
  observer.retired.push(...retired);
  report(true);
  // Whichever node ends last audits the whole.
  if (Array.from({ length: share.count }, (_, index) => readProgress(job, index)?.hasEnded).every(Boolean)) {
    observer.audit = await auditOutputs(outputs, job.folder, control);
    writeDurably(join(job.folder, 'audit.json'), `${JSON.stringify(observer.audit, null, 2)}\n`);
  }
  if (problem !== undefined) throw new Error(problem);
}

export function fanoutKind(observer: Observer = { retired: [] }): JobKind<unknown, Share, { at: number }> {
  let scan: { at: number; undone: Promise<number[]> } | undefined;
  const scanAll = async (share: Share): Promise<number[]> => {
    const outputs = (observer.outputs ??= await openOutputs(share.outputs));
    return outputs.findUndone(outputs.all, {});
  };
  return {
    unit: 'entries',
    async isIntact(_, { data: share }, { at }): Promise<boolean> {
      // One scan serves every share that had ended before it.
      if (!scan || scan.at < at) scan = { at: Math.max(at, Date.now()), undone: scanAll(share!) };
      return !(await scan.undone).some((entry) => entry % share!.count === share!.index);
    },
    progressOf: (job, { data: share }) =>
      readProgress(job, share!.index) ?? { total: share!.entries, done: 0, failed: 0, failures: [], perSecond: 0 },
    start: (job, tuning, control) => ({
      concurrency: 1,
      async run({ data: share }, scratch) {
        await runShare(job, share!, scratch, tuning, control, observer);
        return { result: { at: Date.now() } };
      },
    }),
  };
}
