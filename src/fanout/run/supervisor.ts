// The two ways to have a program do a list of entries.
import { closeSync, openSync, rmSync, writeFileSync } from 'node:fs';
import { copyRange, withFile } from '../../io/fs/files.js';
import type { Performance, WorkerGroup } from './worker-group.js';
import type { Slot } from '../../io/process/devices.js';
import { PRIVATE_MODE } from '../../job/store/format.js';
import { FANOUT_TUNING } from '../../options/commands/fanout.js';
import type { Entries } from '../manifest/entries.js';
import { copyEntries } from '../manifest/read.js';
import { Handout } from './handout.js';
import { Scheduler } from './scheduler.js';

export interface Supervision {
  /** The entries that have no valid output. */
  pending: Entries;
  /** A path that temporary manifests can start with. */
  scratch: string;
  onFailed: (entry: number, cause: string) => void;
}

interface SupervisionResult {
  /** Why some entries are left undone, or undefined if none is. */
  problem: string | undefined;
  /** The entries that are known to fail by themselves. */
  tried: Iterable<number>;
}

const NO_OUTPUT = 'the program ended well, but left no valid output for it';

function causeOf({ failures, doubted }: Performance): string {
  const cause = failures.findLast(Boolean) ?? NO_OUTPUT;
  return doubted.length > 0 ? `${cause}; so what it wrote may be cut, and was set aside` : cause;
}

/** Writes a chunk's manifest to `fd`. `places` index the lines in the file `lines`, and neighbours are copied in one go. */
function writeChunk(fd: number, places: readonly number[], lines: number, ends: Float64Array): void {
  for (let i = 0; i < places.length; i++) {
    const start = ends[places[i] - 1] ?? 0;
    while (places[i + 1] === places[i] + 1) i++;
    copyRange(lines, start, ends[places[i]] - start, fd);
  }
}

/** Hands small manifests to whichever team is free. A team is one worker, or several that each pick their share. */
export async function superviseChunks(
  group: WorkerGroup,
  { pending, scratch, onFailed }: Supervision,
  teams: readonly (readonly Slot[])[] = group.settings.slots.map((slot) => [slot]),
): Promise<SupervisionResult> {
  const ends = await copyEntries(group.outputs.manifest, pending, `${scratch}.jsonl`, group.control.signal);
  const lines = openSync(`${scratch}.jsonl`, 'r');
  const { retries = FANOUT_TUNING.retries.default, chunkSize, keepGoing } = group.settings.tuning;
  const devices = teams.map(([{ device }]) => device);
  // The scheduler counts in places among the pending entries, which is also where their lines are.
  const scheduler = new Scheduler(pending.length, { devices, chunkSize, retries, keepGoing });
  const busy = new Map<Slot, Promise<void>>();
  const errors: unknown[] = [];
  let started = 0;

  const start = (team: readonly Slot[], mustWork: boolean): void => {
    const [slot] = team;
    const chunk = errors.length > 0 || busy.has(slot) ? undefined : scheduler.take(slot.device, mustWork);
    if (!chunk) return;
    const work = async (): Promise<void> => {
      const manifest = `${scratch}-chunk-${started++}.jsonl`;
      writeFileSync(manifest, '', { mode: PRIVATE_MODE });
      withFile(manifest, (fd) => writeChunk(fd, chunk.entries, lines, ends), 'w');
      const entries = new Uint32Array(chunk.entries).map((place) => pending[place]);
      const handout = new Handout(group.outputs, entries, manifest);
      const performance = await group.perform(team.slice(0, entries.length), entries, manifest, handout);
      const { left, doubted } = performance;
      const placesOf = (some: Entries): number[] => {
        let matched = 0; // both lists are in order
        return chunk.entries.filter((place) => pending[place] === some[matched] && ++matched);
      };
      scheduler.report(chunk, slot.device, placesOf(left), causeOf(performance), placesOf(doubted));
      if (scheduler.failed.has(chunk.entries[0])) onFailed(left[0], scheduler.failed.get(chunk.entries[0])!);
      for (const device of scheduler.retired) group.retire(device);
      rmSync(manifest);
    };
    const ended = work().catch((error: unknown) => void errors.push(error));
    busy.set(
      slot,
      ended.finally(() => busy.delete(slot)),
    );
  };

  for (;;) {
    for (const team of teams) start(team, false);
    for (const team of teams) if (busy.size === 0) start(team, true);
    if (busy.size === 0) break;
    await Promise.race(busy.values());
  }
  closeSync(lines);
  if (errors.length > 0) throw errors[0];
  const { fatal, failed, tried } = scheduler;
  const problem = fatal
    ? `stopped early, since it fails on every entry that was tried: ${fatal}\n--keep-going tries every entry.`
    : [...failed.values()].at(-1);
  return { problem, tried: [...tried].map((place) => pending[place]) };
}

