// How a caller asks for a decoder.
import { atMostOne } from '../options/checks.js';
import { anchorProgram } from '../io/names.js';
import type { DECODER } from '../options/groups.js';
import type { Checked } from '../options/table.js';

export type DecoderOptions = Checked<typeof DECODER>;

export const DEFAULT_STALL_SECONDS = 120;

export function checkDecoder({ decoder, ffmpeg }: DecoderOptions): DecoderOptions {
  atMostOne({ '--decoder libav': decoder === 'libav', '--ffmpeg': ffmpeg });
  return { decoder, ffmpeg: anchorProgram(ffmpeg) };
}

export function prefersLibav({ decoder = 'auto', ffmpeg }: DecoderOptions): boolean {
  return decoder === 'libav' || (decoder === 'auto' && !(ffmpeg ?? process.env.SHARDMILL_FFMPEG));
}
