// Runs one task: the function that local and cluster runs share.
import * as fs from 'node:fs';
import { hostname } from 'node:os';
import { dirname, join } from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import type { LimitFunction } from 'p-limit';
import { forEachLimited } from '../../io/concurrency.js';
import { countOf } from '../../io/counts.js';
import { describeError, RefusedError } from '../../io/errors.js';
import { faultOf, gaveUp, inputChanged } from '../../io/faults.js';
import { removeIfEmpty, removeTree, writeDurably } from '../../io/fs/files.js';
import { explainFull } from '../../io/fs/temp-folder.js';
import { ClaimLostError, describeOwner, type HeldClaim, takeClaim } from '../store/claim.js';
import { isOutdated, OUTDATED_CAUSE } from '../revisions.js';
import { paths, placeOfOutput, rankName } from '../store/folder.js';
import { type DoneRecord, type Histories, JournalWriter, readJournal } from '../store/journal.js';
import { UNDONE, type TaskAttempt, writeAttempt } from '../store/attempts.js';
import { SIGNAL_LAG_MS, StoppedBySignal } from '../../io/control.js';
import type { TaskEnd } from '../status/causes.js';
import { readItems } from '../store/plan.js';
import { isCurrent } from './prepare.js';
import { secondsSince } from './report.js';
import { publish, type Publisher } from './results.js';
import { clearScratch, makeScratch, scratchFolder } from '../store/scratch.js';
import { findDone, recordedFiles, slotOf, versionNow } from './survey.js';
import type { Item, Job, JobKind, Run, Runner, Workspace } from '../types.js';

/** How many finished results may wait for their group's flush while the next items run. */
const AWAITING_FLUSH = 256;

export interface TaskContext {
  kind: JobKind;
  run: Run;
  /** Starts the runner at the first call, so that a task with nothing to do starts nothing. */
  runner(): Promise<{ runner: Runner; limit: LimitFunction }>;
  shared: Workspace['shared'];
  onDone(item: Item, record: DoneRecord, isEarlier: boolean): void;
  onFailed(item: Item, cause: string): void;
}

/** Another process is running the task. */
export class TaskTakenError extends RefusedError {}

function slurmId(): string | undefined {
  const { SLURM_JOB_ID, SLURM_ARRAY_JOB_ID, SLURM_ARRAY_TASK_ID } = process.env;
  return SLURM_ARRAY_JOB_ID ? `${SLURM_ARRAY_JOB_ID}_${SLURM_ARRAY_TASK_ID}` : SLURM_JOB_ID;
}

const whereWeAre = (): string =>
  slurmId() ? `${process.env.SLURMD_NODENAME ?? hostname()} (Slurm job ${slurmId()})` : hostname();

/** `now` is undefined for an input that has no version, or is gone. */
export function assertUnchanged({ version }: { version: string }, now: string | undefined): void {
  if (now !== undefined && now !== version)
    throw inputChanged('an input has changed since the job was planned; the same command plans it anew');
}

class Task {
  private readonly job: Job;
  private readonly scratch: string;
  private done = 0;
  private failed = 0;
  private lastFailure: TaskEnd | undefined;
  private readonly attempt: TaskAttempt = { startedAt: Date.now(), slurmId: slurmId() };

  constructor(
    private readonly context: TaskContext,
    private readonly rank: number,
    private readonly claim: HeldClaim,
  ) {
    this.job = context.run.job;
    this.scratch = scratchFolder(context.run, context.kind, rank, claim);
  }

  async run(): Promise<void> {
    const { job, claim } = this;
    const { kind, run } = this.context;
    const items = readItems(job, this.rank);
    const journalPath = paths.journal(paths.generation(job), this.rank);
    await clearScratch(run, kind, claim, this.rank);
    const histories = readJournal(journalPath);
    const earlier = await findDone(kind, run, items, histories);
    for (const [item, record] of earlier) this.context.onDone(item, record, true);
    const pending = items.filter((item) => !earlier.has(item));
    const marker = paths.completion(job.folder, this.rank);
    const started = performance.now();
    try {
      if (pending.length === 0 && fs.existsSync(marker)) return;
      claim.assertClaim();
      fs.rmSync(marker, { force: true });
      this.log(
        `task ${this.rank} starts on ${whereWeAre()} with ${pending.length} of ${countOf(items.length, kind.unit)} to do`,
        {},
      );
      if (pending.length > 0) await this.runItems(pending, histories, journalPath);
    } catch (error) {
      const detail = describeError(error);
      const cause =
        error instanceof StoppedBySignal || run.signal?.reason instanceof StoppedBySignal ? 'cancelled' : 'error';
      this.log(`task ${this.rank} stopped: ${detail}`, { end: { cause, detail } });
      throw error;
    } finally {
      await removeTree(this.scratch);
      removeIfEmpty(dirname(this.scratch));
    }
    const seconds = (performance.now() - started) / 1000;
    const stats = { [kind.unit]: items.length, done: earlier.size + this.done, failed: this.failed, seconds };
    claim.assertClaim();
    for (const name of ['stats', 'completions']) fs.mkdirSync(join(job.folder, name), { recursive: true });
    fs.writeFileSync(
      paths.stats(job.folder, this.rank),
      JSON.stringify([{ name: job.plan.command, time_stats: 0, stats }]),
    );
    this.log(`task ${this.rank} ends with ${stats.done} done and ${this.failed} failed`, {
      end: this.lastFailure ?? UNDONE,
    });
    if (this.failed === 0) writeDurably(marker, '');
  }

