// Encoding a camera's pictures with libav, in a process that stands in for the ffmpeg program.
import { fileURLToPath } from 'node:url';
import type { Size } from '../../image/geometry.js';
import { RefusedError } from '../../io/errors.js';
import { WHEEL_FLAGS } from '../../io/process/node-flags.js';
import { fractionOf } from '../../video/encode/timing.js';
import { type Ffmpeg, findFfmpeg, isFfmpegAbsent } from '../../video/ffmpeg.js';
import { loadLibav } from '../../video/libav/binding.js';
import type { FramesTask } from '../../video/libav/frames.js';
import type { PicturesTask } from '../../video/libav/pictures.js';
import type { Encoding } from './encode.js';

const PROGRAM = fileURLToPath(new URL('../../../workers/encode-pictures.js', import.meta.url));
const UNSTATED = 2;
const SMPTE_170M = 6;
/** By Exif orientation, from 1. The ffmpeg program turns pictures by itself. */
const TURNS = ['null', 'hflip', 'hflip,vflip', 'vflip', 'transpose=0', 'transpose=1', 'transpose=3', 'transpose=2'];

/** Undefined means libav. The program goes first, since it gives one video several threads. */
export async function chooseFfmpeg(flag: string | undefined, { codec }: Encoding): Promise<Ffmpeg | undefined> {
  if (!isFfmpegAbsent(flag) || loadLibav().problem) return findFfmpeg(flag);
  if (codec === 'libaom-av1')
    throw new RefusedError('libaom-av1 needs an ffmpeg program; choose another --codec, or name one with --ffmpeg');
  return undefined;
}

/** Has libav encode as `CODECS` has ffmpeg do. */
export function libavSettings(
  { codec, crf, gop }: Encoding,
  fps: number,
): Pick<FramesTask, 'encoding' | 'rate' | 'joining'> {
  const kind =
    codec === 'h264' || codec === 'hevc'
      ? { codec, preset: 'medium' }
      : ({ codec: 'av1', preset: 'ultrafast' } as const);
  return {
    encoding: { ...kind, crf, keyframeInterval: gop, mayCopy: false },
    rate: fractionOf(fps),
    joining: { bframes: 0 },
  };
}

/** Node's arguments for a process that does the task. */
export const argumentsFor = (task: FramesTask | PicturesTask): string[] => [
  ...WHEEL_FLAGS,
  PROGRAM,
  JSON.stringify(task),
];

export function libavArguments(
  path: string,
  { encoding, fps }: { encoding: Encoding; fps: number },
  { decoder, size, orientation, scale }: { decoder: string; size: Size; orientation: number; scale: string },
): string[] {
  const turn = TURNS[orientation - 1] ?? 'null';
  const upright = turn.startsWith('transpose') ? { width: size.height, height: size.width } : size;
  return argumentsFor({
    path,
    decoder,
    converting: [turn, scale],
    ...libavSettings(encoding, fps),
    input: upright,
    filters: [],
    output: upright,
    colours: { primaries: UNSTATED, transfer: UNSTATED, matrix: SMPTE_170M },
  });
}

export function withLength(picture: Buffer): Buffer {
  const header = Buffer.alloc(4);
  header.writeUInt32LE(picture.length);
  return Buffer.concat([header, picture]);
}
