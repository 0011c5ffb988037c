// Encodes frames that cannot be copied without pictures of their neighbours.
import { rmSync } from 'node:fs';
import { withRanges } from '../../io/bytes/ranges.js';
import { RefusedError } from '../../io/errors.js';
import { badInput, childError } from '../../io/faults.js';
import { readTail } from '../../io/process/child.js';
import { readMp4Header } from '../../video/container/mp4-header.js';
import { presentationTicks, readKeyframes, readSampleTable } from '../../video/container/mp4-samples.js';
import { type Ffmpeg, findFfmpeg, hasEncoder, isFfmpegAbsent } from '../../video/ffmpeg.js';
import { loadLibav } from '../../video/libav/binding.js';
import { CODECS, encoderOf, spawnEncoder } from '../convert/encode.js';
import { argumentsFor, libavSettings } from '../convert/libav.js';
import type { Clip, VideoFile } from '../format/dataset.js';
import { cameraInfo } from '../format/features.js';
import type { Feature } from '../format/info.js';
import { assertUnchanged, readVideoFile, writeVideoFile } from '../format/video-file.js';

/** A second generation should add no loss that one can see. The keyframes are as close as lerobot's. */
const QUALITY = { crf: 16, gop: 2 };
const LEAST_SVT_SIDE = 64;

/** The encoder that keeps a camera's codec. Undefined if there is none, or if a depth would change. */
function codecFor(feature: Feature): keyof typeof CODECS | undefined {
  const info = cameraInfo(feature);
  const codec = info['video.codec'];
  if (info.is_depth_map || info['video.is_depth_map']) return undefined;
  if (codec !== 'av1') return codec === 'h264' || codec === 'hevc' ? codec : undefined;
  const side = Math.min(Number(info['video.width']), Number(info['video.height']));
  return side < LEAST_SVT_SIDE ? 'libaom-av1' : 'libsvtav1';
}

/**
 * Refuses unless a camera's frames can be encoded here. Without `ffmpeg`, libav does it. That goes first unless an ffmpeg
 * is named, since it reads no packet past the episode in any file.
 */
export async function findEncoder(
  camera: string,
  feature: Feature,
): Promise<{ ffmpeg?: Ffmpeg; codec: keyof typeof CODECS }> {
  const refuse = (why: string): never => {
    throw new RefusedError(`some episodes of ${camera} cannot be copied without pictures of others, and ${why}`);
  };
  const codec = codecFor(feature) ?? refuse('only colour video in AV1, H.264 or HEVC is encoded again');
  const encoder = encoderOf(codec);
  const hasLibav = loadLibav().av?.Codec.findEncoderByName(encoder === 'libaom-av1' ? 'libsvtav1' : encoder);
  if (hasLibav && !process.env.SHARDMILL_FFMPEG) return { codec };
  const ffmpeg = isFfmpegAbsent(undefined) ? undefined : await findFfmpeg();
  if (ffmpeg && (await hasEncoder(ffmpeg, encoder))) return { ffmpeg, codec };
  if (hasLibav) return { codec };
  return refuse(`encoding them needs an ffmpeg with ${encoder}; install one, or name it with SHARDMILL_FFMPEG`);
}

export interface OwnFrames extends Pick<Clip, 'file' | 'cut'> {
  camera: string;
  feature: Feature;
  span: [from: number, to: number];
}

/** The packet from which a frame can be decoded. In open GOPs it may be much later than the nearest cut. */
function keyframeBefore({ path }: VideoFile, frame: number): number {
  return withRanges({ path }, (bytes) => {
    const { stbl } = readMp4Header(bytes)!;
    const ticks = presentationTicks(readSampleTable(stbl, bytes.size));
    const wanted = ticks.toSorted()[frame];
    return readKeyframes(stbl, ticks.length).findLast((packet) => ticks[packet] <= wanted) ?? 0;
  });
}

/** ffmpeg reads ahead, so it gets only the packets that it needs, as the file `part`: the others may be damaged. */
async function prepareFfmpeg(
  { target, part }: { target: string; part: string },
  { file, cut, span, fps }: OwnFrames & { fps: number },
  codec: keyof typeof CODECS,
  signal: AbortSignal,
): Promise<string[]> {
  const first = cut ? keyframeBefore(file, span[0]) : 0;
  const seconds = (frame: number): string => (Math.max(0, frame - first) / fps).toFixed(6);
  const between = (early: number): string => `start=${seconds(span[0] - early)}:end=${seconds(span[1] - early)}`;
  if (cut)
    await writeVideoFile(part, { sources: [{ ...file, cut: [first, cut[1]], frames: cut[1] - first }], fps }, signal);
  const seek = cut ? '' : ` -noaccurate_seek -ss ${seconds(span[0] + 0.25)}`;
  const reading = `-nostdin -v error -xerror -y -copyts -noautorotate -err_detect explode${seek} -i`;
  const writing =
    `-map 0:v -map 0:a? -vf trim=${between(0.5)},setpts=N/${fps}/TB -af atrim=${between(0)},asetpts=PTS-STARTPTS ` +
    `-r ${fps} ${CODECS[codec].options} -crf ${QUALITY.crf} -g ${QUALITY.gop} -pix_fmt + ` +
    `-video_track_timescale ${file.ticksPerSecond} -map_metadata -1 -movflags +faststart -f mp4`;
  return [...reading.split(' '), `file:${cut ? part : file.path}`, ...writing.split(' '), `file:${target}`];
}

/** Writes an MP4 of exactly the frames of `span`, with their sound, in the source's codec and pixel format. */
export async function encodeOwnFrames(
  target: string,
  own: OwnFrames & { fps: number },
  signal: AbortSignal,
): Promise<void> {
  const { file, span, camera, feature, fps } = own;
  const { ffmpeg, codec } = await findEncoder(camera, feature);
  const part = `${target}.part`;
  try {
    const args = ffmpeg
      ? await prepareFfmpeg({ target, part }, own, codec, signal)
      : argumentsFor({ path: target, source: file.path, span, ...libavSettings({ codec, ...QUALITY }, fps) });
    signal.throwIfAborted();
    const child = spawnEncoder(ffmpeg, args, 'ignore');
    const kill = (): void => child.kill();
    signal.addEventListener('abort', kill);
    const [failure, complaint] = await Promise.all([child.ended, readTail(child.process.stderr)]);
    signal.removeEventListener('abort', kill);
    signal.throwIfAborted();
    const where = `frames ${span[0]} to ${span[1] - 1} of ${file.path}`;
    if (failure)
      throw childError(`${ffmpeg ? 'ffmpeg' : 'libav'}, on ${where},`, failure, complaint.trim().split('\n')[0]);
    assertUnchanged(file);
    const { frames } = (await readVideoFile(target, fps)).file;
    if (frames !== span[1] - span[0]) throw badInput(`${where} gave ${frames} pictures; some may be damaged`);
  } finally {
    rmSync(part, { force: true });
  }
}
