import { jobNameOf } from '../fanout/captions.js';
import { type Audit, auditOutputs } from '../fanout/check/audit.js';
import { inCall } from '../io/call.js';
import { findSlots } from '../io/process/devices.js';
import { commandOf, fanoutKind, type FanoutTypes, planShares, refuseUnshared } from '../fanout/kind.js';
import { firstShareOf } from '../fanout/finished.js';
import { refuseUnsettled } from '../fanout/records/refusals.js';
import { openOutputs } from '../fanout/outputs.js';
import { completeCommand } from '../fanout/run/worker.js';
import { atMostOne } from '../options/checks.js';
import { FANOUT, FANOUT_TUNING, type FanoutTuning } from '../options/commands/fanout.js';
import { type CheckedOf, checkOptions, type OptionsOf } from '../options/table.js';
import { locateProgram } from '../io/process/child.js';
import { RefusedError } from '../io/errors.js';
import { chooseExecutor, type Executor } from '../job/run/executor.js';
import { chooseJobFolder } from '../job/store/folder.js';
import { openJob } from '../job/store/open.js';
import { isFinalReport, runJob } from '../job/run/run.js';
import { gpuCount } from '../job/slurm/resources.js';
import type { JobReport, Run } from '../job/types.js';
import { specifyOutputs } from './audit.js';

export type FanoutOptions = OptionsOf<typeof FANOUT>;

/** `items` counts the nodes' parts of the manifest. The entries are in `audit`. */
export interface FanoutReport extends JobReport {
  /** Null for a dry run, a submission, and a `task` that did not end last. */
  audit: Audit | null;
  retiredDevices: string[];
}

const CPUS_PER_GPU = 4;

/** A task is a node, so there is one unless the user asks for more. */
function checkExecutor(options: CheckedOf<typeof FANOUT>, folder: string): Executor & { tasks: number } {
  const executor = chooseExecutor(options);
  const gpus = gpuCount(executor.resources);
  if (executor.at === 'slurm' && gpus === 0 && options.workers === undefined)
    throw new RefusedError('on Slurm, --gpus must say how many GPUs each node has');
  if (gpus > 0 && options.workers !== undefined)
    throw new RefusedError('--workers runs with no GPU; with --gpus, use --per-device');
  const tasks = executor.at === 'here' ? 1 : (executor.tasks ?? openJob(folder)?.plan.tasksPerPhase ?? 1);
  if (tasks > 1 && options.keepManifest)
    throw new RefusedError('--keep-manifest cannot be split over nodes, which each get a manifest of their own');
  const resources = { cpusPerTask: gpus * CPUS_PER_GPU || options.workers, ...executor.resources };
  return { ...executor, tasks, resources };
}

/** Runs a program on every GPU until each entry of a manifest has a valid output, and then audits them. */
export function fanout(options: FanoutOptions): Promise<FanoutReport> {
  return inCall({ ...options }, () => runOnDevices(options));
}

async function runOnDevices(given: FanoutOptions): Promise<FanoutReport> {
  const options = checkOptions(FANOUT, given);
  const { workers, devices, perDevice, command, env, overwrite, adopt } = options;
  atMostOne({ '--overwrite': overwrite || undefined, '--adopt': adopt || undefined });
  atMostOne({ '--workers': workers, [devices ? '--devices' : '--per-device']: devices ?? perDevice });
  const tuning: FanoutTuning = Object.fromEntries(Object.entries(options).filter(([name]) => name in FANOUT_TUNING));
  const program = { command, env, cwd: process.cwd() };
  const takesChunks = completeCommand(program.command).placeholders.has('chunk_manifest');
  if (!takesChunks && tuning.chunkSize !== undefined)
    throw new RefusedError('--chunk-size needs {chunk_manifest} in the command');
  if (takesChunks && tuning.keepManifest)
    throw new RefusedError('--keep-manifest cannot be used with {chunk_manifest}');
  const spec = specifyOutputs(options);
  const folder = chooseJobFolder(fanoutKind, jobNameOf(spec.folder), options);
  const executor = checkExecutor(options, folder);
  const outputs = await openOutputs(spec, options.signal);
  if (executor.at !== 'slurm') {
    if (!program.env.PATH && !locateProgram(program.command[0]))
      throw new RefusedError(`cannot run "${program.command[0]}": there is no such program, and no shell is involved`);
    refuseUnshared(program, (await findSlots(tuning, options.dryRun ? options.onNotice : undefined)).length);
  }
  if (!overwrite && !adopt) {
    const share = firstShareOf(openJob(folder));
    const commands = { command: commandOf({ program, outputs: spec }), planned: share && commandOf(share) };
    await refuseUnsettled(folder, outputs, commands, options);
  }

  const phases = await planShares(spec, program, outputs.manifest.ids.length, executor.tasks);
  const retired: string[] = [];
  const cache: Run<FanoutTypes>['cache'] = { outputs, retired, overwrites: overwrite };
  const report = await runJob(
    {
      kind: fanoutKind,
      folder,
      executor,
      spec: { output: spec.folder, settings: {}, phases },
      tuning: { ...tuning, adopt },
      cache,
    },
    options,
  );
  const isOver = isFinalReport(report, executor);
  const audit = cache.audit ?? (isOver ? await auditOutputs(outputs, folder, options) : null);
  return { ...report, ok: report.ok && (audit?.ok ?? true), audit, retiredDevices: retired };
}
