// Sends shards to a bucket from threads, since signing and encrypting them would keep the main thread busy.
import { MIN_CORES_TO_SPREAD } from '../../io/concurrency.js';
import { locate, placeAt } from '../../io/locations/index.js';
import type { Destination } from '../../io/locations/location.js';
import { noteStored } from '../../io/locations/store.js';
import type { Workspace } from '../../job/types.js';
import { crewOf } from '../threads/crew.js';
import type { Line } from '../threads/errands.js';

/** A thread must first load the client, which takes as long as sending this much. */
const FIRST_BYTES = 32 << 20;

const newMeter = (): { bytes: number } => ({ bytes: 0 });

/** Gives the version that the bucket has given it. */
export async function upload({ name, built }: { name: string; built: string }, { signal }: Line): Promise<string> {
  let stored: string | undefined;
  await placeAt(name).publish(built, (version) => (stored = version), { signal });
  return stored!;
}

/** The same place, to which a file of this size is sent by a thread if that pays. */
export function sentByThread<Place extends Destination & { name: string }>(
  place: Place,
  size: number,
  workspace: Workspace,
): Place | Destination {
  const { name, label, canRename } = place;
  if (!locate(name).isBucket) return place;
  const crew = workspace.shared(crewOf);
  if (crew.cores < MIN_CORES_TO_SPREAD || (workspace.shared(newMeter).bytes += size) < FIRST_BYTES) return place;
  const publish: Destination['publish'] = async (built, record) => {
    const version = await crew.onThread('upload', { name, built });
    noteStored(name, { size, version });
    record(version);
  };
  return { label, canRename, exists: () => place.exists(), publish };
}
