// What ffmpeg says of a file's tracks when it opens it.
import { badInput } from '../../io/faults.js';
import { readTail, startChild } from '../../io/process/child.js';
import { containerNamed, type Streams, urlOf, type VideoBytes } from '../decoder.js';
import { ffmpegError } from '../ffmpeg.js';
import type { PipeTools } from './process.js';

/** Tags are indented further, and a file's name has no prefix after a line break, so neither passes for a track. */
const TRACK = /^\[info\] {3,5}Stream #0:\d+\S*: (Video|Audio): (\w+)(.*)$/gm;
const CHANNELS: Record<string, number | undefined> = {
  mono: 1,
  stereo: 2,
  downmix: 2,
  binaural: 2,
  quad: 4,
  hexagonal: 6,
  octagonal: 8,
  cube: 8,
  hexadecagonal: 16,
};

/** From a layout such as `stereo`, `5.1(side)` or `3 channels`. */
export function countChannels(layout: string): number | undefined {
  const order = /^ambisonic (\d+)/.exec(layout)?.[1];
  if (order) return (Number(order) + 1) ** 2;
  const groups = /^\d+(\.\d+)*/.exec(layout)?.[0].split('.');
  return groups?.reduce((sum, count) => sum + Number(count), 0) || CHANNELS[layout.replace(/\(.*/, '')];
}

export async function describeStreams(
  { ffmpeg, stallSeconds, signal }: PipeTools,
  source: VideoBytes,
): Promise<Streams> {
  const flags = '-hide_banner -nostdin -loglevel level+info -protocol_whitelist file,subfile -i'.split(' ');
  const env = { ...process.env, AV_LOG_FORCE_NOCOLOR: '1' };
  // With no output, ffmpeg prints the tracks and fails.
  const child = startChild(ffmpeg.path, [...flags, urlOf(source)], { stdio: ['ignore', 'ignore', 'pipe'], env });
  const stop = (): void => child.kill();
  const timer = setTimeout(stop, stallSeconds * 1000);
  signal.addEventListener('abort', stop);
  const [failure, stderr] = await Promise.all([child.ended, readTail(child.process.stderr, Infinity)]);
  clearTimeout(timer);
  signal.removeEventListener('abort', stop);
  if (failure && failure.status !== 1) throw ffmpegError(failure, stderr.trim().split('\n').at(-1));
  const format = /^\[info\] Input #0, ([\w,]+), from/m.exec(stderr)?.[1];
  const tracks = [...stderr.matchAll(TRACK)];
  const video = tracks.find(
    ([, type, , rest]) => type === 'Video' && !/\((attached pic|timed thumbnails)\)/.test(rest),
  );
  if (!format || !video) throw badInput('ffmpeg names no video track in it');
  const audio = tracks.find(([, type]) => type === 'Audio');
  const [, rate, layout = ''] = /, (\d+) Hz, ([^,]+)/.exec(audio?.[3] ?? '') ?? [];
  return {
    container: containerNamed(format),
    codec: video[2],
    audio: audio && { codec: audio[2], rate: Number(rate) || undefined, channels: countChannels(layout) },
  };
}
