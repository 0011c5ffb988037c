// An AVI file is a chain of chunks with no timestamps. Demuxers step over a broken stretch and count on as if it had
// held no frame, so only the chain shows the loss.
import type { RangeReader } from '../../io/bytes/ranges.js';

const WINDOW_BYTES = 32 << 10;
const UNKNOWN_LENGTH = 0xffffffff;
const INDEX_ENTRY_BYTES = 16;
const [RIFF, LIST] = ['RIFF', 'LIST'].map((name) => Buffer.from(name).readUInt32LE());

/** Whether all four bytes are from 0x20 to 0x7e. Otherwise a subtraction or an addition sets a byte's top bit. */
const isPrintable = (name: number): boolean => ((name | (name - 0x20202020) | (name + 0x01010101)) & 0x80808080) === 0;

/** An AVI over 1 GB has several RIFF chunks. Gives 0 for another kind of file, or one that states no length. */
export function aviBytes(file: RangeReader): number {
  for (let at = 0; ;) {
    const header = file.read(at, 12);
    if (!/^RIFF....AVI[ X]$/s.test(header.toString('latin1'))) return at;
    const length = header.readUInt32LE(4);
    if (length === UNKNOWN_LENGTH) return 0;
    at += 8 + length;
  }
}

/** Whether the index after the list of frames, which is from `start` to `end`, finds each of its chunks. */
function indexHolds(file: RangeReader, start: number, end: number): boolean {
  const header = file.read(end, 8);
  if (header.length < 8 || header.toString('latin1', 0, 4) !== 'idx1') return false;
  const index = file.read(end + 8, header.readUInt32LE(4));
  if (index.length < INDEX_ENTRY_BYTES) return false;
  const base = index.readUInt32LE(8) < start ? start : 0; // writers count from the list or from the file
  for (let at = 0; at + INDEX_ENTRY_BYTES <= index.length; at += INDEX_ENTRY_BYTES) {
    const isFrame = /^\d\dd[bc]$/.test(index.toString('latin1', at, at + 4)) && index.readUInt32LE(at + 12) > 0;
    if (isFrame && !file.read(base + index.readUInt32LE(at + 8), 4).equals(index.subarray(at, at + 4))) return false;
  }
  return true;
}

/** Some writers leave gaps between chunks, so a break counts only if the index cannot vouch for the frames. */
export function findBrokenChain(file: RangeReader): string | undefined {
  const size = aviBytes(file);
  const block = Buffer.allocUnsafeSlow(size > 0 ? WINDOW_BYTES : 0);
  let window: Buffer = block.subarray(0, 0);
  let windowAt = 0;
  let frames: { start: number; end: number } | undefined;
  for (let at = 0; at + 12 <= size;) {
    if (at + 12 > windowAt + window.length) window = file.read((windowAt = at), WINDOW_BYTES, block);
    const name = window.readUInt32LE(at - windowAt);
    const length = window.readUInt32LE(at - windowAt + 4);
    const end = at + 8 + length + (length & 1);
    const isInFrames = frames !== undefined && at < frames.end;
    if (isPrintable(name) && end <= (isInFrames ? frames!.end : size) + 1) {
      const list = name === LIST ? window.toString('latin1', at - windowAt + 8, at - windowAt + 12) : undefined;
      if (list === 'movi') frames = { start: at + 8, end };
      at = name === RIFF || list === 'movi' || list === 'rec ' ? at + 12 : end;
    } else if (!isInFrames) return undefined;
    else if (indexHolds(file, frames!.start, frames!.end)) at = frames!.end;
    else return `its chain of chunks breaks at byte ${at}`;
  }
  return undefined;
}
