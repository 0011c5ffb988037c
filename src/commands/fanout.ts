import { type Audit, auditOutputs } from '../fanout/check/audit.js';
import { findSlots } from '../io/process/devices.js';
import { fanoutKind, type FanoutTuning, type FanoutTypes, planShares, refuseUnshared } from '../fanout/kind.js';
import { openOutputs } from '../fanout/outputs.js';
import { completeCommand } from '../fanout/run/worker.js';
import { atMostOne, checkWorkers, positiveNumber, refuseValue, wholeNumber } from '../options/checks.js';
import { locateProgram } from '../io/process/child.js';
import { RefusedError } from '../io/errors.js';
import { chooseExecutor, type ClusterOptions, type Executor } from '../job/run/executor.js';
import { chooseJobFolder } from '../job/store/folder.js';
import { openJob } from '../job/store/plan.js';
import { isFinalReport, runJob } from '../job/run/run.js';
import { gpuCount } from '../job/slurm/resources.js';
import type { JobReport, Run } from '../job/types.js';
import { type AuditOptions, specifyOutputs } from './audit.js';

export interface FanoutOptions extends AuditOptions, FanoutTuning, ClusterOptions {
  /** The program and its arguments, with placeholders. No shell is involved. */
  command: readonly string[];
  /** Added to each worker's environment. `{device}` in a value is filled in. */
  env?: Record<string, string>;
  dryRun?: boolean;
}

/** `items` counts the nodes' parts of the manifest. The entries are in `audit`. */
export interface FanoutReport extends JobReport {
  /** Null for a dry run, a submission, and a `task` that did not end last. */
  audit: Audit | null;
  retiredDevices: string[];
}

const CPUS_PER_GPU = 4;

function checkTuning(options: FanoutOptions): FanoutTuning {
  const { devices, stagger, keepManifest, keepGoing } = options;
  atMostOne({ '--workers': options.workers, [devices ? '--devices' : '--per-device']: devices ?? options.perDevice });
  if (stagger !== undefined && !(stagger >= 0 && stagger < Infinity))
    refuseValue('--stagger', '0 seconds or more', stagger);
  return {
    devices,
    stagger,
    keepManifest,
    keepGoing,
    workers: checkWorkers(options),
    perDevice: wholeNumber('--per-device', options.perDevice, 1, 64),
    retries: wholeNumber('--retries', options.retries, 0),
    stallTimeout: positiveNumber('--stall-timeout', options.stallTimeout),
    chunkSize: wholeNumber('--chunk-size', options.chunkSize, 1),
  };
}

/** A task is a node, so there is one unless the user asks for more. */
function checkExecutor(options: FanoutOptions, folder: string): Executor & { tasks: number } {
  const executor = chooseExecutor(options);
  const gpus = gpuCount(executor.resources);
  if (executor.at === 'slurm' && gpus === 0 && options.workers === undefined)
    throw new RefusedError('on Slurm, --gpus must say how many GPUs each node has');
  if (gpus > 0 && options.workers !== undefined)
    throw new RefusedError('--workers runs with no GPU; with --gpus, use --per-device');
  const tasks = executor.at === 'here' ? 1 : (executor.tasks ?? openJob(folder)?.plan.tasksPerPhase ?? 1);
  if (tasks > 1 && options.keepManifest)
    throw new RefusedError('--keep-manifest cannot be split over nodes, which each get a manifest of their own');
  return {
    ...executor,
    tasks,
    resources: { cpusPerTask: gpus * CPUS_PER_GPU || options.workers, ...executor.resources },
  };
}

/** Runs a program on every GPU until each entry of a manifest has a valid output, and then audits them. */
export async function fanout(options: FanoutOptions): Promise<FanoutReport> {
  if (!options.command?.length) throw new RefusedError('name the program after --');
  const tuning = checkTuning(options);
  const program = { command: options.command, env: options.env ?? {}, cwd: process.cwd() };
  const takesChunks = completeCommand(program.command).placeholders.has('chunk_manifest');
  if (!takesChunks && tuning.chunkSize !== undefined) {
    throw new RefusedError('--chunk-size needs {chunk_manifest} in the command');
  }
  if (takesChunks && tuning.keepManifest)
    throw new RefusedError('--keep-manifest cannot be used with {chunk_manifest}');
  const spec = specifyOutputs(options);
  const folder = chooseJobFolder(fanoutKind, spec.folder, options);
  const executor = checkExecutor(options, folder);
  const outputs = await openOutputs(spec, options.signal);
  if (executor.at !== 'slurm') {
    if (!program.env.PATH && !locateProgram(program.command[0]))
      throw new RefusedError(`cannot run "${program.command[0]}": there is no such program, and no shell is involved`);
    refuseUnshared(program, (await findSlots(tuning, options.dryRun ? options.onNotice : undefined)).length);
  }

  const phases = await planShares(spec, program, outputs.manifest.ids.length, executor.tasks);
  const retired: string[] = [];
  const cache: Run<FanoutTypes>['cache'] = { outputs, retired };
  const report = await runJob(
    { kind: fanoutKind, folder, executor, spec: { output: spec.folder, settings: {}, phases }, tuning, cache },
    options,
  );
  const isOver = isFinalReport(report, executor);
  const audit = cache.audit ?? (isOver ? await auditOutputs(outputs, folder, options) : null);
  return { ...report, ok: report.ok && (audit?.ok ?? true), audit, retiredDevices: retired };
}
