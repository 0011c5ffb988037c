// The decoder that works wherever there is an ffmpeg program: one process for each pass over a video, read over pipes.
import { readTail, runProgram, startChild } from '../../io/process/child.js';
import { type Decoder, type OpenVideo, type Streams, urlOf, type VideoBytes, X264_OPTIONS } from '../decoder.js';
import type { EncoderTask, VideoEncoder } from '../encode/encoder.js';
import { canToneMap, ffmpegError } from '../ffmpeg.js';
import { openContainer } from './container.js';
import { startPipeEncoder } from './encoder.js';
import { decodeWhole } from './full.js';
import type { PipeTools } from './process.js';
import { decodePruned } from './pruned.js';
import { describeStreams } from './streams.js';
import { buffer } from 'node:stream/consumers';
import { describeChildFailure } from '../../io/faults.js';

export class PipeDecoder implements Decoder {
  private readonly tools: PipeTools;

  constructor(settings: Omit<PipeTools, 'canToneMap'>) {
    let hasToneMapper: Promise<boolean> | undefined;
    this.tools = { ...settings, canToneMap: () => (hasToneMapper ??= canToneMap(settings.ffmpeg)) };
  }

  async open(source: VideoBytes): Promise<OpenVideo> {
    const container = await openContainer(source);
    return {
      shape: container.picture,
      lastPacket: () => container.lastPacket(),
      scan: () => container.scan(),
      decodePlanned: async (table, uses, target, take, keep) => {
        for await (const frame of decodePruned(this.tools, container, table, uses, target, keep)) await take(frame);
      },
      decodeAll: (notes, target) => decodeWhole(this.tools, source, container, notes, target),
      close: () => container.close(),
    };
  }

  describe(source: VideoBytes): Promise<Streams> {
    return describeStreams(this.tools, source);
  }

  /** Seeking is only trusted for videos with a constant rate and no edits. */
  async grab(path: string, seconds: readonly number[], side: number): Promise<Buffer[]> {
    const starts = seconds.map((time) => Math.max(0, time).toFixed(6));
    const inputs = starts.flatMap((start) => ['-ss', start, '-threads', '1', '-i', `file:${path}`]);
    const scale = `scale='min(iw,${side})':'min(ih,${side})':force_original_aspect_ratio=decrease`;
    const graph = [
      ...seconds.map((_, i) => `[${i}:v]trim=end_frame=1,${scale},format=rgb24[f${i}]`),
      `${seconds.map((_, i) => `[f${i}]`).join('')}concat=n=${seconds.length},settb=1/25,setpts=N`,
    ];
    const output = ['-filter_complex', graph.join(';'), '-r', '25', '-c:v', 'png', '-f', 'image2pipe', 'pipe:1'];
    const child = startChild(this.tools.ffmpeg.path, ['-v', 'error', '-nostdin', ...inputs, ...output], {
      stdio: ['ignore', 'pipe', 'pipe'],
    });
    const [bytes, complaint, failure] = await Promise.all([
      buffer(child.process.stdout!),
      readTail(child.process.stderr),
      child.ended,
    ]);
    const pictures = bytes
      .toString('latin1')
      .split(/(?=\x89PNG\r\n)/)
      .filter(Boolean)
      .map((text) => Buffer.from(text, 'latin1'));
    if (failure || pictures.length < seconds.length)
      throw new Error(
        `cannot read ${path}: ffmpeg ${failure ? describeChildFailure(failure) : 'found too few frames'} (${complaint.trim().split('\n').at(-1)})`,
      );
    return pictures;
  }

  startEncoder(task: EncoderTask): VideoEncoder {
    return startPipeEncoder(this.tools, task);
  }

  /** Falls back on MPEG-4 if this ffmpeg has no x264. */
  async makeClip(path: string, graph: string): Promise<void> {
    const x264 = ['-c:v', 'libx264', ...Object.entries(X264_OPTIONS).flatMap(([name, value]) => [`-${name}`, value])];
    const input = ['-v', 'error', '-y', '-f', 'lavfi', '-i', graph];
    let error: Error | undefined;
    for (const codec of [x264, ['-c:v', 'mpeg4', '-q:v', '4']]) {
      const { failure, stderr } = await runProgram(this.tools.ffmpeg.path, [...input, ...codec, urlOf(path)]);
      if (!failure) return;
      error = ffmpegError(failure, stderr);
    }
    throw error!;
  }
}
