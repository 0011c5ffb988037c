// The shards that are built and not yet published. They take scratch space, so building waits while there are too many.
import type { Location } from '../../io/locations/location.js';
import { usableCores } from '../../io/concurrency.js';

/** How many shards may be uploading to a bucket while the next is built, at least. */
const UPLOADS_AT_ONCE = 4;
/** How many may be waiting for a flush to disk. They are flushed in groups, so small shards need many. */
const FLUSHES_AT_ONCE = 256;
const MAX_FLUSHING_BYTES = 4 * 2 ** 30;

export class Backlog {
  private readonly pending: { done: Promise<void>; bytes: number }[] = [];
  private readonly most: number;
  private bytes = 0;
  private hasFailed = false;

  constructor(private readonly output: Location) {
    this.most = output.isBucket ? Math.max(UPLOADS_AT_ONCE, usableCores()) : output.canRename ? FLUSHES_AT_ONCE : 0;
  }

  /** Resolves when there is room for another, and throws if any has failed. */
  async add(done: Promise<void>, bytes: number): Promise<void> {
    const { pending } = this;
    done.catch(() => (this.hasFailed = true)); // thrown when it is waited for
    pending.push({ done, bytes });
    this.bytes += bytes;
    const isBusy = (): boolean => this.output.canRename && pending.length > 1 && this.bytes > MAX_FLUSHING_BYTES;
    while (pending.length > (this.hasFailed ? 0 : this.most) || isBusy()) {
      const [first] = pending;
      await first.done;
      if (pending[0] === first) this.bytes -= pending.shift()!.bytes;
    }
  }

  /** Waits for `building`, and then for all that it added, even if it fails. */
  async after<T>(building: Promise<T>): Promise<T> {
    const result = await building.finally(() => Promise.allSettled(this.pending.map(({ done }) => done)));
    await Promise.all(this.pending.map(({ done }) => done));
    return result;
  }
}
