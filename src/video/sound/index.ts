// Cuts stretches out of a video's sound.
import { mkdirSync, rmSync } from 'node:fs';
import { join } from 'node:path';
import { withRanges } from '../../io/bytes/ranges.js';
import { badInput, faultOf } from '../../io/faults.js';
import { breaksOnlyAtJoins } from '../container/truncation.js';
import { spanOf, type VideoBytes } from '../decoder.js';
import { CAN_SEEK, MIN_SEEK_SECONDS, type SoundReader } from './reader.js';
import { Recording, refuseLongWav } from './recording.js';
import { type PcmShape, shapeFor } from './track.js';
import type { Sound, SoundFormat, SoundTools, Stretch } from './types.js';

export type { AacPackets, Sound, SoundFormat, SoundTools, Stretch } from './types.js';

/** The most recordings that are fed at once. Each has an open file, and may have a decoder. */
const MAX_AT_ONCE = 32;
/** A seek must land this long before a stretch, or the stretch is read from the start of the file. */
const MIN_LEAD_SECONDS = 0.1;
const SILENCE = { rate: 16_000, channels: 1, layout: 'mono' };

async function openReader(tools: SoundTools, source: VideoBytes): Promise<SoundReader | undefined> {
  if (tools.decoder.name === 'libav') return (await import('./libav/reader.js')).openSound(tools, source);
  return (await import('./pipe/reader.js')).openSound({ ...tools, ffmpeg: tools.decoder.ffmpeg }, source);
}

/** Divides recordings among as few passes as keep to `MAX_AT_ONCE`. */
function passesOf(recordings: readonly Recording[]): Recording[][] {
  const passes: Recording[][] = [];
  const laneEnds: number[] = [];
  for (const recording of recordings.toSorted((a, b) => a.start - b.start)) {
    const free = laneEnds.findIndex((end) => end <= recording.start);
    const lane = free < 0 ? laneEnds.length : free;
    laneEnds[lane] = recording.end;
    (passes[Math.floor(lane / MAX_AT_ONCE)] ??= []).push(recording);
  }
  return passes;
}

async function record(reader: SoundReader, recordings: readonly Recording[], shape: PcmShape): Promise<void> {
  let left = recordings;
  try {
    if (reader.track.rate === 0) throw badInput('its headers do not describe it');
    if (CAN_SEEK.test(reader.container)) {
      await reader.recordEach(recordings, shape);
      left = recordings.filter(
        ({ start, readFrom }) => start > MIN_SEEK_SECONDS && readFrom > start - MIN_LEAD_SECONDS,
      );
      for (const recording of left) recording.reset();
    }
    for (const pass of passesOf(left)) await reader.recordAll(pass, shape);
  } catch (error) {
    const { blame, message, code } = faultOf(error);
    if (blame !== 'input' || code === 'STALLED') throw error;
    for (const recording of recordings) {
      recording.reset();
      recording.damage = message;
    }
  } finally {
    for (const recording of recordings) recording.finish();
  }
}

async function encode(
  tools: SoundTools,
  recordings: readonly Recording[],
  shape: PcmShape,
  codec: SoundFormat['codec'],
): Promise<Sound[]> {
  const { rate, channels } = shape;
  if (codec === 'wav') return recordings.map(({ path, bytes }) => ({ path, bytes, rate, channels }));
  const { decoder } = tools;
  const sounds =
    decoder.name === 'libav'
      ? await (await import('./libav/encoder.js')).encodeAll(tools, recordings, shape, codec)
      : await (
          await import('./pipe/encoder.js')
        ).encodeAll({ ...tools, ffmpeg: decoder.ffmpeg }, recordings, shape, codec);
  for (const { path } of recordings) rmSync(path);
  return sounds;
}

/** As `cutSound`, for a video that has none. Hugging Face's loader refuses shards whose samples differ in their fields. */
export function makeSilence(
  tools: SoundTools,
  stretches: readonly Stretch[],
  format: SoundFormat,
  scratch: string,
): Promise<Sound[]> {
  const shape = shapeFor(SILENCE, format);
  mkdirSync(scratch, { recursive: true });
  const recordings = stretches.map(
    (stretch, i) => new Recording(stretch, shape, join(scratch, `${format.codec}-${i}`)),
  );
  return encode(tools, recordings, shape, format.codec);
}

/**
 * A file for each stretch, in the folder `scratch`, which this makes and the caller removes. Undefined if the video has
 * no sound. Libav has one log, so no video may be decoded in this process meanwhile.
 */
export async function cutSound(
  tools: SoundTools,
  source: VideoBytes,
  stretches: readonly Stretch[],
  format: SoundFormat,
  scratch: string,
): Promise<Sound[] | undefined> {
  const reader = await openReader(tools, source);
  if (!reader) return undefined;
  try {
    const { codec } = format;
    const shape = shapeFor(reader.track, format);
    if (codec === 'wav') for (const stretch of stretches) refuseLongWav(stretch, shape);
    mkdirSync(scratch, { recursive: true });
    const pathOf = (i: number): string => join(scratch, `${codec}-${i}`);
    const copies = stretches.map((stretch, i) =>
      codec === 'aac' && stretch.heardSeconds === undefined ? reader.copy?.(stretch, shape, pathOf(i)) : undefined,
    );
    const recordings = stretches.flatMap((stretch, i) => (copies[i] ? [] : new Recording(stretch, shape, pathOf(i))));
    await record(reader, recordings, shape);
    const damages = judge(reader, source, recordings);
    const damage = damages.find(Boolean);
    if (damage && !tools.allowDamaged)
      throw badInput(
        `damaged: ${damage} (--audio none leaves the sound out; --allow-damaged puts silence for what is lost)`,
        'DAMAGED',
      );
    const made = await encode(tools, recordings, shape, codec);
    let next = 0;
    return copies.map((copy) => copy ?? { ...made[next], damage: damages[next++] });
  } finally {
    reader.close();
  }
}

/** What is wrong with each recording, in words. */
function judge(reader: SoundReader, source: VideoBytes, recordings: readonly Recording[]): (string | undefined)[] {
  // A transport stream counts its packets, which tells a loss from a pause.
  const gaps = reader.container === 'mpegts' ? reader.timeline.gaps() : [];
  const losses = gaps.length > 0 && !withRanges(spanOf(source), breaksOnlyAtJoins) ? gaps : [];
  return recordings.map(({ start, end, damage }) => {
    const isLost = losses.some((loss) => loss.start < end && loss.start + loss.seconds > start);
    const cause = damage ?? (isLost ? 'packets are lost' : undefined);
    const range = `${Number(start.toFixed(3))} to ${Number(end.toFixed(3))} s`;
    return cause && `its ${reader.track.codec} sound cannot be decoded from ${range}: ${cause}`;
  });
}
