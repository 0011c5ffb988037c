// Decides which files of one start of the program count, and has them recorded. Those that are known to be finished are
// recorded while it runs, so that a kill or a power cut costs little.
import { realpathSync } from 'node:fs';
import { relative } from 'node:path';
import type { Control } from '../../io/control.js';
import { hasHoles, mayBeUnfilled } from '../check/unfilled.js';
import { Causes, type Entries, entriesWhere, placeIn } from '../manifest/entries.js';
import type { Doubt, Outputs } from '../outputs.js';
import { STATE } from '../records/ledger.js';
import type { Recorder } from '../records/recorder.js';
import { changedAt, UNFINISHED } from './in-flight.js';

/** Formats that are whole after each piece that is added to them, or that a `with` block closes after an exception. */
const CAN_LOOK_WHOLE = /\.(npy|wav|json|npz|parquet|tar)$/i;
/** Where several workers share the entries, the file that one has in hand may be this much older than the newest. */
const SHARED_WINDOW_MS = 2000;
const MAX_WAITING = 100_000;

export type Ending = 'crashed' | 'stopped';

export class Harvest {
  /** By place in `entries`: when the file had last changed as it was recorded, or 0. */
  private readonly recordedAt: Float64Array;
  /** By place: whether the file was there when a worker failed. */
  private readonly isExposed: Uint8Array;
  private readonly endings = new Set<Ending>();
  private readonly waiting = new Set<number>();
  /** Those that a worker had open or mapped at the last look. */
  private held = new Set<number | undefined>();
  /** Those that no worker had at the last look. A script may outlive its stopped program, so one look proves nothing. */
  private letGo = new Set<number>();
  private readonly failureChecks: (() => boolean)[] = [];
  private readonly windowMs: number;
  private gathering: Promise<void> | undefined;
  /** The entries that were made before this start, and when the last of them changed. */
  readonly earlier: Entries;
  readonly since: number = 0;

  constructor(
    private readonly outputs: Outputs,
    readonly entries: Entries,
    workers: number,
    private readonly withoutRenamed: (entries: Entries) => Promise<Entries>,
    private readonly recorder: Recorder,
  ) {
    this.recordedAt = new Float64Array(entries.length);
    this.isExposed = new Uint8Array(entries.length);
    this.windowMs = workers > 1 ? SHARED_WINDOW_MS : 0;
    this.earlier = entriesWhere(entries, (entry) => recorder.states[entry] === STATE.made);
    for (const entry of this.earlier)
      this.since = Math.max(this.since, (this.recordedAt[placeIn(entries, entry)] = this.changedAt(entry)));
  }

  onStart(mayHaveFailed: () => boolean): void {
    this.failureChecks.push(mayHaveFailed);
  }

  onAppeared(entry: number): void {
    if (this.waiting.size < MAX_WAITING && placeIn(this.entries, entry) >= 0) this.waiting.add(entry);
  }

  /** Records the finished ones among the files that have appeared. What goes wrong here will show in `finish`. */
  gather(heldFiles: () => readonly string[] | undefined, signal: AbortSignal | undefined): void {
    if (this.waiting.size === 0 || this.endings.size > 0) return;
    this.gathering ??= this.recordFinished(heldFiles, signal)
      .catch(() => undefined)
      .finally(() => (this.gathering = undefined));
  }

  /** With a static split, a worker may have written any file that is there when it fails. */
  onFailure(ending: Ending): void {
    this.endings.add(ending);
    for (const entry of this.outputs.candidates(this.entries)) {
      const at = this.changedAt(entry);
      const isNew = at > this.since || (at > 0 && placeIn(this.earlier, entry) < 0);
      if (isNew) this.isExposed[placeIn(this.entries, entry)] = 1;
    }
  }

