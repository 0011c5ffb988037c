// The parts of an MP4 or MOV header that mediabunny does not report: edit lists, sample counts and mirroring.
import { readAt } from '../io/files.js';
import type { Orientation } from './picture.js';

const MAX_HEADER_BYTES = 256 << 20;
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

export interface Mp4Track {
  /** Undefined if the picture is stored upright, or needs more than a quarter turn and a mirror. */
  orientation: Orientation | undefined;
  /** The ticks in which frames are shown. Undefined if the header does more to the track than trim it. */
  shown: { from: number; to: number } | undefined;
  /** Undefined for a fragmented file, whose header does not know. */
  sampleCount: number | undefined;
}

const UPRIGHT = '1,0,0,1';
const ORIENTATIONS: Record<string, Orientation | undefined> = {
  '0,1,-1,0': { filters: ['transpose=clock'], swapsSides: true },
  '0,-1,1,0': { filters: ['transpose=cclock'], swapsSides: true },
  '-1,0,0,-1': { filters: ['hflip', 'vflip'], swapsSides: false },
  '-1,0,0,1': { filters: ['hflip'], swapsSides: false },
  '1,0,0,-1': { filters: ['vflip'], swapsSides: false },
  '0,1,1,0': { filters: ['transpose=cclock_flip'], swapsSides: true },
  '0,-1,-1,0': { filters: ['transpose=clock_flip'], swapsSides: true },
};

/** Version 1 of a header box has longer times, which move the fields after them. */
function offsetIn(box: Buffer, inVersion0: number, inVersion1: number): number {
  return box[0] === 1 ? inVersion1 : inVersion0;
}

function readMatrix(box: Buffer, at: number): string {
  return [0, 4, 12, 16].map((field) => box.readInt32BE(at + field) / 65536).join();
}

function readShownTicks(elst: Buffer | undefined, ticksPerMovieTick: number): Mp4Track['shown'] {
  const count = elst?.readUInt32BE(4) ?? 0;
  if (!elst || count === 0) return { from: -Infinity, to: Infinity };
  const width = offsetIn(elst, 4, 8);
  const number = (at: number): number => (width === 8 ? Number(elst.readBigInt64BE(at)) : elst.readInt32BE(at));
  let from = 0;
  for (let entry = 0, at = 8; entry < count; entry++, at += 2 * width + 4) {
    const ticks = Math.round(number(at) * ticksPerMovieTick);
    if (number(at + width) === -1) from += ticks;
    else if (entry < count - 1 || elst.readInt32BE(at + 2 * width) !== 65536) return undefined;
    else return { from, to: ticks === 0 ? Infinity : from + ticks };
  }
  return undefined;
}

/** The file's only video track. Undefined if it has none, or several. Throws on a malformed header. */
export function readMp4Track(fd: number, size: number): Mp4Track | undefined {
  let moov: Buffer | undefined;
  for (const box of topBoxes(fd, size)) {
    if (box.type !== 'moov' || box.end - box.start > MAX_HEADER_BYTES) continue;
    moov = readAt(fd, box.start, Math.min(box.end, size) - box.start);
    break;
  }
  if (!moov) return undefined;
  const tracks = childBoxes(moov, 'trak').filter(
    (trak) => findBox(trak, 'mdia/hdlr')?.toString('latin1', 8, 12) === 'vide',
  );
  if (tracks.length !== 1) return undefined;
  const [trak] = tracks;
  const [mvhd, tkhd, mdhd] = [findBox(moov, 'mvhd')!, findBox(trak, 'tkhd')!, findBox(trak, 'mdia/mdhd')!];
  if (readMatrix(mvhd, offsetIn(mvhd, 36, 48)) !== UPRIGHT) return undefined;
  const matrix = readMatrix(tkhd, offsetIn(tkhd, 40, 52));
  const timescale = (box: Buffer): number => box.readUInt32BE(offsetIn(box, 12, 20));
  const descriptions = findBox(trak, 'mdia/minf/stbl/stsd')?.readUInt32BE(4);
  const isSimple = descriptions === 1 && (matrix === UPRIGHT || matrix in ORIENTATIONS);
  return {
    orientation: ORIENTATIONS[matrix],
    shown: isSimple ? readShownTicks(findBox(trak, 'edts/elst'), timescale(mdhd) / timescale(mvhd)) : undefined,
    sampleCount: findBox(moov, 'mvex') ? undefined : findBox(trak, 'mdia/minf/stbl/stsz')?.readUInt32BE(8),
  };
}
