import { statSync } from 'node:fs';
import { type Audit, auditOutputs } from '../../fanout/audit.js';
import { recoverFromKill } from '../../fanout/crew.js';
import { findSlots } from '../../fanout/devices.js';
import { completeCommand } from '../../fanout/worker.js';
import { atMostOne, positiveNumber, refuseValue, wholeNumber } from '../../io/checks.js';
import { locateProgram } from '../../io/child.js';
import { RefusedError } from '../../io/errors.js';
import { fileStamp } from '../../io/files.js';
import { chooseJobFolder, shortHash } from '../../job/folder.js';
import { openJob } from '../../job/plan.js';
import { runJob } from '../../job/run.js';
import { gpuCount } from '../../job/slurm/resources.js';
import type { Item, JobReport } from '../../job/types.js';
import { chooseVenue, type ClusterOptions, type Venue } from '../../job/venue.js';
import { type AuditOptions, openOutputs, specifyOutputs } from '../audit.js';
import { fanoutKind, type FanoutTuning, type Observer, refuseUnshared, type Share } from './kind.js';

export interface FanoutOptions extends AuditOptions, FanoutTuning, ClusterOptions {
  /** The program and its arguments, with placeholders. No shell is involved. */
  command: readonly string[];
  /** Added to each worker's environment. `{device}` in a value is filled in. */
  env?: Record<string, string>;
  dryRun?: boolean;
}

/** `items` counts the nodes' shares. The entries are in `audit`. */
export interface FanoutReport extends JobReport {
  /** Null for a dry run, a submission, and a share that did not end last. */
  audit: Audit | null;
  retiredDevices: string[];
}

const CPUS_PER_GPU = 4;

function checkTuning(options: FanoutOptions): FanoutTuning {
  const { devices, stagger, keepManifest } = options;
  atMostOne({ '--workers': options.workers, [devices ? '--devices' : '--per-device']: devices ?? options.perDevice });
  if (stagger !== undefined && !(stagger >= 0 && stagger < Infinity))
    refuseValue('--stagger', '0 seconds or more', stagger);
  return {
    devices,
    stagger,
    keepManifest,
    workers: wholeNumber('--workers', options.workers, 1, 1024),
    perDevice: wholeNumber('--per-device', options.perDevice, 1, 64),
    retries: wholeNumber('--retries', options.retries, 0),
    stallTimeout: positiveNumber('--stall-timeout', options.stallTimeout),
    chunkSize: wholeNumber('--chunk-size', options.chunkSize, 1),
  };
}

/** A task is a node, so there is one unless the user asks for more. */
function checkVenue(options: FanoutOptions, folder: string): Venue & { tasks: number } {
  const venue = chooseVenue(options);
  const gpus = gpuCount(venue.resources);
  if (venue.at === 'slurm' && gpus === 0 && options.workers === undefined)
    throw new RefusedError('on Slurm, --gpus must say how many GPUs each node has');
  if (gpus > 0 && options.workers !== undefined)
    throw new RefusedError('--workers runs with no GPU; with --gpus, use --per-device');
  const tasks = venue.at === 'here' ? 1 : (venue.tasks ?? openJob(folder)?.plan.tasksPerStage ?? 1);
  if (tasks > 1 && options.keepManifest)
    throw new RefusedError('--keep-manifest cannot be split over nodes, which each get a manifest of their own');
  return { ...venue, tasks, resources: { cpusPerTask: gpus * CPUS_PER_GPU || options.workers, ...venue.resources } };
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
  const folder = chooseJobFolder({ kind: 'fanout', output: spec.folder }, options);
  const venue = checkVenue(options, folder);
  const outputs = await openOutputs(spec, options.signal);
  if (venue.at !== 'slurm') {
    if (!program.env.PATH && !locateProgram(program.command[0]))
      throw new RefusedError(`cannot run "${program.command[0]}": there is no such program, and no shell is involved`);
    refuseUnshared(program, (await findSlots(tuning)).length);
  }

  const total = outputs.manifest.ids.length;
  const count = Math.min(venue.tasks, total);
  const stamp = shortHash(JSON.stringify([fileStamp(statSync(spec.manifest.path)), spec, count]));
  const shares = Array.from({ length: count }, (_, index): Item<Share> => {
    const entries = Math.ceil((total - index) / count);
    return {
      id: String(index),
      source: `share ${index} of ${count}`,
      stamp,
      cost: 1,
      data: { outputs: spec, program, index, count, entries },
    };
  });
  const observer: Observer = { outputs, retired: [] };
  const job = { kind: 'fanout', output: spec.folder, settings: {}, stages: [shares] };
  const report = await runJob(
    {
      folder,
      venue,
      spec: job,
      kind: fanoutKind(observer),
      tuning,
      onPlanned: () => recoverFromKill(folder, spec.folder),
    },
    options,
  );
  const isOver = !report.dryRun && venue.at !== 'share' && (report.slurm?.hasEnded ?? !report.slurm);
  const audit = observer.audit ?? (isOver ? await auditOutputs(outputs, folder, options) : null);
  return { ...report, ok: report.ok && (audit?.ok ?? true), audit, retiredDevices: observer.retired };
}
