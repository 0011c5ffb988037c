// Runs one task: the function that local and cluster runs share.
import * as fs from 'node:fs';
import { hostname } from 'node:os';
import { dirname, join } from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import { forEachLimited, type Slots } from '../io/concurrency.js';
import { describeError, errorCode, ifExists, RefusedError } from '../io/errors.js';
import { flushToDisk, removeIfEmpty, removeTree, rename, writeDurably } from '../io/files.js';
import { describeOwner, takeClaim } from './claim.js';
import { paths, rankName, scratchPrefix, scratchRoot } from './folder.js';
import { type DoneRecord, type Histories, JournalWriter, readJournal } from './journal.js';
import { readShare } from './plan.js';
import { isCurrent } from './prepare.js';
import { secondsSince } from './report.js';
import { findConflict, findDone } from './survey.js';
import type { Item, Job, JobKind, Runner } from './types.js';

/** A signal to a whole job reaches our children too, and they can die before it reaches us. */
const SIGNAL_LAG_MS = 200;

export interface TaskContext {
  job: Job;
  kind: JobKind;
  /** Starts the runner at the first call, so that a task with nothing to do starts nothing. */
  runner(): Promise<{ runner: Runner<unknown, unknown>; slots: Slots }>;
  fsync: boolean;
  signal: AbortSignal | undefined;
  onDone(item: Item, record: DoneRecord, isEarlier: boolean): void;
  onFailed(item: Item, cause: string): void;
}

/** Another process is running the task. */
export class TaskTakenError extends RefusedError {}

function whereWeAre(): string {
  const { SLURMD_NODENAME = hostname(), SLURM_JOB_ID, SLURM_ARRAY_JOB_ID, SLURM_ARRAY_TASK_ID } = process.env;
  const id = SLURM_ARRAY_JOB_ID ? `${SLURM_ARRAY_JOB_ID}_${SLURM_ARRAY_TASK_ID}` : SLURM_JOB_ID;
  return id ? `${SLURMD_NODENAME} (Slurm job ${id})` : hostname();
}

/** Other tasks remove the shared parent when they find it empty. */
function makeScratch(path: string): void {
  for (let attempt = 0; ; attempt++) {
    try {
      fs.mkdirSync(path, { recursive: true });
      return;
    } catch (error) {
      if (errorCode(error) !== 'ENOENT' || attempt === 5) throw error;
    }
  }
}

class Task {
  private readonly scratch: string;
  private done = 0;
  private failed = 0;

  constructor(
    private readonly context: TaskContext,
    private readonly rank: number,
  ) {
    this.scratch = join(scratchRoot(context.job), scratchPrefix(context.job) + rankName(rank));
  }

  async run(): Promise<void> {
    const { job, kind } = this.context;
    const items = readShare(job, this.rank);
    const journalPath = paths.journal(paths.generation(job), this.rank);
    const histories = readJournal(journalPath);
    const earlier = await findDone(job, kind, items, histories);
    for (const [item, record] of earlier) this.context.onDone(item, record, true);
    const pending = items.filter((item) => !earlier.has(item));
    const marker = paths.completion(job.folder, this.rank);
    const started = performance.now();
    try {
      await removeTree(this.scratch);
      if (pending.length === 0 && fs.existsSync(marker)) return;
      fs.rmSync(marker, { force: true });
      this.log(
        `task ${this.rank} starts on ${whereWeAre()} with ${pending.length} of ${items.length} ${kind.unit} to do`,
      );
      if (pending.length > 0) await this.runItems(pending, histories, journalPath);
    } catch (error) {
      this.log(`task ${this.rank} stopped: ${describeError(error)}`);
      throw error;
    } finally {
      await removeTree(this.scratch);
      removeIfEmpty(dirname(this.scratch));
    }
    const seconds = (performance.now() - started) / 1000;
    const stats = { [kind.unit]: items.length, done: earlier.size + this.done, failed: this.failed, seconds };
    for (const name of ['stats', 'completions']) fs.mkdirSync(join(job.folder, name), { recursive: true });
    fs.writeFileSync(
      paths.stats(job.folder, this.rank),
      JSON.stringify([{ name: job.plan.kind, time_stats: 0, stats }]),
    );
    this.log(`task ${this.rank} ends with ${stats.done} done and ${this.failed} failed`);
    if (this.failed === 0) writeDurably(marker, '');
  }

