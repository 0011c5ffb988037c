// Wraps chosen packets for ffmpeg's stdin. IVF is the simplest container that carries a timestamp with each packet.
import { asSplicePoint } from './hevc.js';
import { type Inspector, splitUnits } from './nal.js';

const FRAME_HEADER_BYTES = 12;
const MAX_DELAYED_FRAMES = 16;

export function ivfHeader(codec: Inspector['codec']): Buffer {
  const header = Buffer.alloc(32);
  header.write('DKIF');
  header.writeUInt16LE(header.length, 6);
  header.write(codec === 'h264' ? 'H264' : 'HEVC', 8);
  header.writeUInt32LE(1000, 16);
  header.writeUInt32LE(1, 20);
  return header;
}

/** Annex B: a start code before each unit. */
function frameOf(units: readonly Uint8Array[], pts: number, firstByte?: (unit: Uint8Array) => number): Buffer {
  const size = units.reduce((sum, unit) => sum + 4 + unit.length, 0);
  const frame = Buffer.allocUnsafe(FRAME_HEADER_BYTES + size);
  frame.writeUInt32LE(size, 0);
  frame.writeBigUInt64LE(BigInt(pts), 4);
  let at = FRAME_HEADER_BYTES;
  for (const unit of units) {
    at = frame.writeUInt32BE(1, at);
    frame.set(unit, at);
    if (firstByte) frame[at] = firstByte(unit);
    at += unit.length;
  }
  return frame;
}

export function ivfFrame(stream: Inspector, packet: Uint8Array, pts: number, isSplice: boolean): Buffer {
  const units = splitUnits(packet, stream.lengthBytes);
  if (!isSplice) return frameOf(units, pts);
  return frameOf([...stream.parameterSets.units, ...units], pts, stream.codec === 'hevc' ? asSplicePoint : undefined);
}

/** The parameter sets and the slice of one black 16x16 keyframe, as x264 and x265 write them. */
const FILLERS = {
  h264: ['6742c00ad91ec044000003000400000300c83c489920', '68cb83cb20', '6588840af2628000a7be'],
  hevc: [
    '40010c01ffff01600000030090000003000003001e928090',
    '42010101600000030090000003000003001ea08845964aabcaf0168080000003008000000c84',
    '4401c173d089',
    '2801af1d80ee238fff5e8f',
  ],
};

/**
 * Tiny keyframes that push out the frames which a decoder holds back, with its input still open. The change of size
 * also makes it start afresh with the next video.
 */
export function ivfFlush(codec: Inspector['codec'], firstPts: number): { bytes: Buffer; nextPts: number } {
  const units = FILLERS[codec].map((hex) => Buffer.from(hex, 'hex'));
  const frames = Array.from({ length: MAX_DELAYED_FRAMES + 2 }, (_, i) =>
    frameOf(i === 0 ? units : units.slice(-1), firstPts + 2 * i),
  );
  return { bytes: Buffer.concat(frames), nextPts: firstPts + 2 * frames.length };
}
