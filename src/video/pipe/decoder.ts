// The decoder that works wherever there is an ffmpeg program: one process for each pass over a video, read over pipes.
import { runProgram } from '../../io/process/child.js';
import { type Decoder, type OpenVideo, urlOf, type VideoSource, X264_OPTIONS } from '../decoder.js';
import { canToneMap, ffmpegError } from '../ffmpeg.js';
import { openContainer } from './container.js';
import { decodeWhole } from './full.js';
import { grabFrames } from './grab.js';
import type { PipeTools } from './process.js';
import { decodePruned } from './pruned.js';

export class PipeDecoder implements Decoder {
  private readonly tools: PipeTools;

  constructor(settings: Omit<PipeTools, 'canToneMap'>) {
    let hasToneMapper: Promise<boolean> | undefined;
    this.tools = { ...settings, canToneMap: () => (hasToneMapper ??= canToneMap(settings.ffmpeg)) };
  }

  async open(source: VideoSource): Promise<OpenVideo> {
    const container = await openContainer(source);
    return {
      shape: container.picture,
      scan: () => container.scan(),
      decodePlanned: (table, uses, target) => decodePruned(this.tools, container, table, uses, target),
      decodeAll: (notes, target) => decodeWhole(this.tools, source, container, notes, target),
      close: () => container.close(),
    };
  }

  grab(path: string, seconds: readonly number[], side: number): Promise<Buffer[]> {
    return grabFrames(this.tools.ffmpeg, path, seconds, side);
  }

  /** Falls back on MPEG-4 if this ffmpeg has no x264. */
  async makeClip(path: string, graph: string): Promise<void> {
    const x264 = ['-c:v', 'libx264', ...Object.entries(X264_OPTIONS).flatMap(([name, value]) => [`-${name}`, value])];
    let error: Error | undefined;
    for (const codec of [x264, ['-c:v', 'mpeg4', '-q:v', '4']]) {
      const { failure, stderr } = await runProgram(this.tools.ffmpeg.path, [
        '-v',
        'error',
        '-y',
        '-f',
        'lavfi',
        '-i',
        graph,
        ...codec,
        urlOf(path),
      ]);
      if (!failure) return;
      error = ffmpegError(failure, stderr);
    }
    throw error!;
  }
}
