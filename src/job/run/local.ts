// Runs tasks in this process, and keeps the tally.
import pLimit from 'p-limit';
import { forEachLimited } from '../../io/concurrency.js';
import { removeTree } from '../../io/fs/files.js';
import { forgetListings } from '../../io/locations/store.js';
import { paths } from '../store/folder.js';
import { countItems, ranksOf } from '../store/plan.js';
import { sortedBySource } from './report.js';
import { asOnlooker, readMarkers, surveyTask } from './survey.js';
import { runTask, type TaskContext, TaskTakenError } from './task.js';
import type { Item, Job, JobKind, JobReport, KindTypes, Plan, Run } from '../types.js';

/** How many tasks overlap, so that no core waits while one task finishes its last items. */
const TASKS_AT_ONCE = 4;

/** Called for every item that is done, whether by this run or an earlier one. */
export type OnResult<T extends KindTypes = KindTypes> = (
  item: Item<T['data']>,
  result: T['result'],
  isEarlier: boolean,
) => void;

export type Tally = Pick<JobReport, 'items' | 'failures'>;

export class LocalRunner {
  private readonly tally: Tally = { items: { total: 0, done: 0, alreadyDone: 0, failed: 0 }, failures: [] };
  private readonly job: Job;
  private readonly context: TaskContext;
  private readonly shared = new Map<unknown, { close?(): Promise<void> }>();
  private started: ReturnType<TaskContext['runner']> | undefined;

  constructor(
    private readonly kind: JobKind,
    private readonly run: Run,
    onResult?: OnResult,
  ) {
    const { items, failures } = this.tally;
    this.job = run.job;
    this.context = {
      kind,
      run,
      runner: () => (this.started ??= this.start()),
      shared: (make) => (this.shared.get(make) ?? this.shared.set(make, make(run)).get(make)) as never,
      onDone: (item, record, isEarlier): void => {
        items.done++;
        if (isEarlier) items.alreadyDone++;
        onResult?.(item, record.result, isEarlier);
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
      for (const value of this.shared.values()) await value.close?.();
      await (await this.started?.catch(() => undefined))?.runner.close?.();
    }
    const { folder, plan } = this.job;
    if (readMarkers(folder, plan.worldSize).size === plan.worldSize) await removeTree(paths.copies(folder));
    return { ...this.tally, failures: sortedBySource(this.tally.failures) };
  }

  /** Runs the phases in order, and stops after one in which something failed. */
  async runAll(): Promise<void> {
    this.tally.items.total = this.job.plan.itemCount;
    for (const phase of this.job.plan.phases) {
      await forEachLimited(ranksOf(phase), TASKS_AT_ONCE, (rank) => runTask(this.context, rank));
      if (this.tally.items.failed > 0) return;
    }
  }

  async runRank(rank: number): Promise<void> {
    const size = countItems(this.job, rank);
    this.tally.items.total += size;
    await runTask(this.context, rank).catch((error: unknown) => {
      this.tally.items.total -= size;
      throw error;
    });
  }

  /**
   * One share of the first phase. The other shares may not run at the same time, so none can wait for them: whoever
   * finds a phase complete goes on with the tasks of the next that nobody else has taken.
   */
  async runShare(index: number): Promise<void> {
    const { folder, plan } = this.job;
    if (index < plan.phases[0].tasks) await this.runRank(index);
    for (const phase of plan.phases.slice(1)) {
      const markers = readMarkers(folder, phase.firstRank);
      if (markers.size < phase.firstRank) return;
      forgetListings();
      // A marker may be from before a result was lost. That share then has yet to run, and goes on from here.
      if (!(await this.isDone(phase)) && !(await this.isDone(plan.phases[0]))) return;
      for (let turn = 0; turn < phase.tasks; turn++) {
        await this.runRank(phase.firstRank + ((index + turn) % phase.tasks)).catch((error: unknown) => {
          if (!(error instanceof TaskTakenError)) throw error;
        });
      }
    }
  }

  private async isDone(phase: Plan['phases'][number]): Promise<boolean> {
    for (const rank of ranksOf(phase)) {
      const { items, done } = await surveyTask(this.kind, asOnlooker(this.run), rank);
      if (done.size < items.length) return false;
    }
    return true;
  }

  private async start(): ReturnType<TaskContext['runner']> {
    const runner = await this.kind.start(this.run);
    this.report();
    return { runner, limit: pLimit(runner.concurrency) };
  }

  /** Reports the count of items, unless there is only one, which may report progress of its own. */
  private report(): void {
    const { done, failed, total } = this.tally.items;
    if (total > 1) this.run.onProgress?.({ unit: this.kind.unit, done, failed, total });
  }
}
