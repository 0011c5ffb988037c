// The workers of one node: starts them, follows their outputs, and settles what they have done.
import { existsSync, realpathSync } from 'node:fs';
import { join, relative } from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import type { Control } from '../../io/control.js';
import { FANOUT_TUNING, type FanoutTuning } from '../../options/commands/fanout.js';
import { type Expected, filesHeldByWorkers } from './background.js';
import type { Handout } from './handout.js';
import { Harvest } from './harvest.js';
import { STATE } from '../records/ledger.js';
import type { Recorder } from '../records/recorder.js';
import type { Slot } from '../../io/process/devices.js';
import { type Entries, entriesWhere } from '../manifest/entries.js';
import { FolderWatch } from './folder-watch.js';
import { changedAt, UNFINISHED, writeNote } from './in-flight.js';
import type { Outputs } from '../outputs.js';
import { setAside } from './set-aside.js';
import { type Program, runWorker } from './worker.js';

interface WorkerGroupSettings {
  program: Program;
  slots: readonly Slot[];
  tuning: FanoutTuning;
  jobFolder: string;
  /** The prefix of this node's logs and notes in the job folder. */
  node: string;
}

/** What went wrong with one start of the program, or undefined. */
type Outcome = string | undefined;

export interface Performance {
  /** By slot. */
  failures: Outcome[];
  /** The entries that still have no valid output. */
  left: Entries;
  /** Those of `left` whose files were set aside only because they may be cut. */
  doubted: Entries;
}

const TICK_MS = 500;
const LOOKS_PER_TICK = 1000;

export class WorkerGroup {
  /** By entry: whether its file has appeared since it was handed out. */
  private readonly isSeen: Uint8Array;
  /** How many outputs have appeared. Those of running workers are not checked yet. */
  made = 0;
  /** The devices that have been retired. */
  readonly retired = new Set<string>();
  private readonly running = new Map<Slot, { entries: Entries; looked: number }>();
  private readonly states: string[];
  private readonly started = new Set<Slot>();
  private nextStartAt = 0;
  private readonly watch: FolderWatch;
  private readonly harvests = new Set<Harvest>();
  private readonly wasSetAside: Uint8Array;

  constructor(
    readonly outputs: Outputs,
    readonly settings: WorkerGroupSettings,
    readonly control: Control,
    private readonly recorder: Recorder,
  ) {
    this.wasSetAside = new Uint8Array(outputs.manifest.ids.length);
    this.isSeen = new Uint8Array(outputs.manifest.ids.length);
    this.watch = new FolderWatch(outputs);
    this.states = settings.slots.map(() => 'idle');
  }

  get detail(): string {
    const stateOf = (slot: Slot): string => (this.retired.has(slot.device) ? 'retired' : this.states[slot.number]);
    return this.settings.slots.map((slot) => `${slot.label} ${stateOf(slot)}`).join(', ');
  }

  retire(device: string): void {
    if (this.retired.has(device)) return;
    this.retired.add(device);
    const { label } = this.settings.slots.find((slot) => slot.device === device)!;
    this.control.onNotice?.(`retiring ${label}: the program fails on it, and works on the others`);
  }

  /** Forgets which workers have started, so that their next starts are staggered again. */
  newRound(): void {
    this.started.clear();
  }

  /** Follows new files until the returned function is called. The folder is never listed for that. */
  follow(onTick: () => void): () => void {
    this.watch.start((entry) => this.look(entry));
    const timer = setInterval(() => {
      for (const work of this.running.values()) {
        for (let i = 0; i < Math.min(work.entries.length, LOOKS_PER_TICK / this.running.size); i++)
          this.look(work.entries[work.looked++ % work.entries.length]);
      }
      let held: { paths: string[] | undefined } | undefined;
      const heldFiles = (): string[] | undefined => (held ??= { paths: filesHeldByWorkers() }).paths;
      for (const harvest of this.harvests) harvest.gather(heldFiles, this.control.signal);
      onTick();
    }, TICK_MS);
    return () => {
      this.watch.close();
      clearInterval(timer);
    };
  }

