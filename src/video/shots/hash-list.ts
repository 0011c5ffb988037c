// Hashes packed in blocks: a million take 150 MB, and growing copies nothing.
import * as format from './hash-format.js';

const BLOCK_BITS = 12;
const STRIDE = 4 * Math.ceil(format.HASH_BYTES / 4);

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
  length = 0;
  private readonly bytes: Buffer[] = [];
  private readonly words: Int32Array[] = [];

  push(text: string): void {
    const block = this.length >> BLOCK_BITS;
    if (block === this.bytes.length) {
      this.words.push(new Int32Array((STRIDE / 4) << BLOCK_BITS));
      this.bytes.push(Buffer.from(this.words[block].buffer));
    }
    format.parseHash(text, this.bytes[block], (this.length - (block << BLOCK_BITS)) * STRIDE);
    this.length++;
  }

  /** Moves `hash` to `index`. */
  seek(hash: Hash, index: number): Hash {
    const block = index >> BLOCK_BITS;
    hash.bytes = this.bytes[block];
    hash.words = this.words[block];
    hash.at = (index - (block << BLOCK_BITS)) * STRIDE;
    return hash;
  }
}
