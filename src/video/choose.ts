// Picks a decoder, and starts workers that have it.
import { atMostOne, oneOf } from '../io/checks.js';
import { RefusedError } from '../io/errors.js';
import { HelperPool, type PoolSize } from '../io/helper-pool.js';
import { anchorProgram } from '../io/names.js';
import type { Pool } from '../io/pool.js';
import type { DecoderChoice, DecoderSettings } from './decoder.js';
import { findFfmpeg } from './ffmpeg.js';
import { LIBAV_FIX, loadLibav } from './libav/binding.js';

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

/** Refuses if the one that is asked for cannot run. */
export async function chooseDecoder(options: DecoderOptions): Promise<DecoderChoice> {
  const { decoder = 'auto', ffmpeg } = checkDecoder(options);
  if (decoder === 'libav' || (decoder === 'auto' && !(ffmpeg ?? process.env.SHARDMILL_FFMPEG))) {
    const { problem } = await loadLibav();
    if (problem === undefined) return { name: 'libav' };
    if (decoder === 'libav') throw new RefusedError(`${problem}; ${LIBAV_FIX}, or use --decoder ffmpeg`);
  }
  return { name: 'ffmpeg', ffmpeg: await findFfmpeg(ffmpeg) };
}

/** Whatever decodes in a process of its own cannot take ours with it: an ffmpeg is one, and libav gets a helper. */
export async function startDecoders<Task, Result>(
  entry: URL,
  size: PoolSize,
  settings: DecoderSettings,
  signal: AbortSignal | undefined,
): Promise<Pool<Task, Result>> {
  if (settings.decoder.name === 'libav') return new HelperPool(entry, size, settings, signal);
  const { startPool } = await import('../io/pool.js');
  return startPool(entry, size.most, settings, signal, size.atOnce);
}
