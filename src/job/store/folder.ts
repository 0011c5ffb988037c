// Where a job keeps its records. The top level follows datatrove's layout.
import { createHash } from 'node:crypto';
import { existsSync } from 'node:fs';
import { homedir } from 'node:os';
import { basename, dirname, join, resolve } from 'node:path';
import { refuseValue } from '../../options/checks.js';
import { RefusedError } from '../../io/errors.js';
import { canWrite } from '../../io/fs/files.js';
import { locate } from '../../io/locations/index.js';
import type { Place } from '../../io/locations/location.js';
import { isInside } from '../../io/names.js';
import { looksLikeUrl, shownName } from '../../io/redact.js';
import type { Job, JobKind, JobOptions } from '../types.js';

export const rankName = (rank: number): string => String(rank).padStart(5, '0');

/** Where to read a job's plan, its inputs and its records. */
export const recordsOf = (job: Job): string => job.records?.() ?? job.folder;

export const paths = {
  executor: (folder: string): string => join(folder, 'executor.json'),
  /** Input lists that are too large to go into the plan, such as a manifest's. */
  listings: (folder: string): string => join(folder, 'listings'),
  completions: (folder: string): string => join(folder, 'completions'),
  completion: (folder: string, rank: number): string => join(folder, 'completions', rankName(rank)),
  log: (folder: string, rank: number): string => join(folder, 'logs', `task_${rankName(rank)}.log`),
  stats: (folder: string, rank: number): string => join(folder, 'stats', `${rankName(rank)}.json`),
  /** Copies of inputs, which go when the job is complete. */
  copies: (folder: string): string => join(folder, 'staged'),
  slurmLogs: (folder: string): string => join(folder, 'slurm_logs'),
  submissions: (folder: string): string => join(folder, 'submissions'),
  launch: (folder: string): string => join(folder, 'launch.json'),
  inputs: (folder: string): string => join(folder, 'inputs.json'),
  resultRecords: (folder: string): string => join(folder, 'parts'),
  starts: (folder: string, rank: number): string => join(folder, 'starts', `${rankName(rank)}.json`),
  claims: (folder: string): string => join(folder, 'claims'),
  plans: (folder: string): string => join(folder, 'plans'),
  /** Where the next generation is written, before it gets its number. */
  building: (folder: string): string => join(folder, 'plans', '.building'),
  generation: (job: Job): string => join(recordsOf(job), 'plans', rankName(job.plan.generation)),
  attempt: (generation: string, rank: number): string => join(generation, 'attempts', `${rankName(rank)}.json`),
  /** The records of items that have left the plan. */
  unplanned: (generation: string): string => join(generation, 'journal', 'unplanned.jsonl'),
  usedInputs: (generation: string): string => join(generation, 'used-inputs.json'),
  journal: (generation: string, rank: number): string => join(generation, 'journal', `${rankName(rank)}.jsonl`),
};

export function shortHash(text: string): string {
  return createHash('sha256').update(text).digest('hex').slice(0, 12);
}

/** A `pipe:` command's name in records. It has no credentials, and a hash of the whole command and its working folder. */
export function commandIdentity(name: string): string {
  return `${shownName(name)} #${shortHash(`${process.cwd()}\n${name}`)}`;
}

/** A job's output, parsed. Undefined if it is on no disk and in no bucket, and the job has only a description of it. */
export function placeOfOutput(output: string): Place | undefined {
  const location = locate(output);
  return location.isPlace() && (location.isBucket || location.path === output) ? location : undefined;
}

export const hiddenName = (path: string): string => join(dirname(path), `.${basename(path)}`);

/** The name of one of our folders beside an output. Beside shards it is hidden, since loaders would take it for data. */
export const besideOutput = (output: string, suffix: string, { writesFolder }: Pick<JobKind, 'writesFolder'>): string =>
  (writesFolder ? output : hiddenName(output)) + suffix;

/** The parent of the job folders that cannot be beside their output. */
export function stateFolder(): string {
  return join(process.env.XDG_STATE_HOME || join(homedir(), '.local', 'state'), 'shardmill');
}

/** The end of a job folder's default name. It covers the S3 endpoint, since two services may have buckets of one name. */
export function outputHash(output: string): string {
  const { AWS_ENDPOINT_URL_S3, AWS_ENDPOINT_URL, AWS_PROFILE } = process.env;
  return shortHash(
    output + (placeOfOutput(output)?.isBucket ? (AWS_ENDPOINT_URL_S3 ?? AWS_ENDPOINT_URL ?? AWS_PROFILE ?? '') : ''),
  );
}

function defaultJobName(output: string, kind: string): string {
  const hint = placeOfOutput(output)
    ? basename(output)
        .replace(/[^\w.-]+/g, '_')
        .slice(0, 40)
    : 'job';
  return `${kind}-${hint}-${outputHash(output)}`;
}

export function chooseJobFolder(
  kind: Pick<JobKind, 'name' | 'writesFolder'>,
  output: string,
  options: JobOptions,
): string {
  const { logsDir, jobName = defaultJobName(output, kind.name) } = options;
  if (/^\.{0,2}$|[/\n]/.test(jobName)) refuseValue('--job-name', 'a name with no slash', jobName);
  if (logsDir !== undefined) {
    if (looksLikeUrl(logsDir)) refuseValue('--logs-dir', 'on a file system', shownName(logsDir));
    const folder = resolve(logsDir, jobName);
    if (folder === output || isInside(folder, output)) {
      throw new RefusedError(`--logs-dir must be outside ${output}: loaders take every entry there for data`);
    }
    return folder;
  }
  // Batch scripts and users' own scripts hold a job folder's path, so one that is visible is never moved.
  const beside = existsSync(paths.plans(`${output}.job`)) ? `${output}.job` : besideOutput(output, '.job', kind);
  if (placeOfOutput(output)?.canRename && canWrite(beside)) return beside;
  const folder = join(stateFolder(), jobName);
  options.onNotice?.(`no job folder can be made beside the output, so it is ${folder}`);
  return folder;
}

/** The outputs `a/{split}/x` go by the name `a/{split}_x`, which lies in the folder that they share. */
export const flattenSplits = (output: string): string =>
  locate(output).isStream ? output : output.replace(/\{split\}.*/s, (rest) => rest.replaceAll('/', '_'));
