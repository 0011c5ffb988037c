// When an MP4 shows each frame, and whether it can be joined to another.
import { createHash } from 'node:crypto';
import { fstatSync } from 'node:fs';
import { openDemuxedTrack } from './demuxed-track.js';
import { childBoxes, findBox } from './mp4-boxes.js';
import { type Mp4Header, readMp4Header } from './mp4-header.js';
import { presentationTicks, readSamples } from './mp4-samples.js';
import { ENTRY_FIELD_BYTES } from './mp4-track.js';
import { findTruncation } from './truncation.js';

export interface Timeline {
  /** Of the frames that are shown, rising, after the edit list. */
  ticks: Float64Array;
  ticksPerSecond: number;
  width: number;
  height: number;
  /** The sample entry's type, such as `av01`. */
  format: string;
  /** Equal for files that `joinMp4` can join. Undefined if the file holds more than one plain run of frames. */
  joinKey: string | undefined;
}

/** The sample description, less its bit rate, which differs from file to file. */
export function descriptionOf({ stbl }: Mp4Header): { format: string; entry: Buffer } {
  const entries = findBox(stbl, 'stsd')!.subarray(8);
  const format = entries.toString('latin1', 4, 8);
  const entry = findBox(entries, format)!;
  const [rate] = childBoxes(entry.subarray(ENTRY_FIELD_BYTES), 'btrt');
  if (!rate) return { format, entry };
  const at = rate.byteOffset - entry.byteOffset;
  return { format, entry: Buffer.concat([entry.subarray(0, at - 8), entry.subarray(at + rate.length)]) };
}

/** The description's boxes, less those that only state a default, which one writer adds and another does not. */
function decodingBoxes(entry: Buffer): string {
  const [squarePixels, progressive] = ['00000010706173700000000100000001', '0000000a6669656c0100'];
  return entry.toString('hex', ENTRY_FIELD_BYTES).replace(squarePixels, '').replace(progressive, '');
}

async function fragmentTicks(fd: number, size: number, header: Mp4Header): Promise<Float64Array> {
  const track = await openDemuxedTrack(fd, size, header);
  const ticks: number[] = [];
  await track.visit((_, __, tick) => void ticks.push(tick)).finally(() => track.close());
  return Float64Array.from(ticks);
}

/** Reads the header alone, unless the file is fragmented. Throws if it is cut or malformed. */
export function readTimeline(fd: number): Promise<Timeline> {
  // A box that is missing or short shows as one of these.
  return parseTimeline(fd).catch((error: unknown) =>
    Promise.reject(
      error instanceof TypeError || error instanceof RangeError ? new Error('its MP4 header is malformed') : error,
    ),
  );
}

async function parseTimeline(fd: number): Promise<Timeline> {
  const { size } = fstatSync(fd);
  const truncation = findTruncation(fd, size);
  if (truncation) throw new Error(truncation);
  const header = readMp4Header(fd, size);
  if (!header?.shown) throw new Error('it is not an MP4 with one plain video track');
  const { shown, editShiftTicks, ticksPerSecond, isFragmented, moov, stbl } = header;
  const stored = isFragmented ? await fragmentTicks(fd, size, header) : presentationTicks(readSamples(stbl, size));
  const ticks = stored
    .filter((tick) => tick >= shown.from && tick < shown.to)
    .map((tick) => tick - editShiftTicks)
    .sort();
  const { format, entry } = descriptionOf(header);
  const isPlain =
    !isFragmented &&
    childBoxes(moov, 'trak').length === 1 &&
    ticks.length === stored.length &&
    stored[0] === editShiftTicks &&
    (findBox(stbl, 'stss')?.readUInt32BE(8) ?? 1) === 1;
  const [width, height] = [entry.readUInt16BE(24), entry.readUInt16BE(26)];
  const settings = JSON.stringify([format, width, height, ticksPerSecond, editShiftTicks, header.orientation]);
  const joinKey = isPlain ? createHash('sha1').update(settings).update(decodingBoxes(entry)).digest('hex') : undefined;
  return { ticks, ticksPerSecond, width, height, format, joinKey };
}
