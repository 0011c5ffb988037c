// H.264 and HEVC in a plain MP4: the common case, read straight from the sample tables.
import { badInput } from '../../io/faults.js';
import type { RangeReader } from '../../io/bytes/ranges.js';
import { pictureTagged, PLAIN_FORMAT } from '../convert/picture.js';
import { ENTRY_FIELD_BYTES, findBox, malformedHeader, sampleEntry } from './mp4-boxes.js';
import type { Mp4Header } from './mp4-header.js';
import { presentationTicks, readSampleTable } from './mp4-samples.js';
import type { PacketVisitor, Track } from './track.js';

const CODECS: Record<string, 'h264' | 'hevc' | undefined> = { avc1: 'h264', avc3: 'h264', hvc1: 'hevc', hev1: 'hevc' };
const WINDOW_BYTES = 256 << 10;

/** Undefined for another codec, or a fragmented file. */
export function openMp4Track(file: RangeReader, header: Mp4Header): Track | undefined {
  const { format, entry } = sampleEntry(header.stbl);
  const codec = CODECS[format];
  if (!codec || header.isFragmented) return undefined;
  const boxes = entry.subarray(ENTRY_FIELD_BYTES);
  const config = findBox(boxes, codec === 'h264' ? 'avcC' : 'hvcC');
  const colr = findBox(boxes, 'colr');
  const pasp = findBox(boxes, 'pasp', 8);
  const colourType = colr?.toString('latin1', 0, 4);
  const hasTags = colr && (colourType === 'nclx' || colourType === 'nclc');
  if (hasTags && colr.length < 10) throw malformedHeader();
  const fullRange = colourType === 'nclx' && colr![10] >= 0x80;
  const tags = hasTags ? { transfer: colr.readUInt16BE(6), matrix: colr.readUInt16BE(8), fullRange } : undefined;

  async function visit(visitor: PacketVisitor, uses?: Uint8Array): Promise<void> {
    const samples = readSampleTable(header.stbl, file.size);
    const ticks = presentationTicks(samples);
    const block = Buffer.allocUnsafeSlow(Math.min(WINDOW_BYTES, file.size));
    let window: Buffer = Buffer.alloc(0);
    let from = 0;
    for (let index = 0; index < ticks.length; index++) {
      if (uses && !uses[index]) continue;
      const offset = samples.offsets[index];
      const size = samples.sizes[index];
      if (offset < from || offset + size > from + window.length) {
        window = file.read(offset, Math.max(size, WINDOW_BYTES), block);
        from = offset;
        if (window.length < size) throw badInput('it got shorter while it was read');
      }
      const waiting = visitor(index, window.subarray(offset - from, offset - from + size), ticks[index]);
      if (waiting) await waiting;
    }
  }

  return {
    picture: {
      width: entry.readUInt16BE(24),
      height: entry.readUInt16BE(26),
      format: PLAIN_FORMAT,
      ...pictureTagged(tags),
    },
    pixelAspect: (pasp && pasp.readUInt32BE(0) / pasp.readUInt32BE(4)) || 1,
    coding: config && { codec, config },
    ticksPerSecond: header.ticksPerSecond,
    isIndexed: true,
    visit,
    close: () => undefined,
  };
}
