// Has ffmpeg copy out a video's bitstream, to search it for lost reference pictures.
import { readTail, startChild } from '../../io/process/child.js';
import { urlOf, type VideoBytes } from '../decoder.js';
import { ffmpegError } from '../ffmpeg.js';
import { LossFinder } from '../losses/finder.js';
import { START_CODE } from '../prune/bits.js';
import type { FfmpegLog } from './log.js';
import type { PipeTools } from './process.js';

/** By codec: the format to copy it into, and the filters that bring the container's headers into the stream. */
const COPIES: Record<string, { format: string; filters?: string } | undefined> = {
  h264: { format: 'h264', filters: 'h264_mp4toannexb,dump_extra' },
  hevc: { format: 'hevc' },
  mpeg1video: { format: 'mpeg1video' },
  mpeg2video: { format: 'mpeg2video' },
  mpeg4: { format: 'm4v', filters: 'dump_extra' },
  av1: { format: 'ivf' },
};
/** A unit's header lies within this many bytes. */
const MAX_HEAD_BYTES = 64 << 10;
const Ivf = { HeaderBytes: 32, FrameHeaderBytes: 12 };
/** A frame may refer to one that is shown this much later. */
const MARGIN_SECONDS = 0.5;

async function readUnits(chunks: AsyncIterable<Buffer>, finder: LossFinder): Promise<void> {
  let rest: Buffer = Buffer.alloc(0);
  for await (const chunk of chunks) {
    const bytes = Buffer.concat([rest, chunk]);
    const last = Math.max(0, bytes.lastIndexOf(START_CODE));
    finder.read(bytes.subarray(0, last));
    rest = bytes.subarray(last);
    if (rest.length > 2 * MAX_HEAD_BYTES)
      rest = Buffer.concat([rest.subarray(0, MAX_HEAD_BYTES), Buffer.of(255), rest.subarray(-START_CODE.length)]);
  }
  finder.read(rest);
}

async function readIvf(chunks: AsyncIterable<Buffer>, finder: LossFinder): Promise<void> {
  let rest: Buffer = Buffer.alloc(0);
  let at = Ivf.HeaderBytes;
  for await (const chunk of chunks) {
    rest = Buffer.concat([rest, chunk]);
    while (at + Ivf.FrameHeaderBytes <= rest.length) {
      const end = at + Ivf.FrameHeaderBytes + rest.readUInt32LE(at);
      if (end > rest.length) break;
      finder.read(rest.subarray(at + Ivf.FrameHeaderBytes, end));
      rest = rest.subarray(end);
      at = 0;
    }
  }
}

function copyArguments(source: VideoBytes, log: FfmpegLog, endTicks: number): string[] {
  const { format, filters } = COPIES[log.codec]!;
  const isMp4 = log.format.startsWith('mov');
  const endSeconds = endTicks * log.tickSeconds + MARGIN_SECONDS;
  // These formats repeat their headers, which may change.
  const hasOwnHeaders = /^(mpegts|mpeg|h264|m4v)$/.test(log.format);
  return [
    ...'-v error -nostdin -copyts -threads 1 -protocol_whitelist file,subfile'.split(' '),
    // An edit list makes ffmpeg leave out packets, or send them twice.
    ...(isMp4 ? ['-advanced_editlist', '0'] : []),
    '-i',
    urlOf(source),
    '-map',
    '0:V:0',
    '-c',
    'copy',
    ...(filters && !hasOwnHeaders ? ['-bsf:v', filters] : []),
    ...(endSeconds > 0 && endSeconds < Infinity ? ['-to', endSeconds.toFixed(3)] : []),
    '-f',
    format,
    'pipe:1',
  ];
}

/** `log` is that of a decode, which came as far as `endTicks`. Gives the damage in words. */
export async function findLoss(
  tools: PipeTools,
  source: VideoBytes,
  log: FfmpegLog,
  endTicks: number,
): Promise<string | undefined> {
  if (!COPIES[log.codec] || tools.signal.aborted) return undefined;
  const finder = new LossFinder(log.codec);
  const child = startChild(tools.ffmpeg.path, copyArguments(source, log, endTicks), {
    stdio: ['ignore', 'pipe', 'pipe'],
  });
  const stop = (): void => child.kill();
  const stallTimer = setTimeout(stop, tools.stallSeconds * 1000);
  tools.signal.addEventListener('abort', stop);
  async function* chunks(): AsyncGenerator<Buffer> {
    for await (const chunk of child.process.stdout ?? []) {
      stallTimer.refresh();
      yield chunk as Buffer;
    }
  }
  try {
    const reading = (log.codec === 'av1' ? readIvf : readUnits)(chunks(), finder);
    const [failure, stderr] = await Promise.all([child.ended, readTail(child.process.stderr), reading]);
    // Packets that ffmpeg refuses to copy are the decoder's to judge. An ffmpeg that was stopped has proved nothing.
    if (failure && (failure.status === undefined || failure.status === 255)) throw ffmpegError(failure, stderr);
    return finder.loss;
  } finally {
    clearTimeout(stallTimer);
    tools.signal.removeEventListener('abort', stop);
    stop();
  }
}
