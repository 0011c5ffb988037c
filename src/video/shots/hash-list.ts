// Hashes packed in blocks: a million take 160 MB, or 500 MB if all are stills.
import * as format from './hash-format.js';

const BLOCK_BITS = 17;
const BLOCK_WORDS = 1 << BLOCK_BITS;

/** A place in the list. It is moved from hash to hash, so that a comparison allocates nothing. */
export class Hash {
  bytes: Uint8Array = new Uint8Array(0);
  words: Int32Array = new Int32Array(0);
  at = 0;

  byte(offset: number): number {
    return this.bytes[this.at + offset];
  }

  word(offset: number): number {
    return this.words[(this.at + offset) >> 2];
  }

  get isStill(): boolean {
    return this.byte(format.SWING) === 0;
  }

  get seconds(): number {
    return format.codeToSeconds(this.byte(format.DURATION) | (this.byte(format.DURATION + 1) << 8));
  }

  /** Fills `into` with the course in grey levels, sample by sample. */
  readCourse(into: Float32Array): void {
    const swing = format.byteToSize(this.byte(format.SWING));
    for (let i = 0; i < into.length; i += 2) {
      const pair = this.byte(format.COURSE + (i >> 1));
      into[i] = swing * format.LEVELS[pair & 15];
      into[i + 1] = swing * format.LEVELS[pair >> 4];
    }
  }
}

export class HashList {
  private readonly bytes: Buffer[] = [];
  private readonly words: Int32Array[] = [];
  /** Where each hash starts, and where the next will, in words through all the blocks. */
  private readonly starts: number[] = [];
  private end = 0;

  get length(): number {
    return this.starts.length;
  }

  push(text: string): void {
    if (this.end + format.MOST_BYTES / 4 > this.bytes.length * BLOCK_WORDS) {
      this.end = this.bytes.length * BLOCK_WORDS;
      this.words.push(new Int32Array(BLOCK_WORDS));
      this.bytes.push(Buffer.from(this.words.at(-1)!.buffer));
    }
    const length = format.parseHash(text, this.bytes.at(-1)!, 4 * (this.end % BLOCK_WORDS));
    this.starts.push(this.end);
    this.end += Math.ceil(length / 4);
  }

  /** Moves `hash` to `index`. */
  seek(hash: Hash, index: number): Hash {
    const start = this.starts[index];
    hash.bytes = this.bytes[start >>> BLOCK_BITS];
    hash.words = this.words[start >>> BLOCK_BITS];
    hash.at = 4 * (start & (BLOCK_WORDS - 1));
    return hash;
  }
}
