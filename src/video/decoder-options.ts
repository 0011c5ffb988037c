// How a caller asks for a decoder.
import { atMostOne, oneOf } from '../options/checks.js';
import { anchorProgram } from '../io/names.js';

export interface DecoderOptions {
  /** `libav` decodes inside our workers, and `ffmpeg` over pipes. Default: `auto`, which takes `libav` if it loads and no program is named. */
  decoder?: 'auto' | 'libav' | 'ffmpeg';
  /** The ffmpeg program. Default: `SHARDMILL_FFMPEG`, then `PATH`, then the `ffmpeg-static` package. */
  ffmpeg?: string;
}

export const DEFAULT_STALL_SECONDS = 120;

export function checkDecoder({ decoder, ffmpeg }: DecoderOptions): DecoderOptions {
  oneOf('--decoder', decoder, ['auto', 'libav', 'ffmpeg']);
  atMostOne({ '--decoder libav': decoder === 'libav', '--ffmpeg': ffmpeg });
  return { decoder, ffmpeg: anchorProgram(ffmpeg) };
}

export function prefersLibav({ decoder = 'auto', ffmpeg }: DecoderOptions): boolean {
  return decoder === 'libav' || (decoder === 'auto' && !(ffmpeg ?? process.env.SHARDMILL_FFMPEG));
}
