// Wraps chosen packets for ffmpeg's stdin. IVF is the simplest container that carries a timestamp with each packet.
import type { PictureShape } from '../convert/picture.js';
import { asSplicePoint } from '../prune/hevc.js';
import { type NalInspector, splitUnits } from '../prune/nal.js';

const FRAME_HEADER_BYTES = 12;

export function ivfHeader(codec: NalInspector['codec'], { width, height }: PictureShape): Buffer {
  const header = Buffer.alloc(32);
  header.write('DKIF');
  header.writeUInt16LE(header.length, 6);
  header.write(codec === 'h264' ? 'H264' : 'HEVC', 8);
  header.writeUInt16LE(width, 12);
  header.writeUInt16LE(height, 14);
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

export function ivfFrame(stream: NalInspector, packet: Uint8Array, pts: number, isSplice: boolean): Buffer {
  const units = splitUnits(packet, stream.lengthBytes);
  if (!isSplice) return frameOf(units, pts);
  return frameOf([...stream.parameterSets.units, ...units], pts, stream.codec === 'hevc' ? asSplicePoint : undefined);
}
