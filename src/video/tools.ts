// Small jobs for a decoder, such as the pictures of a preview. They run in workers, as all decoding does.
import { copyFileSync } from 'node:fs';
import { join } from 'node:path';
import type { Control } from '../io/control.js';
import type { WorkerPool } from '../io/pool/pool.js';
import { chooseDecoder, decoderPool } from './choose.js';
import { type DecoderOptions, DEFAULT_STALL_SECONDS } from './decoder-options.js';
import type { Tools } from './tools-service.js';

export type VideoTools = WorkerPool<Tools>;

/** The caller must close the pool. */
export async function startVideoTools(options: DecoderOptions & Control, workers: number): Promise<VideoTools> {
  const settings = { decoder: await chooseDecoder(options), stallSeconds: DEFAULT_STALL_SECONDS };
  const entry = new URL('../../workers/video-tools.js', import.meta.url);
  return decoderPool(entry, settings, { most: workers, atOnce: 1, signal: options.signal });
}

/** Lends a pool for the length of one call. */
export async function withVideoTools<T>(
  options: DecoderOptions & Control,
  workers: number,
  action: (tools: VideoTools) => Promise<T>,
): Promise<T> {
  const tools = await startVideoTools(options, workers);
  return action(tools).finally(() => tools.close());
}

/** Writes `count` copies of the sample clip. */
export async function makeSampleClips(
  options: DecoderOptions & Control,
  folder: string,
  count: number,
): Promise<string[]> {
  const paths = Array.from({ length: count }, (_, i) => join(folder, `clip_${i}.mp4`));
  await withVideoTools(options, 1, (tools) => tools.call('makeClip', paths[0]));
  for (const path of paths.slice(1)) copyFileSync(paths[0], path);
  return paths;
}
