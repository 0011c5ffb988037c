// Finds the shots that repeat an earlier one, from their hashes alone.
import { setImmediate as nextTurn } from 'node:timers/promises';
import { HASH_BYTES, parseHash } from '../../video/shots/hash-format.js';

export class DuplicateFinder {
  private readonly hashes: string[] = [];

  /** Throws for text that is no hash, or one of a newer version. */
  add(hash: string): void {
    parseHash(hash, Buffer.alloc(HASH_BYTES), 0);
    this.hashes.push(hash);
  }

  /** For each added hash, the index of the earlier one that it repeats, or -1. */
  async find(signal?: AbortSignal): Promise<Int32Array> {
    await nextTurn();
    signal?.throwIfAborted();
    const first = new Map<string, number>();
    return Int32Array.from(this.hashes, (hash, index) => {
      const earlier = first.get(hash);
      if (earlier === undefined) first.set(hash, index);
      return earlier ?? -1;
    });
  }
}
