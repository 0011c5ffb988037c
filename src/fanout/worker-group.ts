// The workers of one node: starts them, follows their outputs, and settles what they have done.
import * as fs from 'node:fs';
import { join, relative } from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import type { Control } from '../io/control.js';
import type { Slot } from './devices.js';
import { isReadableFormat } from './output-check.js';
import { moveAside, type Outputs } from './outputs.js';
import { type Death, findSuspects, notesFolder, readNotes } from './suspects.js';
import { type Program, runWorker } from './worker.js';

export interface WorkerGroupSettings {
  program: Program;
  slots: readonly Slot[];
  staggerSeconds: number;
  stallSeconds: number | undefined;
  jobFolder: string;
  /** The prefix of this node's logs and notes in the job folder. */
  name: string;
}

/** One start of the program. It is given `entries`, in `manifest`, and does chunk number `chunk` of `chunks`. */
export interface Assignment {
  slot: Slot;
  entries: readonly number[];
  manifest: string;
  chunk: number;
  chunks: number;
}

export type WorkerExit = Death & { failure: string | undefined };

const LOOKS_PER_TICK = 2000;
const asidePath = (jobFolder: string, outputFolder: string, path: string): string =>
  join(jobFolder, 'set-aside', relative(outputFolder, path));

/** Sets aside what workers were writing when shardmill itself was killed: those of one node, or of all. */
export function recoverFromKill(jobFolder: string, outputFolder: string, name = ''): void {
  for (const { note, suspects } of readNotes(jobFolder, name)) {
    for (const path of suspects) moveAside(path, asidePath(jobFolder, outputFolder, path));
    fs.rmSync(note);
  }
}

export class WorkerGroup {
  /** By entry: whether its file has appeared since it was handed out. */
  private readonly isSeen: Uint8Array;
  private seen = 0;
  private readonly running = new Map<Slot, { entries: readonly number[]; looked: number }>();
  private readonly states: string[];
  private readonly started = new Set<Slot>();
  private nextStartAt = 0;

  constructor(
    readonly outputs: Outputs,
    readonly settings: WorkerGroupSettings,
    readonly control: Control,
  ) {
    this.isSeen = new Uint8Array(outputs.manifest.ids.length);
    this.states = settings.slots.map(() => 'idle');
  }

  /** Outputs that have appeared. Those of running workers are not checked yet. */
  get made(): number {
    return this.seen;
  }

  get detail(): string {
    return this.settings.slots.map(({ label, number }) => `${label} ${this.states[number]}`).join(', ');
  }

  retire(device: string): void {
    const slots = this.settings.slots.filter(
      (slot) => slot.device === device && this.states[slot.number] !== 'retired',
    );
    for (const { number } of slots) this.states[number] = 'retired';
    if (slots.length > 0)
      this.control.onNotice?.(`retiring ${slots[0].label}: the program fails on it, and works on the others`);
  }

  /** Forgets which workers have started, so that their next starts are staggered again. */
  newRound(): void {
    this.started.clear();
  }

  /** Follows new files until the returned function is called. The folder is never listed for that. */
  follow(onTick: () => void): () => void {
    let watcher: fs.FSWatcher | undefined;
    try {
      watcher = fs
        .watch(this.outputs.folder, (_, name) => this.look(this.outputs.entryNamed(name ?? '')))
        .on('error', () => undefined);
    } catch {
      // The system is out of watches. Looking in turns, as for subfolders, is only slower.
    }
    const timer = setInterval(() => {
      for (const work of this.running.values()) {
        for (let i = 0; i < Math.min(work.entries.length, LOOKS_PER_TICK / this.running.size); i++)
          this.look(work.entries[work.looked++ % work.entries.length]);
      }
      onTick();
    }, 1000);
    return () => {
      watcher?.close();
      clearInterval(timer);
    };
  }

  setAside(entry: number): void {
    const path = this.outputs.pathOf(entry);
    moveAside(path, asidePath(this.settings.jobFolder, this.outputs.folder, path));
  }

