// The lines in which `status` tells what failed.
import { formatCount } from '../io/counts.js';
import { listSome } from '../io/errors.js';
import { groupBy } from '../io/lists.js';
import { gistOf } from '../job/status/causes.js';
import type { FailedTask, JobStatus } from '../job/status/types.js';

const MAX_RANGES = 20;

/** Such as `0-3, 7`. */
function describeRanks(tasks: readonly FailedTask[]): string {
  const ranges: { first: number; last: number }[] = [];
  for (const { rank } of tasks) {
    const range = ranges.at(-1);
    if (range?.last === rank - 1) range.last = rank;
    else ranges.push({ first: rank, last: rank });
  }
  const shown = ranges.slice(0, MAX_RANGES).map(({ first, last }) => (first === last ? first : `${first}-${last}`));
  const rest = ranges.slice(MAX_RANGES).reduce((sum, { first, last }) => sum + last - first + 1, 0);
  return shown.join(', ') + (rest > 0 ? ` and ${formatCount(rest)} more` : '');
}

function describeGroup(tasks: readonly FailedTask[]): string {
  const [{ rank, detail, log }] = tasks;
  const like = tasks.some((task) => task.detail !== detail) ? `, like rank ${rank}` : '';
  return `${tasks.length > 1 ? 'ranks' : 'rank'} ${describeRanks(tasks)}${like}: ${detail}${log ? ` (${log})` : ''}`;
}

/** Ranks run on from phase to phase, so their order puts the first cause first. */
function describeTasks(tasks: readonly FailedTask[]): string[] {
  return [...groupBy(tasks, ({ detail }) => gistOf(detail)).values()].map(describeGroup);
}

/** Cancelled tasks come last, since they mostly follow from the other failures. */
export function describeFailures({ failedTasks, failedItems }: JobStatus): string[] {
  return [
    ...describeTasks(failedTasks.filter(({ cause }) => cause !== 'cancelled')),
    ...failedItems.map(
      ({ cause, sources }) => `${formatCount(sources.length)} failed like this: ${cause}${listSome(sources, 5)}`,
    ),
    ...describeTasks(failedTasks.filter(({ cause }) => cause === 'cancelled')),
  ];
}
