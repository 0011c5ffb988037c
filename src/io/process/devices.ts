// Which GPUs there are, and the workers on them.
import { existsSync } from 'node:fs';
import { runProgram } from './child.js';
import type { Control } from '../control.js';
import { countOf } from '../counts.js';
import { RefusedError } from '../errors.js';
import { describeChildFailure } from '../faults.js';

/** One worker's number and device. */
export interface Slot {
  number: number;
  /** The GPU's number or UUID. Empty for no GPU. */
  device: string;
  label: string;
  /** Undefined takes a variable away. */
  env: Record<string, string | undefined>;
}

/** The GPUs that a variable of the environment allows. */
interface Visible {
  variable: string;
  devices: string[];
}

const CUDA = 'CUDA_VISIBLE_DEVICES';
const HIP = 'HIP_VISIBLE_DEVICES';
const ROCR = 'ROCR_VISIBLE_DEVICES';
const AMD_UUID = /^GPU-[\da-f]{16}$/i;
const JOB_VARIABLES = ['SLURM_JOB_ID', 'PBS_JOBID', 'LSB_JOBID'];

const isNumber = (device: string): boolean => /^\d+$/.test(device);

/** The runtimes stop reading a list at its first invalid entry. Undefined if the variable is not set. */
function listIn(variable: string): string[] | undefined {
  const devices = process.env[variable]?.split(',').map((device) => device.trim());
  const end = devices?.findIndex((device) => /^(|-\d+|NoDevFiles)$/.test(device)) ?? -1;
  return end < 0 ? devices : devices!.slice(0, end);
}

/** On AMD's GPUs, HIP's variable comes before CUDA's. */
function findVisible(): Visible | undefined {
  const order = existsSync('/dev/kfd') ? [HIP, CUDA, ROCR] : [CUDA, HIP, ROCR];
  const variable = order.find((name) => listIn(name)?.length || (name === CUDA && listIn(name)));
  return variable === undefined ? undefined : { variable, devices: listIn(variable)! };
}

/** vLLM and Ray stop unless CUDA's and HIP's variables are equal. OpenCL reads the third. */
const selecting = (device: string): Slot['env'] => ({
  [CUDA]: device,
  [HIP]: device,
  ...((process.env.GPU_DEVICE_ORDINAL ?? process.env[ROCR]) !== undefined && { GPU_DEVICE_ORDINAL: device }),
});

/**
 * Whether ROCR's variable keeps this process off AMD's first GPU, which is then another job's. Programs that read no other
 * variable, such as those of OpenMP, would take that GPU without it.
 */
const isFencedByRocr = (): boolean =>
  listIn(ROCR)?.includes('0') === false && existsSync('/dev/kfd') && !existsSync('/dev/nvidiactl');

/**
 * The variables that leave a worker this one GPU. HIP's numbers count within what ROCR's variable leaves, and CUDA's do
 * not. Where the device is an entry of that list, as Slurm has it for both makes, the worker goes without the list: one
 * number is then right for both, and some releases of Ray refuse the variable. Only AMD's UUIDs and a fence need it.
 */
function variablesFor(device: string): Slot['env'] {
  const visible = findVisible();
  const namesRocr = visible === undefined || listIn(ROCR)?.join() === visible.devices.join();
  if (AMD_UUID.test(device) || (namesRocr && isFencedByRocr())) return { ...selecting('0'), [ROCR]: device };
  return { ...selecting(device), ...(namesRocr && { [ROCR]: undefined }) };
}

/** A GPU that is split into MIG instances can only be used through them. */
async function askNvidiaSmi(): Promise<{ gpus: { name: string; uuid: string }[]; problem: string | undefined }> {
  const { failure, stdout, stderr } = await runProgram('nvidia-smi', ['-L'], { timeoutSeconds: 120 });
  const gpus = stdout.split(/^(?=GPU \d+:)/m).flatMap((text) => {
    const instances = [...text.matchAll(/UUID: (MIG-[^)\s]+)/g)].map(([, uuid]) => ({ name: uuid, uuid }));
    const [, name, uuid = name] = /^GPU (\d+):(?:.*UUID: ([^)\s]+))?/.exec(text) ?? [];
    return instances.length > 0 || name === undefined ? instances : [{ name, uuid }];
  });
  const complaint = `${stdout}\n${stderr}`.split('\n').find((line) => /unable|error|fail/i.test(line));
  const problem = [failure && describeChildFailure(failure), complaint?.trim()].filter(Boolean).join(': ');
  return { gpus, problem: problem || undefined };
}

