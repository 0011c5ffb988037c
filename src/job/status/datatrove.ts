// The status of a job that datatrove ran, from its logging folder.
import { existsSync, readFileSync } from 'node:fs';
import { join } from 'node:path';
import { describeError, RefusedError } from '../../io/errors.js';
import { listFolder, readJson } from '../../io/fs/files.js';
import { paths } from '../store/folder.js';
import { queryQueue } from '../slurm/client.js';
import { readMarkers } from '../run/survey.js';
import { endedBySlurm, type TaskEnd, KILLED, lastMatch, readLogEnd } from './causes.js';
import { countTasks, type FailedTask, type JobStatus, type TaskState } from './types.js';

const MAX_WORLD_SIZE = 10_000_000;
const MAX_LOG_BYTES = 64 << 20;
const LAUNCH = /Launching pipeline for rank=(\d+)/g;
const PYTHON_ERROR = /^(?:\d+: )?((?:\w+\.)*\w*(?:Error|Exception|Interrupt|Exit)\b.*)/gm;

interface ExecutorFile {
  world_size: number;
  job_name?: string;
  tasks_per_job?: number;
  max_array_size?: number;
  slurm_logs_folder?: string;
}

export function readExecutor(folder: string): ExecutorFile {
  const path = paths.executor(folder);
  let executor: ExecutorFile | null;
  try {
    executor = JSON.parse(readFileSync(path, 'utf8').replace(/^\uFEFF/, '')) as ExecutorFile | null;
  } catch (error) {
    throw new RefusedError(
      `${path} is ${existsSync(path) ? `damaged (${describeError(error)})` : 'missing'}, so the number of tasks is unknown`,
    );
  }
  const size = executor?.world_size ?? NaN;
  if (!(Number.isInteger(size) && size > 0 && size <= MAX_WORLD_SIZE))
    throw new RefusedError(`${path} is damaged: it has no usable world_size`);
  return executor!;
}

interface SlurmLog {
  array: number;
  index: number;
  path: string;
}

/** Oldest first, by job id: copies do not keep file times. */
function listSlurmLogs(folder: string, executor: ExecutorFile): SlurmLog[] {
  const own = paths.slurmLogs(folder);
  const logs = listFolder(own).length > 0 ? own : String(executor.slurm_logs_folder ?? own);
  const found = listFolder(logs).flatMap((name) => {
    const [, array, index] = /^(\d+)_(\d+)\.out$/.exec(name) ?? [];
    return array ? [{ array: Number(array), index: Number(index), path: join(logs, name) }] : [];
  });
  return found.sort((a, b) => a.array - b.array || a.index - b.index);
}

/** Maps array indexes to ranks. datatrove keeps only the newest submission's list of ranks, so only its arrays are mapped. */
function ranksByIndex(
  folder: string,
  executor: ExecutorFile,
  arrays: readonly number[],
): (array: number, index: number) => number[] {
  const listed = readJson<number[]>(join(folder, 'ranks_to_run.json'));
  const ranks = Array.isArray(listed) ? listed : [];
  const perJob = executor.tasks_per_job ?? 1;
  const arraySize = executor.max_array_size! > 0 ? executor.max_array_size! : Number.MAX_SAFE_INTEGER;
  const newest = arrays.slice(-Math.ceil(ranks.length / perJob / arraySize));
  return (array, index) => {
    const slot = index + arraySize * newest.indexOf(array);
    return newest.includes(array) ? ranks.slice(slot * perJob, (slot + 1) * perJob) : [];
  };
}

/** Undefined if there is no such log. */
function readEnding(path: string): { path: string; ending: TaskEnd | undefined; wasRequeued: boolean } | undefined {
  const text = readLogEnd(path);
  if (text === undefined) return undefined;
  const last = text.slice(Math.max(0, text.lastIndexOf('Launching pipeline for rank=')));
  const ending =
    endedBySlurm(last) ??
    lastMatch(last, PYTHON_ERROR) ??
    lastMatch(last, /(?:\| ERROR +\| .*? - |srun: error: )(.*)/g);
  return { path, ending, wasRequeued: /DUE TO (JOB REQUEUE|PREEMPTION|NODE FAILURE)/.test(last) };
}

export async function readDatatroveStatus(folder: string): Promise<JobStatus> {
  const executor = readExecutor(folder);
  const launched = new Map<SlurmLog, number[]>();
  for (const log of listSlurmLogs(folder, executor)) {
    const text = readLogEnd(log.path, MAX_LOG_BYTES) ?? '';
    const ranks = [...text.matchAll(LAUNCH)].map(([, rank]) => Number(rank));
    if (ranks.length > 0 || !/merge_stats|_stats$/m.test(text)) launched.set(log, ranks); // the statistics job has no rank
  }
  const arrays = [...new Set([...launched.keys()].map(({ array }) => array))];
  const assigned = ranksByIndex(folder, executor, arrays);
  const latest = new Map<number, SlurmLog>();
  for (const [log, ranks] of launched) {
    const listed = assigned(log.array, log.index);
    for (const rank of ranks.every((one) => listed.includes(one)) ? listed : ranks) latest.set(rank, log);
  }
  const markers = readMarkers(folder, executor.world_size);
  const all = Array.from({ length: executor.world_size }, (_, rank) => rank);
  const unfinished = all.filter((rank) => !markers.has(rank));
  const logs = new Map(unfinished.map((rank) => [rank, readEnding(latest.get(rank)?.path ?? paths.log(folder, rank))]));
  // Slurm is asked only if the logs leave something open.
  const isOpen = [...logs.values()].some((log) => !log?.ending || log.wasRequeued);
  const rows = isOpen ? await queryQueue(arrays.map((id) => ({ id: String(id) }))) : undefined;
  const phases = new Map<number, TaskState>();
  for (const { arrayId, index, name, activity } of rows ?? []) {
    if (name === executor.job_name && activity !== 'ended')
      for (const rank of assigned(Number(arrayId), index)) phases.set(rank, activity);
  }
  const failedTasks: FailedTask[] = [];
  const states = all.map((rank): TaskState => {
    if (markers.has(rank) || phases.has(rank)) return markers.has(rank) ? 'done' : phases.get(rank)!;
    const log = logs.get(rank);
    if (!log) return 'notStarted';
    if (!log.ending && !(rows && latest.has(rank))) return 'unknown';
    failedTasks.push({ rank, ...(log.ending ?? KILLED), log: log.path });
    return 'failed';
  });
  return {
    ...countTasks(states),
    jobDir: folder,
    kind: 'datatrove',
    command: 'datatrove',
    output: null,
    items: null,
    itemsPerSecond: null,
    secondsLeft: null,
    failedTasks,
    failedItems: [],
  };
}
