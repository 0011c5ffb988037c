// What an MP4 header says of its video track: orientation, edit list and where the sample tables are.
import type { RangeReader } from '../../io/bytes/ranges.js';
import { type Orientation, orientationOf } from '../convert/picture.js';
import { findBox, malformedHeader, requireBox, topBoxes, tracksOf } from './mp4-boxes.js';

const MAX_HEADER_BYTES = 256 << 20;

export interface Mp4Header {
  /** Undefined if the picture is stored upright, or needs more than a quarter turn and a mirror. */
  orientation: Orientation | undefined;
  /** The ticks in which frames are shown. Undefined if the header does more to the track than trim it. */
  shown: { from: number; to: number } | undefined;
  /** What the edit list takes off each timestamp. */
  editShiftTicks: number;
  ticksPerSecond: number;
  isFragmented: boolean;
  /** The content of the header's box. */
  moov: Buffer;
  /** The content of the box that holds the sample tables. */
  stbl: Buffer;
}

const UPRIGHT = '1,0,0,1';
const QUARTER_TURN = /^(-?1,0,0,-?1|0,-?1,-?1,0)$/;

/** Version 1 of a header box has longer times, which move the fields after them. */
function offsetIn(box: Buffer, inVersion0: number, inVersion1: number): number {
  return box[0] === 1 ? inVersion1 : inVersion0;
}

function readMatrix(box: Buffer, at: number): string {
  if (box.length < at + 20) throw malformedHeader();
  return [0, 4, 12, 16].map((field) => box.readInt32BE(at + field) / 65536).join();
}

type Edit = Pick<Mp4Header, 'shown' | 'editShiftTicks'>;

function readEdit(elst: Buffer | undefined, ticksPerMovieTick: number): Edit {
  const count = elst?.readUInt32BE(4) ?? 0;
  if (!elst || count === 0) return { shown: { from: -Infinity, to: Infinity }, editShiftTicks: 0 };
  const width = offsetIn(elst, 4, 8);
  const number = (at: number): number => (width === 8 ? Number(elst.readBigInt64BE(at)) : elst.readInt32BE(at));
  let emptyTicks = 0;
  for (let entry = 0, at = 8; entry < count; entry++, at += 2 * width + 4) {
    if (at + 2 * width + 4 > elst.length) throw malformedHeader();
    const ticks = Math.round(number(at) * ticksPerMovieTick);
    const from = number(at + width);
    if (from === -1) emptyTicks += ticks;
    else if (entry < count - 1 || elst.readInt32BE(at + 2 * width) !== 65536) break;
    else return { shown: { from, to: ticks === 0 ? Infinity : from + ticks }, editShiftTicks: from - emptyTicks };
  }
  return { shown: undefined, editShiftTicks: 0 };
}

/** The file's only video track. Undefined if it has none, or several. Throws on a malformed header. */
export function readMp4Header(file: RangeReader): Mp4Header | undefined {
  let moov: Buffer | undefined;
  for (const box of topBoxes(file)) {
    if (box.type !== 'moov' || box.end - box.start > MAX_HEADER_BYTES) continue;
    moov = file.read(box.start, box.end - box.start);
    break;
  }
  if (!moov) return undefined;
  const tracks = tracksOf(moov, 'vide');
  if (tracks.length !== 1) return undefined;
  const [trak] = tracks;
  const mvhd = requireBox(moov, 'mvhd');
  const tkhd = requireBox(trak, 'tkhd');
  const mdhd = requireBox(trak, 'mdia/mdhd', 24);
  if (readMatrix(mvhd, offsetIn(mvhd, 36, 48)) !== UPRIGHT) return undefined;
  const matrix = readMatrix(tkhd, offsetIn(tkhd, 40, 52));
  const timescale = (box: Buffer): number => box.readUInt32BE(offsetIn(box, 12, 20));
  const stbl = requireBox(trak, 'mdia/minf/stbl');
  const isSimple = findBox(stbl, 'stsd', 8)?.readUInt32BE(4) === 1 && QUARTER_TURN.test(matrix);
  const { shown, editShiftTicks } = readEdit(findBox(trak, 'edts/elst', 8), timescale(mdhd) / timescale(mvhd));
  return {
    orientation: QUARTER_TURN.test(matrix) ? orientationOf(matrix.split(',').map(Number)) : undefined,
    shown: isSimple ? shown : undefined,
    editShiftTicks,
    ticksPerSecond: timescale(mdhd),
    isFragmented: findBox(moov, 'mvex') !== undefined,
    moov,
    stbl,
  };
}
