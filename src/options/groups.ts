// The options that several commands have. One idea has one name in all of them.
import { resolve } from 'node:path';
import { RefusedError } from '../io/errors.js';
import { canWrite } from '../io/fs/files.js';
import { looksLikeUrl, shownName } from '../io/redact.js';
import { refuseValue } from './checks.js';
import {
  checkText,
  choice,
  clock,
  kindOf,
  last,
  listOf,
  MAX_COUNT,
  MAX_SIDE,
  negatable,
  operands,
  pixels,
  positive,
  readBoolean,
  single,
  text,
  texts,
  toggle,
  whole,
} from './kinds.js';
import { group } from './table.js';

export const INPUT_HELP =
  'An input is a file, a folder, a glob, a brace pattern, a :: list, -, pipe:CMD, or an http(s), s3 or hf URL.';

export const BUCKET_ACCESS = {
  signRequest: negatable('Sign S3 requests; --no-sign-request reads a public bucket without credentials'),
  requesterPays: negatable('Accept the charges of a requester-pays bucket'),
};

export const INPUTS = {
  inputs: operands(INPUT_HELP, { isPositional: true }),
  filelist: texts('Read more inputs from this file, - or pipe:CMD, one a line; may be repeated', {
    aliases: ['T'],
    namesInputs: true,
  }),
  allowUnterminated: toggle('Accept archives with no end marker, as tarpcat writes them, or with odd padding'),
  ...BUCKET_ACCESS,
};

/** Kinds whose help differs from command to command. */
export const workerCount = whole(1, 1024);
export const onError = choice('fail', 'skip');
/** Its value is the absolute path. */
export const tmpDir = kindOf<string>({
  ...text(''),
  holds: undefined,
  check(value, flag) {
    const path = checkText(value, flag);
    if (looksLikeUrl(path) || !canWrite(resolve(path)))
      throw new RefusedError(`cannot write to ${flag} ${shownName(path)}`);
    return resolve(path);
  },
});

export const SAMPLING = {
  every: whole(1, MAX_COUNT)('Take the frames whose number is a multiple of this', {
    shownDefault: '4',
    aliases: ['sav-frame-sample-rate'],
    isSetting: true,
  }),
  fps: positive(100_000)('Take this many frames a second, by timestamp', { isSetting: true }),
  count: whole(1, MAX_COUNT)('Take this many frames, evenly spread', { isSetting: true }),
  keyframes: toggle('Take the keyframes', { isSetting: true }),
  start: clock('Take frames from this time on: seconds or [HH:]MM:SS', { isSetting: true }),
  end: clock('Take frames before this time', { isSetting: true }),
};

export const GEOMETRY = {
  size: pixels('Stretch to N or WIDTHxHEIGHT, after rotation', { isSetting: true }),
  shortSide: whole(1, MAX_SIDE)('Scale so that the shorter side has this many pixels', { isSetting: true }),
  crop: pixels('Take N or WIDTHxHEIGHT from the centre, after scaling', { isSetting: true }),
  pad: toggle('Add black borders: --size keeps the shape, and --crop may be larger', { isSetting: true }),
};

export const imageFormat = choice('jpg', 'png', 'webp');
export const imageQuality = whole(1, 100);

export const DECODER = {
  decoder: choice(
    'auto',
    'libav',
    'ffmpeg',
  )('libav needs no ffmpeg program; auto takes it unless one is named', {
    shownDefault: 'auto',
  }),
  ffmpeg: text('The ffmpeg program', { shownDefault: 'SHARDMILL_FFMPEG, then PATH', holds: 'program' }),
};

export const JOB = group('Job', {
  overwrite: toggle('Redo the planned items, replacing their results'),
  dryRun: toggle('Check and plan, but write nothing'),
  logsDir: single('Keep the job folder here, not beside the output', { aliases: ['slurm-output-root-dir'] }),
  jobName: single("The job folder's name in --logs-dir", { holds: 'text' }),
  fsync: negatable('Flush results to the disk before they count as done; --no-fsync does not', {
    default: true as boolean | undefined, // jobs of commands that lack the flag flush too
  }),
});

/** For jobs that publish no results of their own. */
export const JOB_RECORDS = { overwrite: JOB.overwrite, dryRun: JOB.dryRun, logsDir: JOB.logsDir, jobName: JOB.jobName };

/** Each value becomes a line of the batch script. */
const checkLine = (value: unknown, flag: string): string =>
  /[\r\n\0]/.test(checkText(value, flag)) ? refuseValue(flag, 'one line of text', value) : String(value);
const line = kindOf<string>({ ...text(''), check: checkLine });

const gpuRequest = kindOf<string | number>({
  ...text(''),
  check: (value, flag) =>
    /^([\w.-]+:)?\d{1,4}$/.test(String(value))
      ? (value as string | number)
      : refuseValue(flag, 'a number, or TYPE:NUMBER', value),
});

const sbatchOptions = listOf(
  (value, flag) =>
    checkLine(value, flag).startsWith('-')
      ? String(value)
      : refuseValue(flag, 'an option, such as --constraint=fast', value),
  (word) => [word],
);

/** It takes a word, since the scripts that we replace spell it `--slurm 1`. */
const slurmChoice = kindOf<boolean>({ ...negatable(''), kind: 'string', parse: last(readBoolean) });

export const MAX_TASKS = 100_000;
export const CLUSTER_HEADING = 'Cluster';

/** What a task asks of Slurm. None has a default unless a command gives it one: the site's own apply. */
export const RESOURCES = group(CLUSTER_HEADING, {
  maxParallel: whole(1, 1_000_000)('The most tasks that run at once'),
  partition: line("Slurm's partition"),
  account: line("Slurm's account"),
  qos: line("Slurm's quality of service"),
  timeLimit: text('For each task, such as 08:00:00; near it a task requeues itself'),
  cpusPerTask: whole(1, 65_533)('Cores for each task'),
  memPerCpu: text('Memory for each core, such as 2G; a bare number is megabytes'),
  mem: text('Memory for each task'),
  gpus: gpuRequest('GPUs for each task: N or TYPE:N'),
  sbatchArg: sbatchOptions('One more option for sbatch; may be repeated', { holds: 'text' }),
});

/** For a job whose split into tasks is fixed. */
export const SLURM = group(CLUSTER_HEADING, {
  slurm: slurmChoice('Run on Slurm: 1 or 0', { shownDefault: '1 if there is a --partition' }),
  wait: toggle('Follow the Slurm jobs, and exit with their outcome'),
  ...RESOURCES,
  timeout: positive(100_000_000)('The time limit, in minutes'),
});

export const CLUSTER = group(CLUSTER_HEADING, {
  ...SLURM,
  tasks: whole(1, MAX_TASKS)('Split the work into this many tasks', {
    shownDefault: '32 on Slurm',
    aliases: ['n-jobs'],
  }),
  task: single('In your own batch script, do part I of N: I/N from 0, or auto', { holds: 'text' }),
});
