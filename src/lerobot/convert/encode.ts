// Streams one camera's pictures from parquet through ffmpeg or libav into an mp4.
import type { Size } from '../../image/geometry.js';
import { type Child, readTail, startChild } from '../../io/process/child.js';
import { writeTo } from '../../io/bytes/chunks.js';
import { describeError, RefusedError } from '../../io/errors.js';
import { childError, FaultError } from '../../io/faults.js';
import { FASTEST_SVT_PRESET } from '../../video/encode/encoder.js';
import { type Ffmpeg, hasEncoder } from '../../video/ffmpeg.js';
import type { VideoFile } from '../format/dataset.js';
import { libavArguments, withLength } from './libav.js';
import { measurePictures, type RowSpan, visitPictures } from './pictures.js';
import { STAT_NAMES, type Stats } from '../format/stats.js';
import { readVideoFile } from '../format/video-file.js';

/** No codec gets B-frames: with their delay, torchcodec gives a later frame after a seek. */
export const CODECS = {
  libsvtav1: { name: 'av1', preset: FASTEST_SVT_PRESET, options: `-c:v libsvtav1 -preset ${FASTEST_SVT_PRESET}` },
  'libaom-av1': { name: 'av1', preset: null, options: '-c:v libaom-av1 -b:v 0 -cpu-used 6 -threads 4' },
  // The number of threads shapes x264's output, so it does not follow the cores.
  h264: { name: 'h264', preset: null, options: '-c:v libx264 -threads 4 -bf 0' },
  hevc: {
    name: 'hevc',
    preset: null,
    options: '-c:v libx265 -x265-params log-level=error:open-gop=0:bframes=0:frame-threads=2',
  },
};

/** Left to itself, ffmpeg 8 keeps a JPEG's full range, which torchcodec misreads. */
const SCALE = 'scale=out_range=tv:out_color_matrix=bt601';
const COLOURS = `-vf ${SCALE} -color_range tv -colorspace smpte170m`;

export interface Encoding {
  codec: keyof typeof CODECS;
  crf: number;
  gop: number;
}

interface EncodeTask {
  /** Undefined for libav. */
  ffmpeg: Ffmpeg | undefined;
  encoding: Encoding;
  fps: number;
  camera: string;
  /** One episode's rows. Each episode is encoded apart, so that it starts on a keyframe. */
  rows: RowSpan;
  /** The camera's statistics, if lerobot recorded them. */
  stats: Stats | undefined;
}

export interface Encoded {
  file: VideoFile;
  width: number;
  height: number;
  /** The pictures' statistics, before encoding. */
  stats: Stats;
}

/** By ffmpeg's name. */
export const encoderOf = (codec: Encoding['codec']): string => CODECS[codec].options.split(' ')[1];

export async function refuseMissingEncoder(ffmpeg: Ffmpeg, { codec }: Encoding): Promise<void> {
  const encoder = encoderOf(codec);
  if (!(await hasEncoder(ffmpeg, encoder)))
    throw new RefusedError(`${ffmpeg.path} has no ${encoder} encoder; choose another --codec, or another --ffmpeg`);
}

/** Starts ffmpeg, or else the Node that runs libav. */
export const spawnEncoder = (ffmpeg: Ffmpeg | undefined, args: string[], stdin: 'pipe' | 'ignore'): Child =>
  startChild(ffmpeg?.path ?? process.execPath, args, {
    stdio: [stdin, 'ignore', 'pipe'],
    env: { ...process.env, SVT_LOG: '1', NODE_EXTRA_CA_CERTS: undefined },
  });

/** A PNG says its size, and its bits for each sample, at the start. Other formats leave that to sharp. */
export async function describePicture(
  picture: Buffer,
): Promise<{ format: string; width: number; height: number; bits: number; orientation?: number }> {
  if (picture.length > 24 && picture.toString('latin1', 1, 4) === 'PNG')
    return { format: 'png', width: picture.readUInt32BE(16), height: picture.readUInt32BE(20), bits: picture[24] };
  const { default: sharp } = await import('sharp');
  const { format, width, height, depth, orientation } = await sharp(picture).metadata();
  return { format, width, height, bits: depth === 'uchar' ? 8 : 16, orientation };
}