  /** Once the workers have ended. Gives the entries with no valid output, and why each of their files does not count. */
  async finish({ signal }: Control): Promise<{ left: Entries; causes: Causes }> {
    const { outputs, entries, recordedAt, isExposed, recorder } = this;
    await this.gathering;
    const exposed = entriesWhere(entries, (entry) => isExposed[placeIn(entries, entry)] === 1);
    const suspects = await this.withoutRenamed(exposed);
    const isSuspect = (entry: number): boolean => placeIn(suspects, entry) >= 0;
    const isRecorded = (entry: number): boolean => {
      const at = recordedAt[placeIn(entries, entry)];
      return at > 0 && at === this.changedAt(entry);
    };
    const hasCrashed = this.endings.has('crashed');
    const isNew = (entry: number): boolean => placeIn(this.earlier, entry) < 0;
    const cameBack = (entry: number): boolean => recordedAt[placeIn(entries, entry)] > 0 && !isRecorded(entry);
    // Of a program that returns to its files, any may lack a part.
    const doubtsAll = suspects.some((entry) => isNew(entry) && cameBack(entry));
    const looksAgain = (hasCrashed || doubtsAll) && !outputs.settings.check;
    const open = entriesWhere(entries, (entry) => !isRecorded(entry) || (looksAgain && isSuspect(entry)));
    const newest = suspects.reduce((latest, entry) => Math.max(latest, this.changedAt(entry)), 0);
    const doubt: Doubt = (entry, mayBeCut) => {
      if (!isSuspect(entry) || outputs.settings.check) return undefined;
      const path = outputs.pathOf(entry);
      if (mayBeCut || doubtsAll) return UNFINISHED;
      if (!CAN_LOOK_WHOLE.test(path)) return undefined;
      // Writes to a memmap leave its time as it is, and it may have been opened since the last look.
      const windowMs = /\.npy$/i.test(path) ? SHARED_WINDOW_MS : this.windowMs;
      const isInHand = this.held.has(entry) || this.changedAt(entry) >= newest - windowMs;
      return hasCrashed || isInHand || mayBeUnfilled(path) ? UNFINISHED : undefined;
    };
    const causes = new Causes(open);
    // A stop keeps what is finished, but does not wait for a --check.
    const left =
      signal?.aborted && outputs.settings.check
        ? open
        : await outputs.findUndone(open, { signal: outputs.settings.check && signal }, doubt, causes);
    recorder.made(entriesWhere(open, (entry) => placeIn(left, entry) < 0));
    return { left, causes };
  }

  private changedAt(entry: number): number {
    return changedAt(this.outputs.pathOf(entry));
  }

  /** A file is finished if it was renamed into place, or is whole and the program has let go of it and moved on. */
  private async recordFinished(
    heldFiles: () => readonly string[] | undefined,
    signal: AbortSignal | undefined,
  ): Promise<void> {
    const { outputs, waiting } = this;
    const times = new Map([...waiting].map((entry) => [entry, this.changedAt(entry)]));
    const appeared = Uint32Array.from(waiting).sort();
    const written = await this.withoutRenamed(appeared);
    const isRenamed = (entry: number): boolean => placeIn(written, entry) < 0;
    const newest = appeared.reduce((latest, entry) => Math.max(latest, times.get(entry)!), 0);
    const older = entriesWhere(appeared, (entry) => isRenamed(entry) || times.get(entry)! < newest - this.windowMs);
    const held = heldFiles();
    const earlier = this.letGo;
    this.letGo = new Set();
    // A program that has died holds no file, however little of it was written.
    if (this.failureChecks.some((mayHaveFailed) => mayHaveFailed())) return;
    const folder = realpathSync(outputs.folder);
    const inHand = new Set(held?.map((path) => outputs.entryNamed(relative(folder, path))));
    if (held) this.held = inHand;
    const finished: number[] = [];
    const free = entriesWhere(older, (entry) => !inHand.has(entry));
    this.letGo = new Set(free);
    const closed = entriesWhere(free, (entry) => isRenamed(entry) || earlier.has(entry));
    await outputs.check(closed, { signal }, undefined, (entry, verdict) => {
      if (this.changedAt(entry) !== times.get(entry)) return;
      waiting.delete(entry);
      if (verdict.state !== 'valid') return;
      const isProved = isRenamed(entry) || outputs.settings.check !== undefined;
      if (!isProved && (verdict.mayBeCut || (held ? hasHoles : mayBeUnfilled)(outputs.pathOf(entry)))) return;
      finished.push(entry);
    });
    if (this.endings.size > 0) return;
    for (const entry of finished) this.recordedAt[placeIn(this.entries, entry)] = times.get(entry)!;
    this.recorder.made(Uint32Array.from(finished));
  }
}
