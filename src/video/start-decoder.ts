// The worker's side of choose.ts. It loads only the decoder that is used.
import { setFlagsFromString } from 'node:v8';
import { isMainThread } from 'node:worker_threads';
import type { WorkerContext } from '../io/pool/serve.js';
import type { Decoder, DecoderSettings } from './decoder.js';
import { loadLibav } from './libav/binding.js';

const isHelper = process.send !== undefined && isMainThread;
/** Native code does most of the work, so the optimizing compiler pays only in a run that is longer than this. */
const OPTIMIZE_AFTER_MS = 5000;

// A helper process is for libav alone, and has time to spare until its settings come.
if (isHelper) {
  loadLibav();
  await import('./libav/decoder.js');
}

let isOptimizing = !isHelper;

/** For work that JavaScript does, on packets' headers or on pixels. Inlining takes longer to compile than it saves there. */
export function startOptimizing(): void {
  if (!isOptimizing) setFlagsFromString('--opt --no-turbo-inlining');
  isOptimizing = true;
}

/** On Node's command line, any such flag would make V8 refuse its cached bytecode, and that of Node's own modules. */
function tuneV8(): void {
  setFlagsFromString('--semi-space-growth-factor=1'); // a larger heap for new objects only pushes frames out of the cache
  setFlagsFromString('--no-opt');
  setTimeout(() => setFlagsFromString('--opt'), OPTIMIZE_AFTER_MS).unref();
}

export async function startDecoder(
  { decoder, stallSeconds }: DecoderSettings,
  { signal, onProgress }: WorkerContext,
): Promise<Decoder> {
  if (decoder.name === 'ffmpeg') {
    const { PipeDecoder } = await import('./pipe/decoder.js');
    return new PipeDecoder({ ffmpeg: decoder.ffmpeg, stallSeconds, signal });
  }
  const { LibavDecoder } = await import('./libav/decoder.js');
  const { av, problem } = loadLibav();
  if (!av) throw new Error(problem);
  if (isHelper) tuneV8();
  return new LibavDecoder(av, onProgress);
}
