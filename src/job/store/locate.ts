// Finds the job folder that a user means.
import { existsSync } from 'node:fs';
import { join, resolve } from 'node:path';
import { listSome, RefusedError } from '../../io/errors.js';
import { listFolder } from '../../io/fs/files.js';
import { locate } from '../../io/locations/index.js';
import type { JOB_LOCATOR } from '../../options/commands/jobs.js';
import type { Given } from '../../options/table.js';
import { commandIdentity, flattenSplits, hiddenName, paths, outputHash, stateFolder } from './folder.js';

export type JobLocator = Given<typeof JOB_LOCATOR>;

const isJobFolder = (folder: string): boolean =>
  [paths.executor, paths.plans, paths.completions].some((path) => existsSync(path(folder)));

/** `defaultName` is looked for in `logsDir` if no job is named. */
export function locateJob({ job: named, logsDir, jobName }: JobLocator, defaultName = ''): string {
  if (named !== undefined) {
    const job = existsSync(named) ? named : flattenSplits(named);
    const output = locate(job).isBucket ? job.replace(/\/$/, '') : (locate(job).path ?? commandIdentity(job));
    const logs = resolve(logsDir ?? stateFolder());
    const logged = listFolder(logs).filter((name) => name === jobName || name.endsWith(`-${outputHash(output)}`));
    const beside = [output, `${output}.job`].flatMap((path) => [path, hiddenName(path)]);
    const found = [...beside, ...logged.map((name) => join(logs, name))].find(isJobFolder);
    if (found) return found;
    // A folder of shards holds the hidden folders of the jobs that wrote them.
    const inside = listFolder(output).filter((name) => /^\..*\.job$/s.test(name) && isJobFolder(join(output, name)));
    if (inside.length === 1) return join(output, inside[0]);
    if (inside.length > 1) throw new RefusedError(`${output} holds several jobs; name one:${listSome(inside)}`);
    throw new RefusedError(
      `${output} is not a job folder (it has no executor.json), and there is none beside it; give the output as it was after -o, or name the one in --logs-dir`,
    );
  }
  if (logsDir === undefined)
    throw new RefusedError('name a job folder or an output, or give --logs-dir and --job-name');
  const folder = resolve(logsDir, jobName ?? defaultName);
  if (isJobFolder(folder)) return folder;
  const others = listFolder(logsDir).filter((name) => isJobFolder(join(logsDir, name)));
  throw new RefusedError(
    `${paths.executor(folder)} is missing${others.length > 0 ? `; --job-name can be:${listSome(others)}` : ', so there is no job'}`,
  );
}
