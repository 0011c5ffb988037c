// Picks a decoder, and starts workers that have it.
import { RefusedError } from '../io/errors.js';
import { WorkerPool } from '../io/pool/pool.js';
import type { DecoderChoice, DecoderSettings } from './decoder.js';
import { checkDecoder, type DecoderOptions, prefersLibav } from './decoder-options.js';
import { findFfmpeg } from './ffmpeg.js';
import { LIBAV_FIX, loadLibav } from './libav/binding.js';

/** Refuses if the one that is asked for cannot run. */
export async function chooseDecoder(options: DecoderOptions): Promise<DecoderChoice> {
  const { decoder, ffmpeg } = checkDecoder(options);
  if (prefersLibav(options)) {
    const { problem } = loadLibav();
    if (problem === undefined) return { name: 'libav' };
    if (decoder === 'libav') throw new RefusedError(`${problem}; ${LIBAV_FIX}, or use --decoder ffmpeg`);
  }
  return { name: 'ffmpeg', ffmpeg: await findFfmpeg(ffmpeg) };
}

/** A decoder's crash must not end our process. ffmpeg is a process of its own already, and libav runs in helpers. */
export function decoderPool<Api>(
  entry: URL,
  settings: DecoderSettings,
  size: { most: number; atOnce?: number; signal?: AbortSignal },
): WorkerPool<Api> {
  const transport = settings.decoder.name === 'libav' ? 'helpers' : 'threads';
  return new WorkerPool(entry, { ...size, settings, transport });
}