const encoderName = (ffmpeg: Ffmpeg | undefined): string => (ffmpeg ? 'ffmpeg' : "libav's encoder");

/** The format is named, since ffmpeg cannot tell the format of a small picture by itself. */
function startEncoder(
  target: string,
  { ffmpeg, encoding, fps }: EncodeTask,
  format: string,
  size: Size,
  orientation: number,
): { child: Child; write(picture: Buffer): Promise<void>; finish(): Promise<void> } {
  const decoder = format === 'jpeg' ? 'mjpeg' : format;
  const strict = format === 'jpeg' ? '-err_detect explode ' : ''; // or a JPEG that is cut short is filled in
  const options =
    `-v error -xerror -y ${strict}-f image2pipe -framerate ${fps} -c:v ${decoder} -i pipe:0 ${CODECS[encoding.codec].options} ` +
    `-g ${encoding.gop} -crf ${encoding.crf} ${COLOURS} -pix_fmt yuv420p -map_metadata -1 -movflags +faststart -f mp4`;
  const args = ffmpeg
    ? [...options.split(' '), `file:${target}`]
    : libavArguments(target, { encoding, fps }, { decoder, size, orientation, scale: SCALE });
  const child = spawnEncoder(ffmpeg, args, 'pipe');
  const stdin = child.process.stdin?.on('error', () => undefined);
  const complaint = readTail(child.process.stderr);
  const fail = async (): Promise<never> => {
    const failure = await child.ended;
    const words = (await complaint).trim().split('\n').slice(0, 3).join(' / ');
    const name = encoderName(ffmpeg);
    if (!failure) throw new Error(`${name} stopped reading: ${words}`);
    throw new FaultError({ ...childError(name, failure, words).fault, blame: 'machine' });
  };
  return {
    child,
    write: (picture) => (stdin ? writeTo(stdin, ffmpeg ? picture : withLength(picture)).catch(fail) : fail()),
    async finish(): Promise<void> {
      stdin?.end();
      if (await child.ended) await fail();
    },
  };
}

async function runEncoder(target: string, task: EncodeTask, signal: AbortSignal): Promise<void> {
  let encoder: ReturnType<typeof startEncoder> | undefined;
  let first: string | undefined;
  const kill = (): void => encoder?.child.kill();
  signal.addEventListener('abort', kill);
  try {
    const { rows } = task;
    await visitPictures(rows, task.camera, signal, async (picture, frame) => {
      const where = `row ${rows.from + frame} of ${rows.file.path}`;
      const {
        format,
        width,
        height,
        orientation = 1,
      } = await describePicture(picture).catch((error: unknown) =>
        Promise.reject(new Error(`${where} is no picture: ${describeError(error)}`)),
      );
      const kind = `${width}x${height} ${format}${orientation === 1 ? '' : ` of Exif orientation ${orientation}`}`;
      if (kind !== (first ??= kind)) throw new Error(`${where} is a ${kind}, and the pictures before it are ${first}`);
      signal.throwIfAborted();
      await (encoder ??= startEncoder(target, task, format, { width, height }, orientation)).write(picture);
    });
    await encoder?.finish();
  } finally {
    signal.removeEventListener('abort', kill);
    kill();
    await encoder?.child.ended;
  }
}

export async function encodeVideo(target: string, task: EncodeTask, signal: AbortSignal): Promise<Encoded> {
  await runEncoder(target, task, signal);
  const { file, timeline } = await readVideoFile(target, task.fps);
  const { rows, camera } = task;
  const frames = rows.to - rows.from;
  if (file.frames !== frames)
    throw new Error(
      `${encoderName(task.ffmpeg)} made ${file.frames} frames of ${frames} pictures; some may be damaged`,
    );
  const stats = STAT_NAMES.every((name) => task.stats?.[name])
    ? task.stats!
    : await measurePictures(rows, camera, signal);
  return { file, width: timeline.width, height: timeline.height, stats };
}
