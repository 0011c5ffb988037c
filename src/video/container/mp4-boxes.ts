// The nested boxes that an MP4 or MOV file is made of.
import { readAt } from '../../io/files.js';

const FIRST_BOXES = new Set(['ftyp', 'styp', 'moov', 'mdat', 'free', 'skip', 'wide']);

export interface BoxSpan {
  type: string;
  /** Offsets of the content's first byte, and of the byte after its last. */
  start: number;
  end: number;
}

/** The boxes in `size` bytes that `read` gives access to. The last may claim to end beyond them. */
function* boxSpans(read: (position: number, length: number) => Buffer, size: number): Generator<BoxSpan> {
  for (let at = 0; at + 8 <= size;) {
    const header = read(at, 16);
    const stated = header.readUInt32BE(0);
    if (stated === 1 && header.length < 16) return;
    const length = stated === 1 ? Number(header.readBigUInt64BE(8)) : stated || size - at;
    const start = at + (stated === 1 ? 16 : 8);
    if (at + length < start) return;
    yield { type: header.toString('latin1', 4, 8), start, end: at + length };
    at += length;
  }
}

/** The boxes at the top of a file; none if it is not an MP4. */
export function* topBoxes(fd: number, size: number): Generator<BoxSpan> {
  if (!FIRST_BOXES.has(readAt(fd, 4, 4).toString('latin1'))) return;
  yield* boxSpans((position, length) => readAt(fd, position, length), size);
}

/** The contents of the boxes of one type directly inside `parent`. */
export function childBoxes(parent: Buffer, type: string): Buffer[] {
  return [...boxSpans((position, length) => parent.subarray(position, position + length), parent.length)]
    .filter((box) => box.type === type)
    .map((box) => parent.subarray(box.start, box.end));
}

/** The content of the first box at a path such as `mdia/minf`. */
export function findBox(parent: Buffer, path: string): Buffer | undefined {
  return path.split('/').reduce<Buffer | undefined>((box, type) => box && childBoxes(box, type)[0], parent);
}
