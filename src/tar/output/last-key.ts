import { keyAt } from '../batch/batch.js';
import { hasPrefix, NAME_BYTES, readType, Type } from '../format/header.js';

/** The length of a sample's key if its first header starts with that, or else -1. */
function plainKeyLength(bytes: Buffer, start: number): number {
  if (readType(bytes, start) === Type.Pax || hasPrefix(bytes, start)) return -1;
  let dot = -1;
  for (let i = 0, code; i < NAME_BYTES && (code = bytes[start + i]) !== 0; i++) {
    if (code === 0x2f) dot = -1;
    else if (code === 0x2e && dot < 0) dot = i;
  }
  return dot;
}

/** The latest sample's key. It stays bytes, since a string for each costs more than the rest of writing a tiny sample. */
export class LastKey {
  private bytes = Buffer.alloc(NAME_BYTES);
  private length = -1;

  /** Takes the next sample's key, and gives whether it is the same. */
  repeats(bytes: Buffer, start: number): boolean {
    const length = plainKeyLength(bytes, start);
    if (length >= 0) return this.exchange(bytes, start, length);
    const key = Buffer.from(keyAt(bytes, start), 'latin1');
    if (key.length > this.bytes.length) this.bytes = Buffer.alloc(key.length);
    return this.exchange(key, 0, key.length);
  }

  private exchange(source: Buffer, start: number, length: number): boolean {
    const { bytes } = this;
    let difference = length ^ this.length;
    for (let i = 0; i < length; i++) {
      difference |= bytes[i] ^ source[start + i];
      bytes[i] = source[start + i];
    }
    this.length = length;
    return difference === 0;
  }
}
