// Runs tasks in this process, and keeps the tally.
import { forEachLimited, Slots } from '../io/concurrency.js';
import type { Control } from '../io/control.js';
import { removeTree } from '../io/files.js';
import { paths } from './folder.js';
import { ranksOf, shareSize } from './plan.js';
import { readMarkers } from './survey.js';
import { runTask, type TaskContext, TaskTakenError } from './task.js';
import type { Item, Job, JobKind, JobReport, Tuning } from './types.js';

/** The next task starts while the last items of one are running, so that no core waits. */
const TASKS_AT_ONCE = 4;

export interface LocalRun<Data, Result> extends Control {
  tuning: Tuning;
  /** Hears of every item that is done, whether by this run or an earlier one. */
  onResult?(item: Item<Data>, result: Result, isEarlier: boolean): void;
}

export type Tally = Pick<JobReport, 'items' | 'failures'>;

export class LocalRunner {
  private readonly tally: Tally = { items: { total: 0, done: 0, alreadyDone: 0, failed: 0 }, failures: [] };
  private readonly context: TaskContext;
  private started: ReturnType<TaskContext['runner']> | undefined;

  constructor(
    private readonly job: Job,
    private readonly kind: JobKind,
    private readonly run: LocalRun<unknown, unknown>,
  ) {
    const { items, failures } = this.tally;
    this.context = {
      job,
      kind,
      runner: () => (this.started ??= this.start()),
      fsync: run.tuning.fsync ?? false,
      signal: run.signal,
      onDone: (item, record, isEarlier): void => {
        items.done++;
        if (isEarlier) items.alreadyDone++;
        run.onResult?.(item, record.result, isEarlier);
        if (!isEarlier) this.report();
      },
      onFailed: ({ source }, cause): void => {
        items.failed = failures.push({ source, cause });
        if (items.total > 1) run.onNotice?.(`failed: ${source}: ${cause}`);
        this.report();
      },
    };
  }

  /** Calls one of the `run` methods, and then stops whatever it started. */
  async use(work: (runner: this) => Promise<void>): Promise<Tally> {
    try {
      await work(this);
    } finally {
      await (await this.started?.catch(() => undefined))?.runner.close?.();
    }
    const { folder, plan } = this.job;
    if (readMarkers(folder, plan.worldSize).size === plan.worldSize) await removeTree(paths.staged(folder));
    return this.tally;
  }

  /** A stage in which something failed is the last. */
  async runAll(): Promise<void> {
    this.tally.items.total = this.job.plan.itemCount;
    for (const stage of this.job.plan.stages) {
      await forEachLimited(ranksOf(stage), TASKS_AT_ONCE, (rank) => runTask(this.context, rank));
      if (this.tally.items.failed > 0) return;
    }
  }

  async runRank(rank: number): Promise<void> {
    const size = shareSize(this.job, rank);
    this.tally.items.total += size;
    await runTask(this.context, rank).catch((error: unknown) => {
      this.tally.items.total -= size;
      throw error;
    });
  }

  /**
   * One share of the first stage. The other shares may not run at the same time, so none can wait for them: whoever
   * finds a stage complete goes on with the tasks of the next that nobody else has taken.
   */
  async runShare(index: number): Promise<void> {
    const { folder, plan } = this.job;
    if (index < plan.stages[0].tasks) await this.runRank(index);
    for (const stage of plan.stages.slice(1)) {
      const markers = readMarkers(folder, stage.firstRank);
      if (markers.size < stage.firstRank) return;
      for (let turn = 0; turn < stage.tasks; turn++) {
        await this.runRank(stage.firstRank + ((index + turn) % stage.tasks)).catch((error: unknown) => {
          if (!(error instanceof TaskTakenError)) throw error;
        });
      }
    }
  }

  private async start(): ReturnType<TaskContext['runner']> {
    const runner = await this.kind.start(this.job, this.run.tuning, this.run);
    this.report();
    return { runner, slots: new Slots(runner.concurrency) };
  }

  /** A single item has nothing to count, and may report progress of its own. */
  private report(): void {
    const { done, failed, total } = this.tally.items;
    if (total > 1) this.run.onProgress?.({ unit: this.kind.unit, done, failed, total });
  }
}