  private async runItems(items: Item[], histories: Histories, journalPath: string): Promise<void> {
    const { kind, run, shared } = this.context;
    const { signal, onNotice, tuning } = run;
    const { runner, limit } = await this.context.runner();
    const { fsync = true } = tuning;
    const isIdle = (): boolean => limit.activeCount + limit.pendingCount === 0;
    const publisher: Publisher = { signal, onNotice, fsync, isIdle, assertClaim: this.claim.assertClaim };
    makeScratch(this.scratch);
    const journal = new JournalWriter(journalPath);
    let fatal: Error | undefined;
    const runItem = async (item: Item, scratch: string): Promise<DoneRecord> => {
      const { id, source, version } = item;
      const earlier = histories.get(id)?.owner;
      const isStale = (earlier?.version ?? version) !== version;
      const { result, built, seconds } = await limit(async () => {
        signal?.throwIfAborted();
        if (fatal) throw fatal;
        const started = performance.now();
        await this.assertUnchanged(item);
        const outcome = await runner.run(item, { ...publisher, scratch, isStale, earlier, shared });
        return { seconds: secondsSince(started), ...outcome };
      });
      await this.assertUnchanged(item);
      const record: DoneRecord = {
        id,
        state: 'done',
        source,
        version,
        at: Date.now(),
        seconds,
        runId: tuning.runId,
        result,
      };
      const reserve = (): string[] => {
        const older = recordedFiles(kind, this.job, earlier);
        const files = older && [...new Set([...older, ...kind.filesOf!(result, this.job)])];
        journal.append({ id, state: 'replace', source, version, at: Date.now(), files });
        return [journalPath];
      };
      const recorder = { reserve, record: (): void => journal.append(record) };
      if (built !== undefined && kind.resultPath?.(item, this.job) !== undefined)
        await publish(slotOf(kind, this.job, item, histories), built, recorder, publisher);
      else {
        this.claim.assertClaim();
        journal.append(record);
      }
      return record;
    };
    const awaitsDisk = fsync && kind.resultPath && placeOfOutput(this.job.plan.output)?.canRename;
    try {
      await forEachLimited(items, runner.concurrency + (awaitsDisk ? AWAITING_FLUSH : 1), async (item, index) => {
        const scratch = join(this.scratch, String(index));
        try {
          this.context.onDone(item, await runItem(item, scratch), false);
          this.done++;
        } catch (error) {
          if (error instanceof RefusedError || error instanceof ClaimLostError) fatal ??= error;
          const { child } = faultOf(error);
          if (child && !gaveUp(child)) await sleep(SIGNAL_LAG_MS);
          signal?.throwIfAborted();
          this.claim.assertClaim();
          await removeTree(scratch);
          if (fatal) throw fatal;
          const isInTemp = !placeOfOutput(this.job.plan.output)?.canRename;
          this.fail(
            item,
            describeError(isInTemp ? explainFull(error, dirname(dirname(this.scratch))) : error),
            journal,
          );
        }
      });
    } finally {
      journal.close();
    }
  }

  /** Fails an item whose input has changed: the plan holds sizes and offsets, and may have waited for days. */
  private async assertUnchanged(item: Item): Promise<void> {
    const version = await versionNow(this.context.kind, { ...this.context.run, onUnchecked: undefined }, item);
    assertUnchanged(item, version);
  }

  private fail(item: Item, cause: string, journal: JournalWriter): void {
    const { id, source, version } = item;
    this.failed++;
    this.context.onFailed(item, cause);
    this.lastFailure = { cause: 'error', detail: `${source}: ${cause}`.split('\n')[0] };
    this.log(`failed: ${source}: ${cause}`);
    journal.append({ id, state: 'failed', source, version, at: Date.now(), cause });
  }

  /** With `event`, the line is of the task's start or end, which `status` needs as data. */
  private log(line: string, event?: Pick<TaskAttempt, 'end'>): void {
    const path = paths.log(this.job.folder, this.rank);
    try {
      fs.mkdirSync(dirname(path), { recursive: true });
      fs.appendFileSync(path, `${new Date().toISOString()} ${line}\n`);
      const generation = paths.generation(this.job);
      if (event && fs.existsSync(generation))
        writeAttempt(paths.attempt(generation, this.rank), { ...this.attempt, ...event });
    } catch {
      // The log is a courtesy. If the disk is full, the journal and the results say so.
    }
  }
}

/** Does the task's unfinished items, and writes its marker only if all are then done. */
export async function runTask(context: TaskContext, rank: number): Promise<void> {
  const { job, signal } = context.run;
  signal?.throwIfAborted();
  if (isOutdated(job)) throw new RefusedError(`${OUTDATED_CAUSE}; "shardmill retry" makes them again`);
  const claim = await takeClaim(job.folder, rankName(rank));
  if ('rival' in claim) {
    throw new TaskTakenError(`task ${rank} of the job in ${job.folder} is being run by ${describeOwner(claim.rival)}`);
  }
  try {
    if (!(await isCurrent(job))) throw new RefusedError(`another run has changed the plan in ${job.folder}`);
    await new Task(context, rank, claim).run();
  } finally {
    claim.release();
  }
}
