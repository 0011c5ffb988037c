// Encodes frames that cannot be copied without pictures of their neighbours.
import { rmSync } from 'node:fs';
import { withRanges } from '../../io/bytes/ranges.js';
import { RefusedError } from '../../io/errors.js';
import { badInput, childError } from '../../io/faults.js';
import { readTail, startChild } from '../../io/process/child.js';
import { readMp4Header } from '../../video/container/mp4-header.js';
import { presentationTicks, readKeyframes, readSampleTable } from '../../video/container/mp4-samples.js';
import { type Ffmpeg, findFfmpeg, hasEncoder, isFfmpegAbsent } from '../../video/ffmpeg.js';
import { CODECS } from '../convert/encode.js';
import type { Clip, VideoFile } from '../format/dataset.js';
import { cameraInfo } from '../format/features.js';
import type { Feature } from '../format/info.js';
import { readVideoFile, writeVideoFile } from '../format/video-file.js';

/** A second generation should add no loss that one can see. The keyframes are as close as lerobot's. */
const QUALITY = '-crf 16 -g 2';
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

/** Refuses unless a camera's frames can be encoded here. */
export async function findEncoder(camera: string, feature: Feature): Promise<{ ffmpeg: Ffmpeg; options: string }> {
  const refuse = (why: string): never => {
    throw new RefusedError(`some episodes of ${camera} cannot be copied without pictures of others, and ${why}`);
  };
  const { options } = CODECS[codecFor(feature) ?? refuse('only colour video in AV1, H.264 or HEVC is encoded again')];
  const encoder = options.split(' ')[1];
  const ffmpeg = isFfmpegAbsent(undefined) ? undefined : await findFfmpeg();
  if (ffmpeg && (await hasEncoder(ffmpeg, encoder))) return { ffmpeg, options };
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

/** Writes an MP4 of exactly the frames of `span`, with their sound, in the source's codec and pixel format. */
export async function encodeOwnFrames(
  target: string,
  { file, cut, span, camera, feature, fps }: OwnFrames & { fps: number },
  signal: AbortSignal,
): Promise<void> {
  const { ffmpeg, options } = await findEncoder(camera, feature);
  const part = `${target}.part`;
  const first = cut ? keyframeBefore(file, span[0]) : 0;
  const seconds = (frame: number): string => (Math.max(0, frame - first) / fps).toFixed(6);
  const between = (early: number): string => `start=${seconds(span[0] - early)}:end=${seconds(span[1] - early)}`;
  try {
    // ffmpeg reads ahead, so it gets only the packets that it needs: the others may be damaged.
    if (cut)
      await writeVideoFile(part, { sources: [{ ...file, cut: [first, cut[1]], frames: cut[1] - first }], fps }, signal);
    const seek = cut ? '' : ` -noaccurate_seek -ss ${seconds(span[0] + 0.25)}`;
    const reading = `-nostdin -v error -xerror -y -copyts -noautorotate -err_detect explode${seek} -i`;
    const writing =
      `-map 0:v -map 0:a? -vf trim=${between(0.5)},setpts=N/${fps}/TB -af atrim=${between(0)},asetpts=PTS-STARTPTS ` +
      `-r ${fps} ${options} ${QUALITY} -pix_fmt + -video_track_timescale ${file.ticksPerSecond} ` +
      '-map_metadata -1 -movflags +faststart -f mp4';
    const args = [...reading.split(' '), `file:${cut ? part : file.path}`, ...writing.split(' '), `file:${target}`];
    signal.throwIfAborted();
    const child = startChild(ffmpeg.path, args, {
      stdio: ['ignore', 'ignore', 'pipe'],
      env: { ...process.env, SVT_LOG: '1' },
    });
    const kill = (): void => child.kill();
    signal.addEventListener('abort', kill);
    const [failure, complaint] = await Promise.all([child.ended, readTail(child.process.stderr)]);
    signal.removeEventListener('abort', kill);
    signal.throwIfAborted();
    const where = `frames ${span[0]} to ${span[1] - 1} of ${file.path}`;
    if (failure) throw childError(`ffmpeg, on ${where},`, failure, complaint.trim().split('\n')[0]);
    const { frames } = (await readVideoFile(target, fps)).file;
    if (frames !== span[1] - span[0]) throw badInput(`${where} gave ${frames} pictures; some may be damaged`);
  } finally {
    rmSync(part, { force: true });
  }
}