  /** Starts the program on each slot, for its chunk of `entries`, which `manifest` lists. Then checks their outputs. */
  async perform(slots: readonly Slot[], entries: Entries, manifest: string, handout: Handout): Promise<Performance> {
    const { outputs, settings, control } = this;
    const withoutRenamed = async (some: Entries): Promise<Entries> =>
      handout.withoutReceipts(await this.watch.withoutRenamed(some));
    const harvest = new Harvest(outputs, entries, slots.length, withoutRenamed, this.recorder);
    const title = `${settings.node}-${slots[0].number}`;
    const removeNote =
      outputs.areAllChecked || harvest.earlier.length === 0
        ? undefined
        : writeNote(
            settings.jobFolder,
            title,
            outputs.folder,
            Array.from(harvest.earlier, outputs.nameOf),
            harvest.since,
          );
    this.harvests.add(harvest);
    const runs = slots.map((slot, chunk) => this.run(slot, harvest, manifest, handout, chunk, slots.length));
    await Promise.allSettled(runs);
    this.harvests.delete(harvest);
    const { left, causes } = await harvest.finish(control);
    const revoked = entriesWhere(left, (entry) => this.recorder.states[entry] !== STATE.started);
    const revoking = this.recorder.mark(revoked, 'started');
    await revoking.catch(() => undefined);
    // No claim is checked: our own workers may have cut these files, and a run that took over would count them as done.
    setAside(causes, outputs, settings, control, undefined, this.wasSetAside);
    for (const entry of left) if (causes.get(entry) !== undefined) this.mark(entry, 0);
    await revoking;
    removeNote?.();
    await handout.remove();
    control.signal?.throwIfAborted();
    const failures = await Promise.all(runs);
    for (const entry of entries) this.mark(entry, 1);
    for (const entry of left) this.mark(entry, 0);
    return { failures, left, doubted: entriesWhere(left, (entry) => causes.get(entry) === UNFINISHED) };
  }

  /** Sets the entries that are to be made. Only those count towards `made`. */
  expect(pending: Entries): void {
    this.isSeen.fill(1);
    for (const entry of pending) this.isSeen[entry] = 0;
  }

  isMade(entry: number): boolean {
    return this.isSeen[entry] === 1;
  }

  private mark(entry: number, value: 0 | 1): void {
    this.made += value - this.isSeen[entry];
    this.isSeen[entry] = value;
  }

  private look(entry: number): void {
    if (this.isSeen[entry] || !existsSync(this.outputs.pathOf(entry))) return;
    this.mark(entry, 1);
    for (const harvest of this.harvests) harvest.onAppeared(entry);
  }

  private lastChange(entries: Entries): number {
    const { outputs } = this;
    return outputs.candidates(entries).reduce((latest, entry) => Math.max(latest, changedAt(outputs.pathOf(entry))), 0);
  }

  private expectedOf(entries: Entries, isOnlyWriter: boolean): Expected {
    const { outputs } = this;
    return {
      isOnlyWriter,
      lastChangeAt: () => this.lastChange(entries),
      isOutput: (path) => {
        const entry = outputs.entryNamed(relative(realpathSync(outputs.folder), path));
        return entry !== undefined && entries.includes(entry);
      },
      state: async () => {
        let whole = 0;
        let there = 0;
        await outputs.check(outputs.candidates(entries), { signal: this.control.signal }, undefined, (_, verdict) => {
          if (verdict.state !== 'valid') return;
          there++;
          if (!verdict.mayBeCut) whole++;
        });
        return whole === entries.length ? 'whole' : there === entries.length ? 'there' : 'missing';
      },
    };
  }

  private async run(
    slot: Slot,
    harvest: Harvest,
    manifest: string,
    handout: Handout,
    chunk: number,
    chunks: number,
  ): Promise<Outcome> {
    const { entries } = harvest;
    const { program, tuning, jobFolder, node } = this.settings;
    const { signal, onNotice } = this.control;
    if (!this.started.has(slot)) {
      this.started.add(slot);
      const startAt = Math.max(Date.now(), this.nextStartAt);
      this.nextStartAt = startAt + (tuning.stagger ?? FANOUT_TUNING.stagger.default) * 1000;
      this.states[slot.number] = 'waiting';
      await sleep(Math.max(0, startAt - Date.now()), undefined, { signal });
    }
    this.states[slot.number] = 'busy';
    this.running.set(slot, { entries, looked: 0 });
    const failure = await runWorker({
      program,
      slot,
      values: {
        manifest,
        chunk_manifest: manifest,
        output_dir: this.outputs.folder,
        chunk: String(chunk),
        chunks: String(chunks),
        device: slot.device,
      },
      env: handout.envOf(chunk, chunks),
      log: join(jobFolder, 'worker_logs', `${node}-${slot.number}.log`),
      onLine: (line) => onNotice?.(`[${slot.label}] ${line}`),
      stallSeconds: tuning.stallTimeout,
      expected: this.expectedOf(entries, chunks === 1),
      onStart: (mayHaveFailed) => harvest.onStart(mayHaveFailed),
      onFailure: (ending) => harvest.onFailure(ending),
      signal,
    }).finally(() => this.running.delete(slot));
    this.states[slot.number] = failure ? 'failed' : 'idle';
    if (failure && !signal?.aborted) onNotice?.(`${slot.label}: ${failure}`);
    return failure;
  }
}
