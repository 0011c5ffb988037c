// Decides which entries go to which device next, and what a failure means. It does no I/O.

export interface Chunk {
  entries: number[];
  /** Runs in a row that finished none of its entries, and the devices that they ran on. */
  failures: number;
  failedOn: Set<string>;
  /** Whether its first entry, the likely culprit, has been split off already, and the rest still failed. */
  wasPeeled?: boolean;
  isProbe?: boolean;
}

interface Health {
  hasWorked: boolean;
  /** Runs in a row that finished nothing, and those of them whose entries then worked elsewhere. */
  failures: number;
  strikes: number;
}

interface SchedulerSettings {
  /** The device of each worker. */
  devices: readonly string[];
  chunkSize: number | undefined;
  retries: number;
  /** Tries every entry, even if the program seems to fail on all. */
  keepGoing?: boolean;
}

const MIN_DEFAULT_CHUNK = 16;
const STRIKES_TO_RETIRE = 2;
const FAILURES_TO_PAUSE = 3;
const PROBES = { atStart: 8, later: 24 };

const newChunk = (entries: number[]): Chunk => ({ entries, failures: 0, failedOn: new Set() });

export class Scheduler {
  /** The entries that were given up, with why. */
  readonly failed = new Map<number, string>();
  /** The entries that have failed in a chunk of their own, whether or not they were given up. */
  readonly tried = new Set<number>();
  readonly retired = new Set<string>();
  /** The program's error, once it is known to fail on everything. */
  fatal: string | undefined;
  private readonly health: Map<string, Health>;
  private queue: Chunk[] = [];
  /** The entries from here on have not been handed out, except as probes. */
  private next = 0;
  private readonly probed = new Set<number>();
  private failuresInARow = 0;
  private probesLeft = 0;

  /** The entries are the numbers below `total`. */
  constructor(
    private readonly total: number,
    private readonly settings: SchedulerSettings,
  ) {
    this.health = new Map(settings.devices.map((device) => [device, { hasWorked: false, failures: 0, strikes: 0 }]));
  }

  /**
   * Work for a free device, or undefined if it should wait. A device that keeps failing waits while the others try
   * its chunks, or it would eat the queue. `mustWork` says that nothing else is running or could be started.
   */
  take(device: string, mustWork: boolean): Chunk | undefined {
    if (this.fatal !== undefined || this.retired.has(device)) return undefined;
    const others = [...this.health].filter(([other]) => !this.retired.has(other));
    const isPaused =
      this.health.get(device)!.failures >= FAILURES_TO_PAUSE &&
      others.some(([, { failures }]) => failures < FAILURES_TO_PAUSE);
    if (isPaused && !mustWork) return undefined;
    const suits = ({ failedOn }: Chunk): boolean =>
      !failedOn.has(device) || others.every(([other]) => failedOn.has(other));
    const index = this.queue.findIndex(suits);
    if (index >= 0) return this.queue.splice(index, 1)[0];
    const entries: number[] = [];
    for (const size = this.chunkSize(); entries.length < size && this.next < this.total; this.next++)
      if (!this.probed.has(this.next)) entries.push(this.next);
    return entries.length > 0 ? newChunk(entries) : undefined;
  }

