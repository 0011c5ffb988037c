// The commands that work on a job folder.
import { BUCKET_ACCESS, JOB, SLURM, workerCount } from '../groups.js';
import { callback, png, single, toggle, whole } from '../kinds.js';
import { defineCommand } from '../table.js';

export const JOB_LOCATOR = {
  job: single('A job folder, or the output of a job', { isPositional: true }),
  logsDir: { ...JOB.logsDir, group: undefined, help: 'The folder that holds the job folder' },
  jobName: single("The job folder's name there", { shownDefault: 'port_droid', holds: 'text' }),
};

const usage = (name: string): string => `$0 ${name} JOB\n\nJOB is a job folder, or an output that has one beside it.`;

export const STATUS = defineCommand({
  name: 'status',
  summary: "See how far a job has come, ours or datatrove's",
  usage: usage('status'),
  options: {
    ...JOB_LOCATOR,
    missing: toggle('Print only the unfinished ranks, highest first, and exit 0', { only: 'cli', isForTerminal: true }),
    watches: toggle('Go on until nothing is running or queued', { only: 'cli', flag: 'watch' }),
    watch: callback<(status: never) => void>('Waits until nothing runs, and receives each status before the last'),
    plot: png('Draw the tasks over time into this PNG file', { only: 'cli' }),
    timeline: toggle('Adds when each task ran', { only: 'library' }),
    ...BUCKET_ACCESS,
  },
  examples: [
    ['status frames', 'Exit 0 only if the job is complete'],
    ['status --missing --logs-dir logs --job-name port_droid', 'Bare ranks, for a script'],
    ['status frames --plot tasks.png', 'Stragglers and failures at a glance'],
  ],
});

export const RETRY = defineCommand({
  name: 'retry',
  summary: 'Run what is unfinished of a job',
  usage: usage('retry'),
  options: {
    ...JOB_LOCATOR,
    workers: workerCount('Items at a time in each task'),
    dryRun: { ...JOB.dryRun, group: undefined },
    ...BUCKET_ACCESS,
    ...SLURM,
  },
  examples: [
    ['retry frames --mem-per-cpu 16G', 'Again, with more memory'],
    ['retry frames --slurm 0', 'Finish here'],
  ],
});

export const CANCEL = defineCommand({
  name: 'cancel',
  summary: "End a job's Slurm jobs",
  usage: usage('cancel'),
  options: JOB_LOCATOR,
  examples: [['cancel frames', 'Finished items are kept']],
});

/** What our batch scripts run. */
export const TASK = defineCommand({
  name: 'task',
  summary: false,
  options: {
    job: single('The job folder', { isPositional: true, isRequired: true }),
    submission: whole(0, 1e9)('The array', { isRequired: true }),
  },
  examples: [],
});
