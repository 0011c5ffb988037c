// Runs tasks in this process, and keeps the tally.
import { forEachLimited, Slots } from '../io/concurrency.js';
import type { Control } from '../io/control.js';
import { listFolder, removeTree } from '../io/files.js';
import { paths } from './folder.js';
import { runTask, type TaskContext } from './task.js';
import type { Item, Job, JobKind, JobReport, Tuning } from './types.js';

/** The next task starts while the last items of one are running, so that no core waits. */
const TASKS_AT_ONCE = 4;

export interface LocalRun<Data, Result> extends Control {
  tuning: Tuning;
  /** Hears of every item that is done, whether by this run or an earlier one. */
  onResult?: (item: Item<Data>, result: Result, isEarlier: boolean) => void;
}

export type Tally = Pick<JobReport, 'items' | 'failures'>;

const countMarkers = (job: Job): number =>
  listFolder(paths.completions(job.folder)).filter((name) => /^\d+$/.test(name)).length;

/** Runs these ranks, stage by stage. A stage in which something failed is the last. */
export async function runLocally<Data, Result>(
  job: Job,
  kind: JobKind<unknown, Data, Result>,
  ranks: readonly number[],
  total: number,
  run: LocalRun<Data, Result>,
): Promise<Tally> {
  const items = { total, done: 0, alreadyDone: 0, failed: 0 };
  const failures: Tally['failures'] = [];
  const report = (): void => {
    // A job of one item has nothing to count, and may report progress of its own.
    if (total > 1) run.onProgress?.({ unit: kind.unit, done: items.done, failed: items.failed, total });
  };
  let started: ReturnType<TaskContext['runner']> | undefined;
  const context: TaskContext = {
    job,
    kind,
    runner: () =>
      (started ??= Promise.resolve(kind.start(job, run.tuning, run)).then((runner) => {
        report();
        return { runner, slots: new Slots(runner.concurrency) };
      })),
    fsync: run.tuning.fsync ?? false,
    signal: run.signal,
    onDone(item, record, isEarlier): void {
      items.done++;
      if (isEarlier) items.alreadyDone++;
      run.onResult?.(item as Item<Data>, record.result as Result, isEarlier);
      if (!isEarlier) report();
    },
    onFailed({ source }, cause): void {
      items.failed++;
      failures.push({ source, cause });
      if (total > 1) run.onNotice?.(`failed: ${source}: ${cause}`);
      report();
    },
  };
  try {
    for (const { firstRank, tasks } of job.plan.stages) {
      const inStage = ranks.filter((rank) => rank >= firstRank && rank < firstRank + tasks);
      await forEachLimited(inStage, TASKS_AT_ONCE, async (rank) => {
        run.signal?.throwIfAborted();
        await runTask(context, rank);
      });
      if (items.failed > 0) break;
    }
  } finally {
    await (await started?.catch(() => undefined))?.runner.close?.();
  }
  if (countMarkers(job) === job.plan.worldSize) await removeTree(paths.staged(job.folder));
  return { items, failures };
}