  /** Runs these, which all have the same entries, to their end. Gives how each ended, and the entries left undone. */
  async perform(assignments: readonly Assignment[]): Promise<{ exits: WorkerExit[]; left: number[] }> {
    const { entries, slot } = assignments[0];
    const paths = isReadableFormat(this.outputs.naming.pattern) ? [] : entries.map(this.outputs.pathOf);
    const note = join(notesFolder(this.settings.jobFolder), `${this.settings.name}-${slot.number}.json`);
    if (paths.length > 0) {
      fs.mkdirSync(notesFolder(this.settings.jobFolder), { recursive: true });
      fs.writeFileSync(
        note,
        JSON.stringify({
          paths,
          deaths: assignments.map(({ chunk, chunks }) => ({ chunk, chunks, startedAt: Date.now() })),
        }),
      );
    }
    const results = await Promise.allSettled(assignments.map((assignment) => this.run(assignment)));
    const exits = results.flatMap((result) => (result.status === 'fulfilled' ? [result.value] : []));
    const suspects = new Set(exits.filter(({ failure }) => failure).flatMap((death) => findSuspects(paths, death)));
    for (const index of suspects) this.setAside(entries[index]);
    fs.rmSync(note, { force: true });
    this.control.signal?.throwIfAborted();
    for (const result of results) if (result.status === 'rejected') throw result.reason;
    const left = await this.outputs.findUndone(entries, { signal: this.control.signal }, (entry, cause) => {
      this.control.onNotice?.(`setting aside ${this.outputs.pathOf(entry)}: ${cause}`);
      this.setAside(entry);
    });
    for (const entry of entries) this.mark(entry, 1);
    for (const entry of left) this.mark(entry, 0);
    return { exits, left };
  }

  /** Sets the entries that are to be made. Only those count towards `made`. */
  expect(pending: readonly number[]): void {
    this.isSeen.fill(1);
    for (const entry of pending) this.isSeen[entry] = 0;
  }

  private mark(entry: number, value: 0 | 1): void {
    this.seen += value - this.isSeen[entry];
    this.isSeen[entry] = value;
  }

  private look(entry: number | undefined): void {
    if (entry !== undefined && !this.isSeen[entry] && fs.existsSync(this.outputs.pathOf(entry))) this.mark(entry, 1);
  }

  private async run({ slot, entries, manifest, chunk, chunks }: Assignment): Promise<WorkerExit> {
    const { program, staggerSeconds, stallSeconds, jobFolder, name } = this.settings;
    const { signal, onNotice } = this.control;
    const setState = (state: string): void => {
      if (this.states[slot.number] !== 'retired') this.states[slot.number] = state;
    };
    if (!this.started.has(slot)) {
      this.started.add(slot);
      const startAt = Math.max(Date.now(), this.nextStartAt);
      this.nextStartAt = startAt + staggerSeconds * 1000;
      setState('waiting');
      await sleep(startAt - Date.now(), undefined, { signal });
    }
    setState('busy');
    this.running.set(slot, { entries, looked: 0 });
    const startedAt = Date.now();
    const timeOf = (entry: number): number =>
      fs.statSync(this.outputs.pathOf(entry), { throwIfNoEntry: false })?.mtimeMs ?? 0;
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
      log: join(jobFolder, 'worker_logs', `${name}-${slot.number}.log`),
      onLine: (line) => onNotice?.(`[${slot.label}] ${line}`),
      stallSeconds,
      lastOutputAt: () => entries.reduce((latest, entry) => Math.max(latest, timeOf(entry)), 0),
      signal,
    }).finally(() => this.running.delete(slot));
    setState(failure ? 'failed' : 'idle');
    if (failure && !signal?.aborted) onNotice?.(`${slot.label}: ${failure}`);
    return { chunk, chunks, startedAt, endedAt: Date.now(), failure };
  }
}
