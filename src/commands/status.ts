import { setTimeout as sleep } from 'node:timers/promises';
import { accessOf, inCall } from '../io/call.js';
import { attempt } from '../io/errors.js';
import { readLaunch } from '../job/store/launch.js';
import type { JobLocator } from '../job/store/locate.js';
import { isOutdated } from '../job/revisions.js';
import { openJob } from '../job/store/open.js';
import { pollSeconds } from '../job/slurm/client.js';
import { readDatatroveStatus, readExecutor } from '../job/status/datatrove.js';
import { StatusReader } from '../job/status/ours.js';
import { readTimeline } from '../job/status/timeline.js';
import type { JobStatus } from '../job/status/types.js';
import { readMarkers } from '../job/run/survey.js';
import { STATUS } from '../options/commands/jobs.js';
import { checkOptions, type OptionsOf } from '../options/table.js';
import { findJobFolder } from './find-job.js';
import { loadKind } from './kinds.js';

export type StatusOptions = Omit<OptionsOf<typeof STATUS>, 'watch'> & { watch?: (status: JobStatus) => void };

/** How far a job has come, and why its failed tasks and items failed. It reads datatrove's folders too. */
export async function status(options: StatusOptions): Promise<JobStatus> {
  checkOptions(STATUS, options);
  const folder = findJobFolder(options);
  const earlier = attempt(() => accessOf(readLaunch(folder).tuning));
  return inCall({ ...options, ...earlier, ...accessOf(options) }, () => readStatus(folder, options));
}

async function readStatus(folder: string, options: StatusOptions): Promise<JobStatus> {
  const job = openJob(folder);
  let reader = job && new StatusReader(job, await loadKind(job));
  for (;;) {
    const current = await (reader ? reader.read() : readDatatroveStatus(folder));
    const { running, queued, unknown } = current.tasks;
    if (!options.watch || running + queued + unknown === 0)
      return options.timeline ? { ...current, timeline: readTimeline(current, job) } : current;
    options.watch(current);
    await sleep(pollSeconds() * 1000, undefined, { signal: options.signal });
    if (job?.records) reader = new StatusReader(openJob(folder)!, await loadKind(job)); // a copy does not follow the job
  }
}

/** The ranks that have no completion marker, highest first. It reads nothing else, and does not ask Slurm. */
export function missingRanks(locator: JobLocator): number[] {
  const folder = findJobFolder(checkOptions(STATUS, locator));
  const job = openJob(folder);
  const size = job?.plan.worldSize ?? readExecutor(folder).world_size;
  const markers = job && isOutdated(job) ? new Set() : readMarkers(folder, size);
  return Array.from({ length: size }, (_, i) => size - 1 - i).filter((rank) => !markers.has(rank));
}
