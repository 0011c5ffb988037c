// Tells a cut file by its container's own sizes. Demuxers read up to a cut and often say nothing.
import { readAt } from '../../io/files.js';
import { topBoxes } from './mp4-boxes.js';

const TS_SYNC = 0x47;

function mp4Bytes(fd: number, size: number): number {
  let stated = 0;
  for (const box of topBoxes(fd, size)) if (['moov', 'moof', 'mdat'].includes(box.type)) stated = box.end;
  return stated;
}

function matroskaBytes(head: Buffer): number {
  const segment = head.indexOf(Buffer.from('18538067', 'hex'));
  if (head.readUInt32BE(0) !== 0x1a45dfa3 || segment < 0 || segment + 12 > head.length) return 0;
  const width = Math.clz32(head[segment + 4]) - 23;
  if (width > 8) return 0;
  const mask = (1n << BigInt(7 * width)) - 1n;
  const length = (head.readBigUInt64BE(segment + 4) >> BigInt(64 - 8 * width)) & mask;
  return length === mask ? 0 : segment + 4 + width + Number(length); // all ones: written to a pipe, size unknown
}

/** An AVI over 1 GB is a chain of RIFF chunks. */
function aviBytes(fd: number): number {
  for (let at = 0; ;) {
    const header = readAt(fd, at, 12);
    if (!/^RIFF....AVI[ X]$/s.test(header.toString('latin1'))) return at;
    const length = header.readUInt32LE(4);
    if (length === 0xffffffff) return 0;
    at += 8 + length;
  }
}

function transportStreamBytes(head: Buffer, size: number): number {
  const packet = [188, 192].find((bytes) => [1, 2, 3, 4].every((i) => head[i * bytes - 188] === TS_SYNC));
  return packet ? Math.ceil(size / packet) * packet : 0;
}

/** Says in words that the file is shorter than its container states, or gives undefined. */
export function findTruncation(fd: number, size: number): string | undefined {
  const head = readAt(fd, 0, 1024);
  if (head.length < 16) return undefined;
  const stated = mp4Bytes(fd, size) || matroskaBytes(head) || aviBytes(fd) || transportStreamBytes(head, size);
  return stated > size ? `the file is cut short: it has ${size} bytes of at least ${stated}` : undefined;
}
