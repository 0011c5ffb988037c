// The nested boxes that an MP4 or MOV file is made of.
import { badInput } from '../../io/faults.js';
import type { RangeReader } from '../../io/bytes/ranges.js';

const FIRST_BOXES = new Set(['ftyp', 'styp', 'moov', 'mdat', 'free', 'skip', 'wide']);

interface BoxSpan {
  type: string;
  /** Offsets of the content's first byte, and of the byte after its last. */
  start: number;
  end: number;
}

/** The last box may claim to end beyond the bytes. */
function* boxSpans(bytes: RangeReader): Generator<BoxSpan> {
  const { size } = bytes;
  for (let at = 0; at + 8 <= size;) {
    const header = bytes.read(at, 16);
    if (header.length < 8) return;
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
export function* topBoxes(file: RangeReader): Generator<BoxSpan> {
  if (FIRST_BOXES.has(file.read(4, 4).toString('latin1'))) yield* boxSpans(file);
}

/** The contents of the boxes of one type directly inside `parent`. */
export function childBoxes(parent: Buffer, type: string): Buffer[] {
  return [...boxSpans({ size: parent.length, read: (at, length) => parent.subarray(at, at + length) })]
    .filter((box) => box.type === type)
    .map((box) => parent.subarray(box.start, box.end));
}

export const malformedHeader = (): Error => badInput('its MP4 header is malformed');

/** The content of the first box at a path such as `mdia/minf`. Throws if it is shorter than `minBytes`. */
export function findBox(parent: Buffer, path: string, minBytes = 0): Buffer | undefined {
  const found = path.split('/').reduce<Buffer | undefined>((box, type) => box && childBoxes(box, type)[0], parent);
  if (found && found.length < minBytes) throw malformedHeader();
  return found;
}

export function requireBox(parent: Buffer, path: string, minBytes = 0): Buffer {
  const found = findBox(parent, path, minBytes);
  if (!found) throw malformedHeader();
  return found;
}

/** The tracks with this handler, such as `vide`. */
export const tracksOf = (moov: Buffer, handler: string): Buffer[] =>
  childBoxes(moov, 'trak').filter((trak) => findBox(trak, 'mdia/hdlr')?.toString('latin1', 8, 12) === handler);

/** A box with a count at byte 4, and then that many entries. Throws if they do not fit into it. */
export function findTable(stbl: Buffer, type: string, entryBytes: number): Buffer | undefined {
  const table = findBox(stbl, type, 8);
  if (table && 8 + entryBytes * table.readUInt32BE(4) > table.length) throw malformedHeader();
  return table;
}

/** A visual sample entry's fixed fields end here, and its boxes begin. */
export const ENTRY_FIELD_BYTES = 78;

/** The track's first sample description, and its type, such as `avc1`. */
export function sampleEntry(stbl: Buffer): { format: string; entry: Buffer } {
  const entries = requireBox(stbl, 'stsd').subarray(8);
  const format = entries.toString('latin1', 4, 8);
  return { format, entry: requireBox(entries, format, ENTRY_FIELD_BYTES) };
}