  private async runItems(items: Item[], histories: Histories, journalPath: string): Promise<void> {
    const { signal, fsync } = this.context;
    const { runner, slots } = await this.context.runner();
    makeScratch(this.scratch);
    const journal = new JournalWriter(journalPath, fsync);
    try {
      await forEachLimited(items, runner.concurrency + 1, async (item, index) => {
        const scratch = join(this.scratch, String(index));
        try {
          const { outcome, seconds } = await slots.use(async () => {
            signal?.throwIfAborted();
            const started = performance.now();
            return {
              outcome: await runner.run(
                item,
                scratch,
                (histories.get(item.id)?.owner?.stamp ?? item.stamp) !== item.stamp,
              ),
              seconds: secondsSince(started),
            };
          });
          const { id, source, stamp } = item;
          const record: DoneRecord = {
            id,
            state: 'done',
            source,
            stamp,
            at: Date.now(),
            seconds,
            result: outcome.result,
          };
          await this.commit(item, outcome.built, histories, () => journal.append(record));
          this.done++;
          this.context.onDone(item, record, false);
        } catch (error) {
          if (/killed|status (143|255)/.test(describeError(error))) await sleep(SIGNAL_LAG_MS);
          signal?.throwIfAborted();
          await removeTree(scratch);
          if (error instanceof RefusedError) throw error;
          this.fail(item, describeError(error), journal);
        }
      });
    } finally {
      journal.close();
    }
  }

  /** A kill between any two steps leaves the item either done, or unfinished with nothing under its final name. */
  private async commit(item: Item, built: string | undefined, histories: Histories, record: () => void): Promise<void> {
    const { job, kind, fsync } = this.context;
    const target = kind.resultPath?.(job, item);
    if (built === undefined || target === undefined) return record();
    const aside = `${built}.old`;
    const hasOlder = ifExists(() => fs.lstatSync(target, { throwIfNoEntry: false })) !== undefined;
    const conflict = hasOlder && findConflict(item, histories);
    if (conflict) throw new Error(`${target} appeared during the run, and ${conflict}`);
    fs.mkdirSync(dirname(target), { recursive: true });
    if (fsync) flushToDisk(built);
    if (hasOlder) rename(target, aside);
    record();
    rename(built, target);
    if (fsync) flushToDisk(dirname(target));
    if (hasOlder) await removeTree(aside);
  }

  private fail(item: Item, cause: string, journal: JournalWriter): void {
    const { id, source, stamp } = item;
    this.failed++;
    this.context.onFailed(item, cause);
    this.log(`failed: ${source}: ${cause}`);
    journal.append({ id, state: 'failed', source, stamp, at: Date.now(), cause });
  }

  private log(line: string): void {
    const path = paths.log(this.context.job.folder, this.rank);
    try {
      fs.mkdirSync(dirname(path), { recursive: true });
      fs.appendFileSync(path, `${new Date().toISOString()} ${line}\n`);
    } catch {
      // The log is a courtesy. If the disk is full, the journal and the results say so.
    }
  }
}

/** Does the task's unfinished items, and writes its marker only if all are then done. */
export async function runTask(context: TaskContext, rank: number): Promise<void> {
  const { job } = context;
  context.signal?.throwIfAborted();
  const claim = await takeClaim(job.folder, rankName(rank));
  if ('rival' in claim) {
    throw new TaskTakenError(`task ${rank} of the job in ${job.folder} is being run by ${describeOwner(claim.rival)}`);
  }
  try {
    if (!(await isCurrent(job))) throw new RefusedError(`another run has changed the plan in ${job.folder}`);
    await new Task(context, rank).run();
  } finally {
    claim.release();
  }
}
