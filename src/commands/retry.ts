import { locateProgram } from '../io/process/child.js';
import { accessOf, inCall } from '../io/call.js';
import { RefusedError } from '../io/errors.js';
import { withStreams } from '../io/locations/stream.js';
import { chooseExecutor } from '../job/run/executor.js';
import { recordsOf } from '../job/store/folder.js';
import { migrateJob } from '../job/migration/migrate.js';
import { openJob } from '../job/store/open.js';
import { readLaunch } from '../job/store/launch.js';
import { refuseOtherServices, servicesOf } from '../job/store/services.js';
import { type RetryReport, runAgain } from '../job/run/rerun.js';
import { readPhase } from '../job/store/plan.js';
import type { Item } from '../job/types.js';
import { RETRY } from '../options/commands/jobs.js';
import { checkOptions, type OptionsOf } from '../options/table.js';
import { openOwnJob } from './find-job.js';
import { loadKind } from './kinds.js';

/** What is not given stays as it was in the last run. */
export type RetryOptions = OptionsOf<typeof RETRY>;

/** Runs what is unfinished of a job. It looks at the inputs again first, and plans anew if they have changed. */
export function retry(options: RetryOptions): Promise<RetryReport> {
  return withStreams(options, retryJob);
}

async function retryJob(given: RetryOptions): Promise<RetryReport> {
  const options = checkOptions(RETRY, given);
  let job = openOwnJob(
    options,
    'retry',
    'Its pipeline is pickled Python code, which only datatrove can run. Start its own script again: that skips the finished ranks.',
  );
  if (job.plan.needsStdin)
    throw new RefusedError(
      "this job's input was stdin or a program's own stream or samples, which are gone; run it again",
    );
  const kind = await loadKind(job);
  if (!options.dryRun) {
    await migrateJob(job.folder, kind, { ...options, tuning: {}, cache: {} });
    job = openJob(job.folder)!;
  }
  const launch = readLaunch(recordsOf(job));
  const phases = (): Item[][] => job.plan.phases.map((_, phase) => readPhase(job, phase));
  refuseOtherServices(launch.services, servicesOf({ inputs: launch.inputs, output: job.plan.output }, phases));
  const slurm = options.slurm ?? (launch.onSlurm && locateProgram('sbatch') ? true : undefined);
  const executor = chooseExecutor(
    { ...options, slurm, partition: options.partition ?? (launch.onSlurm ? launch.resources.partition : undefined) },
    launch.resources,
  );
  const again = {
    ...options,
    ...accessOf(launch.tuning),
    ...accessOf(options),
    cores: options.cores ?? launch.tuning.cores,
  };
  return inCall(again, () => runAgain(job, kind, launch, executor, again));
}
