// Bounds the videos that lie on disk waiting for a decoder.
import { freeBytes } from '../../io/fs/files.js';
import { ArchiveCopies } from './archive-copies.js';

/** How many videos may wait, besides one for each worker. More small ones may, since a request takes longer than decoding them. */
const AHEAD = 2;
export const SMALL_AHEAD = 16;
const SMALL_BYTES = 64 << 20;
const UNKNOWN_BYTES = 8 << 20;

export class ScratchRoom {
  /** These are outside the bound, since a member can be had only from a whole one. The owner must close them. */
  readonly archives = new ArchiveCopies();
  private count = 0;
  private bytes = 0;
  private readonly waiting: { size: number; admit(): void }[] = [];
  /** The bytes that copies may take: half of the free space at the start, which leaves the rest for frames. */
  private budget: number | undefined;

  constructor(private readonly workers: number) {}

  /** Waits its turn, and gives the function that frees the room again. A `size` of 0 is unknown. */
  async take(folder: string, size: number, signal: AbortSignal): Promise<() => void> {
    signal.throwIfAborted();
    this.budget ??= freeBytes(folder) / 2;
    const held = size || UNKNOWN_BYTES;
    await new Promise<void>((resolve, reject) => {
      const abort = (): void => {
        this.waiting.splice(this.waiting.indexOf(waiter), 1);
        reject(signal.reason);
        this.admitNext();
      };
      const waiter = {
        size: held,
        admit(): void {
          signal.removeEventListener('abort', abort);
          resolve();
        },
      };
      signal.addEventListener('abort', abort);
      this.waiting.push(waiter);
      this.admitNext();
    });
    return () => {
      this.count--;
      this.bytes -= held;
      this.admitNext();
    };
  }

  private admitNext(): void {
    while (this.waiting.length > 0) {
      const bytes = this.bytes + this.waiting[0].size;
      const most = this.workers + (bytes <= SMALL_BYTES ? SMALL_AHEAD : AHEAD);
      if (this.count > 0 && (this.count >= most || bytes > this.budget!)) return;
      this.count++;
      this.bytes = bytes;
      this.waiting.shift()!.admit();
    }
  }
}