/** Starts the program once for each worker, to pick its own chunk; and again, while that gets anywhere. */
export async function superviseRounds(group: WorkerGroup, supervision: Supervision): Promise<SupervisionResult> {
  const { retries = FANOUT_TUNING.retries.default, keepManifest, keepGoing } = group.settings.tuning;
  const { scratch, onFailed } = supervision;
  let { pending } = supervision;
  const { manifest } = group.outputs;
  const retired: string[] = [];
  /** By device, the rounds that it has failed. A device that has ever worked is not in here. */
  const strikes = new Map(group.settings.slots.map(({ device }) => [device, 0]));
  let cause = NO_OUTPUT;
  let mayBeCut = false;
  for (let round = 0, idleRounds = 0; pending.length > 0 && idleRounds <= retries; round++) {
    const isWhole = keepManifest || (manifest.isPlain && pending.length === manifest.ids.length);
    // The handout always takes the copy: if the manifest itself were edited, its lines would meet the wrong names.
    const copy = `${scratch}-round-${round}.jsonl`;
    await copyEntries(manifest, pending, copy, group.control.signal);
    const handout = new Handout(group.outputs, pending, copy);
    const usable = group.settings.slots.filter(({ device }) => !retired.includes(device));
    const chunks = isWhole ? usable.length : Math.min(usable.length, pending.length);
    // Chunks move on to the next device each round, which tells a bad device from a bad entry.
    const slots = Array.from({ length: chunks }, (_, chunk) => usable[(chunk + round) % usable.length]);
    const entries = isWhole ? group.outputs.all : pending;
    group.newRound();
    const performance = await group.perform(slots, entries, isWhole ? manifest.path : copy, handout);
    const { failures, left, doubted } = performance;
    rmSync(copy);
    for (const [chunk, { device }] of slots.entries()) {
      if (!failures[chunk]) strikes.delete(device);
      else if (strikes.has(device)) strikes.set(device, strikes.get(device)! + 1);
    }
    for (const [device, count] of strikes) {
      if (count < 2 || retired.includes(device) || usable.every((slot) => strikes.has(slot.device))) continue;
      retired.push(device);
      group.retire(device);
    }
    idleRounds = left.length < pending.length ? 0 : idleRounds + 1;
    cause = causeOf(performance);
    mayBeCut = doubted.length > 0;
    pending = left;
    // More rounds would set the same files aside again, or stop at the same entry. Smaller manifests get past that.
    const isStuck = (mayBeCut && (round > 0 || retries === 0)) || (keepGoing && idleRounds > 0);
    if (isStuck && !keepManifest && pending.length > 1) {
      const team = usable.filter(({ device }) => !retired.includes(device));
      return superviseChunks(group, { ...supervision, pending }, [team]);
    }
  }
  for (const entry of pending) onFailed(entry, cause);
  const advice = mayBeCut
    ? 'Pass --check, or have the program rename its outputs into place, and a crash costs no finished file.'
    : 'One entry may be blocking the rest of its chunk: put {chunk_manifest} in the command, and a bad entry costs only itself.';
  const problem = cause === NO_OUTPUT ? cause : `${cause}\n${advice}`;
  return { problem: pending.length > 0 ? problem : undefined, tried: pending };
}
