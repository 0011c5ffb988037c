// Finds the job that `status`, `retry` and `cancel` are about.
import { RefusedError } from '../io/errors.js';
import { type JobLocator, locateJob } from '../job/store/locate.js';
import { openJob } from '../job/store/open.js';
import { readExecutor } from '../job/status/datatrove.js';
import type { Job } from '../job/types.js';

/** As in LeRobot's script for missing workers. */
const DEFAULT_JOB_NAME = 'port_droid';

export const findJobFolder = (locator: JobLocator): string => locateJob(locator, DEFAULT_JOB_NAME);

/** `verb` is what cannot be done to a datatrove job, and `instead` what to do. */
export function openOwnJob(locator: JobLocator, verb: string, instead: string): Job {
  const folder = findJobFolder(locator);
  const job = openJob(folder);
  if (job) return job;
  readExecutor(folder);
  throw new RefusedError(`cannot ${verb} ${folder}: it is a datatrove job. ${instead}`);
}
