// The worker's side of choose.ts. It loads only the decoder that is used.
import { isMainThread } from 'node:worker_threads';
import type { WorkerContext } from '../io/pool/serve.js';
import type { Decoder, DecoderSettings } from './decoder.js';
import { loadLibav } from './libav/binding.js';

// A helper process is for libav alone, and has time to spare until its settings come.
if (process.send && isMainThread) await Promise.all([import('./libav/decoder.js'), loadLibav()]);

export async function startDecoder(
  { decoder, stallSeconds }: DecoderSettings,
  { signal, onProgress }: WorkerContext,
): Promise<Decoder> {
  if (decoder.name === 'ffmpeg') {
    const { PipeDecoder } = await import('./pipe/decoder.js');
    return new PipeDecoder({ ffmpeg: decoder.ffmpeg, stallSeconds, signal });
  }
  const [{ LibavDecoder }, { av, problem }] = await Promise.all([import('./libav/decoder.js'), loadLibav()]);
  if (!av) throw new Error(problem);
  return new LibavDecoder(av, onProgress);
}