async function refuseOutsideAllocation(given: readonly string[], { variable, devices }: Visible): Promise<void> {
  const mixesKinds = new Set([...given, ...devices].map(isNumber)).size > 1;
  const gpus = mixesKinds ? (await askNvidiaSmi()).gpus : [];
  const uuidOf = (device: string): string => gpus.find(({ name }) => name === device)?.uuid ?? device;
  // A UUID may be cut short.
  const isSame = (a: string, b: string): boolean =>
    isNumber(a) || isNumber(b) ? a === b : a.startsWith(b) || b.startsWith(a);
  const outside = given.filter((device) => !devices.some((own) => isSame(uuidOf(own), uuidOf(device))));
  if (outside.length > 0)
    throw new RefusedError(
      `--devices ${outside.join()} is outside this job's allocation, which has ${variable}=${devices.join()}`,
    );
}

/** Where Slurm sets no runtime's variable and does not hide the other jobs' GPUs, only its own list tells them apart. */
function findSlurmGpus(listed: number): Visible | undefined {
  const variable = ['SLURM_STEP_GPUS', 'SLURM_JOB_GPUS'].find((name) => listIn(name)?.length);
  const devices = variable === undefined ? [] : listIn(variable)!;
  return variable !== undefined && listed !== devices.length ? { variable, devices } : undefined;
}

async function findDevices(
  given: readonly string[] | undefined,
  onNotice: Control['onNotice'],
): Promise<{ devices: readonly string[]; env: Record<string, string> }> {
  const visible = findVisible();
  const isAllocated = JOB_VARIABLES.some((name) => process.env[name]);
  const { gpus = [], problem } = visible ? {} : await askNvidiaSmi();
  const allocation = isAllocated ? (visible ?? findSlurmGpus(gpus.length)) : undefined;
  if (given && allocation) await refuseOutsideAllocation(given, allocation);
  const named = given ?? (visible ?? allocation)?.devices;
  const devices = named ?? gpus.map(({ name }) => name);
  if (devices.length === 0) {
    const source = given ? '--devices' : visible?.variable;
    const why = named ? `${source} names none` : `nvidia-smi ${problem ?? 'lists none'}`;
    throw new RefusedError(`found no GPU (${why}); name them with --devices, or run without one with --workers N`);
  }
  if (process.env.SLURM_JOB_ID && !allocation && !process.env.SLURM_GPUS_ON_NODE && !findSlurmGpus(0))
    onNotice?.('warning: Slurm gave this job no GPU, so these may belong to other jobs; ask for some with --gpus');
  // CUDA numbers the fastest GPU first unless it is told to count as nvidia-smi and Slurm do.
  const keepsOrder = named && (process.env.CUDA_DEVICE_ORDER || (visible && !isAllocated));
  const env: Record<string, string> = keepsOrder ? {} : { CUDA_DEVICE_ORDER: 'PCI_BUS_ID' };
  if (!problem || gpus.length === 0) return { devices, env };
  onNotice?.(`warning: nvidia-smi ${problem}; it lists only ${countOf(gpus.length, 'GPUs')}`);
  // CUDA does not count a GPU that has failed, so the numbers behind it would name the wrong ones.
  const uuids = devices.map((device) => (isNumber(device) ? gpus.find(({ name }) => name === device)?.uuid : device));
  const unlisted = devices.find((_, i) => uuids[i] === undefined);
  if (unlisted) throw new RefusedError(`nvidia-smi does not list GPU ${unlisted}; leave it out with --devices`);
  return { devices: uuids as string[], env };
}

/** With `workers`, that many slots have no GPU. Otherwise each of `devices`, or else of the visible GPUs, gets `perDevice`. */
export async function findSlots(
  { devices: given, perDevice = 1, workers }: { devices?: readonly string[]; perDevice?: number; workers?: number },
  onNotice?: Control['onNotice'],
): Promise<Slot[]> {
  if (workers !== undefined) {
    // To some releases of HIP, an empty list means every GPU.
    const env = { ...selecting('-1'), ...(!isFencedByRocr() && { [ROCR]: undefined }) };
    return Array.from({ length: workers }, (_, number) => ({ number, device: '', label: `worker ${number}`, env }));
  }
  const { devices, env } = await findDevices(given, onNotice);
  return Array.from({ length: devices.length * perDevice }, (_, number) => {
    const device = devices[number % devices.length];
    const copy = perDevice > 1 ? `.${Math.floor(number / devices.length)}` : '';
    return { number, device, label: `gpu ${device.slice(0, 12)}${copy}`, env: { ...env, ...variablesFor(device) } };
  });
}
