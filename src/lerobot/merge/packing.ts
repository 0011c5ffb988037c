// lerobot's rule for filling files: a source is never split, and opens the next file if the two would reach the limit.
import type { Place } from '../format/info.js';

interface Packed<T> {
  place: Place;
  sources: T[];
}

export class Packer<T> {
  readonly files: Packed<T>[] = [];
  private bytes = 0;

  /** With a limit of 0, nothing is joined. */
  constructor(
    private readonly limitMegabytes: number,
    private readonly filesPerChunk: number,
  ) {}

  /** Gives the file that took the source. `canFollow` may keep it out of the current one. */
  add(source: T, bytes: number, canFollow: (before: T) => boolean = () => true): Packed<T> {
    const current = this.files.at(-1);
    if (!current || this.bytes + bytes >= this.limitMegabytes * 2 ** 20 || !canFollow(current.sources.at(-1)!)) {
      const count = this.files.length;
      this.files.push({ place: [Math.floor(count / this.filesPerChunk), count % this.filesPerChunk], sources: [] });
      this.bytes = 0;
    }
    this.bytes += bytes;
    this.files.at(-1)!.sources.push(source);
    return this.files.at(-1)!;
  }
}
