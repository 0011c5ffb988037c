// The one way in which a job's results are guarded, replaced and published.
import { existsSync } from 'node:fs';
import { join } from 'node:path';
import { listSome, RefusedError } from '../../io/errors.js';
import { flushInGroup } from '../../io/fs/flush.js';
import type { Destination, PublishSettings } from '../../io/locations/location.js';

/** A place for a result, with what the job has on record for it. */
export interface ResultSlot {
  place: Destination;
  /** Why whatever is there is not this job's to replace. Undefined if it is. */
  conflict(): string | undefined;
  /** For --overwrite: what is there may be replaced, and does not count as done. */
  takeOver(): void;
}

export interface Claimant {
  /** Throws if another run has taken the task over. It comes before each change to the output or the records. */
  assertClaim(): void;
}

export interface Publisher extends PublishSettings, Claimant {
  /** Whether no item is at work any more, so that a flush need not wait for others to join it. */
  isIdle?(): boolean;
}

export const NOT_OURS = 'this job did not write it';

export function refuseForeign(slots: readonly ResultSlot[], canAdopt = false): void {
  const conflicts = slots.flatMap((slot) => {
    const conflict = slot.conflict();
    return conflict ? [`${slot.place.label}: ${conflict}`] : [];
  });
  if (conflicts.length === 0) return;
  const adopt = canAdopt ? ', or --adopt to keep those that are complete' : '';
  throw new RefusedError(`results are in the way:${listSome(conflicts)}\nUse --overwrite to replace them${adopt}.`);
}

/** How a result is put on record. */
export interface Recorder {
  /** Says on record that the place is the job's, before anything is put there. Gives the files to flush for that. */
  reserve?(): Promise<string[]> | string[];
  /** `stored` is the version that a bucket has given it. */
  record(stored?: string): void;
}

async function refuseOthersFiles(place: Destination, built: string): Promise<void> {
  const others = place.isOwn ? (await place.children!()).filter((name) => !place.isOwn!(name)) : [];
  const clash = others.find((name) => existsSync(join(built, name)));
  if (clash) throw new Error(`${place.label}/${clash} is in the way, and ${NOT_OURS}; move it somewhere else`);
}

/**
 * Reserves a result's place, flushes both, moves the result there, and records it. So a kill or a power cut at any point
 * leaves it done or unfinished, and never a file that the job does not know for its own.
 */
export async function publish(
  slot: Omit<ResultSlot, 'takeOver'>,
  built: string,
  recorder: Recorder,
  publisher: Publisher,
): Promise<void> {
  const { place } = slot;
  const conflict = slot.conflict();
  if (conflict && (await place.exists())) throw new Error(`${place.label} appeared during the run, and ${conflict}`);
  await refuseOthersFiles(place, built);
  publisher.assertClaim();
  const reserved = (await recorder.reserve?.()) ?? [];
  if (publisher.fsync) await flushInGroup(place.canRename ? [built, ...reserved] : reserved, publisher.isIdle?.());
  publisher.assertClaim();
  const recordIfOurs = (stored?: string): void => {
    publisher.assertClaim();
    recorder.record(stored);
  };
  return place.publish(built, recordIfOurs, publisher);
}
