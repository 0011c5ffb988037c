// H.264 and HEVC in a plain MP4: the common case, read straight from the sample tables.
import { readSync } from 'node:fs';
import { pictureTagged } from '../picture.js';
import { findBox } from './mp4-boxes.js';
import type { Mp4Header } from './mp4-header.js';
import { presentationTicks, readSamples } from './mp4-samples.js';
import type { PacketVisitor, Track } from './track.js';

const CODECS: Record<string, 'h264' | 'hevc' | undefined> = { avc1: 'h264', avc3: 'h264', hvc1: 'hevc', hev1: 'hevc' };
/** A visual sample entry's fixed fields end here, and its boxes begin. */
export const ENTRY_FIELD_BYTES = 78;
const WINDOW_BYTES = 256 << 10;

/** Undefined for another codec, or a fragmented file. */
export function openMp4Track(fd: number, fileBytes: number, header: Mp4Header): Track | undefined {
  const descriptions = findBox(header.stbl, 'stsd')!.subarray(8);
  const format = descriptions.toString('latin1', 4, 8);
  const codec = CODECS[format];
  if (!codec || header.isFragmented) return undefined;
  const entry = findBox(descriptions, format)!;
  const boxes = entry.subarray(ENTRY_FIELD_BYTES);
  const config = findBox(boxes, codec === 'h264' ? 'avcC' : 'hvcC');
  const [colr, pasp] = [findBox(boxes, 'colr'), findBox(boxes, 'pasp')];
  const colourType = colr?.toString('latin1', 0, 4);
  const tags =
    colr && (colourType === 'nclx' || colourType === 'nclc')
      ? {
          transfer: colr.readUInt16BE(6),
          matrix: colr.readUInt16BE(8),
          fullRange: colourType === 'nclx' && colr[10] >= 0x80,
        }
      : undefined;

  async function visit(visitor: PacketVisitor, uses?: Uint8Array): Promise<void> {
    const samples = readSamples(header.stbl, fileBytes);
    const ticks = presentationTicks(samples);
    let window = Buffer.allocUnsafeSlow(WINDOW_BYTES);
    let [from, to] = [0, 0];
    for (let index = 0; index < ticks.length; index++) {
      if (uses?.[index] === 0) continue;
      const [offset, size] = [samples.offsets[index], samples.sizes[index]];
      if (offset < from || offset + size > to) {
        if (size > window.length) window = Buffer.allocUnsafeSlow(size);
        [from, to] = [offset, offset + readSync(fd, window, 0, window.length, offset)];
        if (offset + size > to) throw new Error('it got shorter while it was read');
      }
      const waiting = visitor(index, window.subarray(offset - from, offset - from + size), ticks[index]);
      if (waiting) await waiting;
    }
  }

  return {
    picture: { width: entry.readUInt16BE(24), height: entry.readUInt16BE(26), isPlain: true, ...pictureTagged(tags) },
    pixelAspect: (pasp && pasp.readUInt32BE(0) / pasp.readUInt32BE(4)) || 1,
    coding: config && { codec, config },
    ticksPerSecond: header.ticksPerSecond,
    isIndexed: true,
    visit,
    close: () => undefined,
  };
}
