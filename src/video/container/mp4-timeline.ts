// When an MP4 shows each frame, and whether it can be joined to another.
import { createHash } from 'node:crypto';
import { badInput } from '../../io/faults.js';
import type { RangeReader } from '../../io/bytes/ranges.js';
import { openDemuxedTrack } from './demuxed-track.js';
import { childBoxes, ENTRY_FIELD_BYTES, findBox, sampleEntry, tracksOf } from './mp4-boxes.js';
import { type Mp4Header, readMp4Header } from './mp4-header.js';
import { presentationTicks, readKeyframes, readSampleTable } from './mp4-samples.js';
import { findTruncation } from './truncation.js';
import type { Size } from '../../image/geometry.js';

export interface Timeline extends Size {
  /** The times of the frames that are shown, rising, after the edit list. */
  ticks: Float64Array;
  ticksPerSecond: number;
  /** The sample entry's type, such as `av01`. */
  format: string;
  hasSound: boolean;
  /** Whether the edit list leaves out frames that are stored. */
  hidesFrames: boolean;
  /** Whether a frame that is stored after a keyframe is shown before it. */
  hasOpenGop: boolean;
  /** Equal for files that `joinMp4` can join. Undefined if the file holds more than one plain run of frames. */
  joinKey: string | undefined;
}

/** The sample description, less its bit rate, which differs from file to file. */
export function descriptionOf({ stbl }: Mp4Header): { format: string; entry: Buffer } {
  const { format, entry } = sampleEntry(stbl);
  const [rate] = childBoxes(entry.subarray(ENTRY_FIELD_BYTES), 'btrt');
  if (!rate) return { format, entry };
  const at = rate.byteOffset - entry.byteOffset;
  return { format, entry: Buffer.concat([entry.subarray(0, at - 8), entry.subarray(at + rate.length)]) };
}

/** The description's boxes, less those that only state a default, which one writer adds and another does not. */
function decodingBoxes(entry: Buffer): string {
  const squarePixels = '00000010706173700000000100000001';
  const progressive = '0000000a6669656c0100';
  return entry.toString('hex', ENTRY_FIELD_BYTES).replace(squarePixels, '').replace(progressive, '');
}

async function fragmentTicks(file: RangeReader, header: Mp4Header): Promise<Float64Array> {
  const track = await openDemuxedTrack(file, header);
  const ticks: number[] = [];
  await track.visit((_, __, tick) => void ticks.push(tick)).finally(() => track.close());
  return Float64Array.from(ticks);
}

/** Reads the header alone, unless the file is fragmented. Throws if it is cut or malformed. */
export async function readTimeline(file: RangeReader): Promise<Timeline> {
  const truncation = findTruncation(file);
  if (truncation) throw badInput(truncation);
  const header = readMp4Header(file);
  if (!header?.shown) throw badInput('it is not an MP4 with one plain video track');
  const { shown, editShiftTicks, ticksPerSecond, isFragmented, moov, stbl } = header;
  const stored = isFragmented ? await fragmentTicks(file, header) : presentationTicks(readSampleTable(stbl, file.size));
  const ticks = stored
    .filter((tick) => tick >= shown.from && tick < shown.to)
    .map((tick) => tick - editShiftTicks)
    .sort();
  const { format, entry } = descriptionOf(header);
  const hidesFrames = ticks.length < stored.length;
  const isPlain =
    !isFragmented &&
    childBoxes(moov, 'trak').length === 1 &&
    !hidesFrames &&
    stored[0] === editShiftTicks &&
    (findBox(stbl, 'stss', 12)?.readUInt32BE(8) ?? 1) === 1;
  const width = entry.readUInt16BE(24);
  const height = entry.readUInt16BE(26);
  const settings = JSON.stringify([format, width, height, ticksPerSecond, editShiftTicks, header.orientation]);
  const joinKey = isPlain ? createHash('sha1').update(settings).update(decodingBoxes(entry)).digest('hex') : undefined;
  const hasSound = tracksOf(moov, 'soun').length > 0;
  const hasOpenGop =
    !isFragmented && readKeyframes(stbl, stored.length).some((packet) => stored[packet + 1] < stored[packet]);
  return { ticks, ticksPerSecond, width, height, format, hasSound, hidesFrames, hasOpenGop, joinKey };
}
