// The batch script of one array.
import { basename, join } from 'node:path';
import { fileURLToPath } from 'node:url';
import { quoteForShell } from '../../io/process/command.js';
import { WHEEL_FLAGS } from '../../io/process/node-flags.js';
import { RefusedError } from '../../io/errors.js';
import { paths } from '../store/folder.js';
import { carryVariables } from './environment.js';
import { resourceOptions, type Resources } from './resources.js';

const PROGRAM = fileURLToPath(new URL('../../../../bin/shardmill.cjs', import.meta.url));

export interface ArrayRequest {
  folder: string;
  submission: number;
  tasks: number;
  maxParallel: number | undefined;
  /** Such as `afterok:12`. */
  dependencies: string[];
  resources: Resources;
  /** A task's time limit, wherever it comes from. */
  limitSeconds: number;
}

export function refuseUnsubmittable(folder: string): void {
  if (/[\\\r\n\t]/.test(folder))
    throw new RefusedError(
      `Slurm cannot log to a path with a backslash or a control character: ${folder}; choose another --logs-dir`,
    );
}

/** The options go on sbatch's command line too, because SBATCH_* variables would beat the script's. */
export function batchScript(request: ArrayRequest): { options: string[]; script: string } {
  const { folder, tasks, maxParallel, dependencies } = request;
  const carried = carryVariables(request.resources);
  const options = [
    `--job-name=${basename(folder)
      .replace(/^\.|\.job$/g, '')
      .replace(/[^\w.-]+/g, '_')}`,
    `--array=0-${tasks - 1}${maxParallel ? `%${maxParallel}` : ''}`,
    '--nodes=1',
    '--ntasks=1',
    `--output=${join(paths.slurmLogs(folder).replaceAll('%', '%%'), '%A_%a.out')}`,
    '--open-mode=append',
    '--requeue',
    ...(dependencies.length > 0 ? [`--dependency=${dependencies.join()}`, '--kill-on-invalid-dep=yes'] : []),
    ...resourceOptions(request.resources, request.limitSeconds),
  ];
  const directive = (option: string): string =>
    `#SBATCH ${/^[\w%@:,=./+-]+$/.test(option) ? option : option.replace(/^(--[\w-]+=|-\w)(.*)/, (_, name: string, value: string) => `${name}"${value.replace(/["\\]/g, '\\$&')}"`)}`;
  const command = [
    process.execPath,
    ...WHEEL_FLAGS,
    PROGRAM,
    'task',
    folder,
    '--submission',
    String(request.submission),
  ];
  // With exec, the warning of the time limit reaches our process.
  const lines = [
    '#!/bin/sh',
    ...options.map(directive),
    '',
    ...carried.lines,
    `exec ${command.map(quoteForShell).join(' ')}`,
    '',
  ];
  // A user's list may hold values, so the longer list stays out of the script.
  return { options: [...options, ...carried.options], script: lines.join('\n') };
}
