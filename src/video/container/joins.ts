// Tells transport streams that were joined end to end from one that has lost packets.
import type { RangeReader } from '../../io/bytes/ranges.js';
import { transportPacketBytes, TS_SYNC } from './truncation.js';

const PACKETS_PER_READ = 4096;
const PADDING = 0x1fff;

/** Whether it is a transport stream whose counters break only to start from zero, where a table or a frame begins. */
export function breaksOnlyAtJoins(file: RangeReader): boolean {
  const length = transportPacketBytes(file.read(0, 1024));
  if (length === undefined) return false;
  const counters = new Map<number, number>();
  const block = Buffer.allocUnsafeSlow(length * PACKETS_PER_READ);
  for (let position = 0; position < file.size; position += block.length) {
    const bytes = file.read(position, block.length, block);
    for (let at = length - 188; at + 4 <= bytes.length; at += length) {
      if (bytes[at] !== TS_SYNC || bytes[at + 1] & 0x80) return false;
      const id = bytes.readUInt16BE(at + 1) & 0x1fff;
      const counter = bytes[at + 3] & 15;
      if (id === PADDING || !(bytes[at + 3] & 0x10)) continue;
      const follows = counter === ((counters.get(id) ?? counter - 1) + 1) % 16;
      if (!follows && !(counter === 0 && bytes[at + 1] & 0x40)) return false;
      counters.set(id, counter);
    }
  }
  return true;
}