  /**
   * `left` are the chunk's entries that still have no valid output. Of those, `doubted` had a file that does not count
   * because the run failed. They get a chunk of their own, which is likely to succeed without the others.
   */
  report(chunk: Chunk, device: string, left: number[], cause: string, doubted: readonly number[] = []): void {
    const gotSomewhere = left.length < chunk.entries.length;
    if (gotSomewhere) this.noteSuccess(chunk, device);
    if (doubted.length > 0 && doubted.length < left.length) {
      const isDoubted = new Set(doubted);
      this.queue.unshift(newChunk([...doubted]), newChunk(left.filter((entry) => !isDoubted.has(entry))));
      return;
    }
    if (gotSomewhere && left.length > 0) this.queue.unshift(newChunk(left));
    if (gotSomewhere) return;
    const health = this.health.get(device)!;
    health.failures++;
    // A device that works has failed on it too, so the fault is the chunk's.
    if (health.hasWorked) for (const other of chunk.failedOn) this.health.get(other)!.failures = 0;
    const wasProbe = chunk.isProbe;
    if (left.length === 1) this.tried.add(left[0]);
    Object.assign(chunk, { failures: chunk.failures + 1, isProbe: false });
    chunk.failedOn.add(device);
    const isDeviceCleared =
      health.hasWorked ||
      chunk.failedOn.size >= 3 ||
      [...this.health.keys()].every((other) => chunk.failedOn.has(other) || this.retired.has(other));
    if (left.length > 1 && chunk.failures >= Math.min(2, this.settings.retries + 1))
      this.queue.unshift(...this.split(chunk));
    else if (left.length === 1 && chunk.failures > this.settings.retries && isDeviceCleared)
      this.failed.set(left[0], cause);
    else this.queue.unshift(chunk);
    this.queue.sort((a, b) => Number(b.isProbe ?? false) - Number(a.isProbe ?? false));
    if (wasProbe && this.probesLeft > 0 && --this.probesLeft === 0) this.fatal = cause;
    else if (++this.failuresInARow >= 2 * this.settings.devices.length + 2 && this.probesLeft === 0) this.sendProbes();
  }

  /** Large at first, so that the model is loaded few times; small at the end, so that workers end together. */
  private chunkSize(): number {
    const workers = this.settings.devices.length;
    const least = Math.max(
      Math.ceil(this.total / (12 * workers)),
      Math.min(MIN_DEFAULT_CHUNK, Math.floor(this.total / workers)),
    );
    return this.settings.chunkSize ?? Math.max(least, Math.ceil((this.total - this.next) / (3 * workers)));
  }

  private noteSuccess(chunk: Chunk, device: string): void {
    this.health.set(device, { hasWorked: true, failures: 0, strikes: 0 });
    this.failuresInARow = 0;
    this.probesLeft = 0;
    this.fatal = undefined;
    for (const queued of this.queue) queued.isProbe = false;
    for (const other of chunk.failedOn) {
      if (other !== device && ++this.health.get(other)!.strikes >= STRIKES_TO_RETIRE && !this.retired.has(device))
        this.retired.add(other);
    }
  }

  /** Most programs work in order, so the first entry is the likely culprit. If it was not, halving finds it. */
  private split({ entries, wasPeeled }: Chunk): Chunk[] {
    const at = wasPeeled ? entries.length >> 1 : 1;
    const pieces = [entries.slice(0, at), entries.slice(at)];
    return pieces.map((piece) => ({ ...newChunk(piece), wasPeeled: true, failures: piece.length > 1 ? 1 : 0 }));
  }

  /** Tries single entries from all over the manifest. Only if those fail too is it the program, and not the entries. */
  private sendProbes(): void {
    const count = [...this.health.values()].some(({ hasWorked }) => hasWorked) ? PROBES.later : PROBES.atStart;
    const queued = this.queue.flatMap(({ entries }) => entries);
    const waiting = queued.length + this.total - this.next;
    if (waiting < count || this.settings.keepGoing) return;
    const spread = Array.from({ length: count }, (_, i) => Math.floor(((i + ((i * 0.618) % 1)) * waiting) / count));
    // New entries are usually at the end.
    const places = this.probed.size === 0 ? spread.with(-1, waiting - 1) : spread;
    const picked = new Set<number>();
    for (const place of places) {
      let entry = queued[place] ?? this.next + place - queued.length;
      while (place >= queued.length && (this.probed.has(entry) || picked.has(entry))) entry++;
      if (entry < this.total) picked.add(entry);
    }
    if (picked.size < count) return;
    for (const entry of picked) this.probed.add(entry);
    const without = (entries: number[]): number[] => entries.filter((entry) => !picked.has(entry));
    const rest = this.queue
      .map((chunk) => ({ ...chunk, entries: without(chunk.entries) }))
      .filter(({ entries }) => entries.length > 0);
    this.queue = [...[...picked].map((entry) => ({ ...newChunk([entry]), isProbe: true })), ...rest];
    this.probesLeft = picked.size;
  }
}
