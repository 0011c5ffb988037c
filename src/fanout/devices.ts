// Which GPUs there are, and the workers on them.
import { runProgram } from '../io/child.js';
import { RefusedError } from '../io/errors.js';
import { describeChildFailure } from '../io/faults.js';

export interface DeviceOptions {
  /** Default: `CUDA_VISIBLE_DEVICES` as it is given, else what nvidia-smi lists. */
  devices?: readonly string[];
  /** Workers on each device. Default: 1. */
  perDevice?: number;
  /** This many workers, with no GPU. */
  workers?: number;
}

/** The place of one worker. */
export interface Slot {
  number: number;
  /** Opaque text. Empty for no GPU. */
  device: string;
  label: string;
  env: Record<string, string>;
}

/** A GPU that is split into MIG instances can only be used through them. */
function readDeviceList(text: string): string[] {
  return text.split(/^(?=GPU \d+:)/m).flatMap((gpu) => {
    const instances = [...gpu.matchAll(/UUID: (MIG-[^)\s]+)/g)].map(([, uuid]) => uuid);
    return instances.length > 0 ? instances : (/^GPU (\d+):/.exec(gpu)?.[1] ?? []);
  });
}

async function findDevices(
  given: readonly string[] | undefined,
): Promise<{ devices: readonly string[]; env: Record<string, string> }> {
  const visible = process.env.CUDA_VISIBLE_DEVICES;
  const named =
    given ??
    visible
      ?.split(',')
      .map((device) => device.trim())
      .filter((device) => !['', '-1', 'NoDevFiles'].includes(device));
  if (named?.length) return { devices: named, env: {} };
  const asked = named ? undefined : await runProgram('nvidia-smi', ['-L'], { timeoutSeconds: 120 });
  const devices = readDeviceList(asked?.stdout ?? '');
  // CUDA numbers the fastest GPU first unless it is told to count as nvidia-smi does.
  if (devices.length > 0) return { devices, env: { CUDA_DEVICE_ORDER: 'PCI_BUS_ID' } };
  const why = asked
    ? `nvidia-smi ${asked.failure ? describeChildFailure(asked.failure) : 'lists none'}`
    : `${given ? '--devices' : 'CUDA_VISIBLE_DEVICES'} names none`;
  throw new RefusedError(`found no GPU (${why}); name them with --devices, or run without one with --workers N`);
}

export async function findSlots({ devices: given, perDevice = 1, workers }: DeviceOptions): Promise<Slot[]> {
  const { devices, env } = workers === undefined ? await findDevices(given) : { devices: [''], env: {} };
  return Array.from({ length: workers ?? devices.length * perDevice }, (_, number) => {
    const device = devices[number % devices.length];
    const copy = perDevice > 1 ? `.${Math.floor(number / devices.length)}` : '';
    const label = workers === undefined ? `gpu ${device.slice(0, 12)}${copy}` : `worker ${number}`;
    return { number, device, label, env: { ...env, CUDA_VISIBLE_DEVICES: device } };
  });
}
