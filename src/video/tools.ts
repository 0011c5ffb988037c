// Small jobs for a decoder, such as the pictures of a preview. They run in workers, as all decoding does.
import { copyFileSync } from 'node:fs';
import { join } from 'node:path';
import pLimit from 'p-limit';
import type { Control } from '../io/control.js';
import type { Pool } from '../io/pool/threads.js';
import { chooseDecoder, startDecoders } from './choose.js';
import { type DecoderOptions, DEFAULT_STALL_SECONDS } from './decoder-options.js';
import type { ToolCall, Tools } from './tools-service.js';

export class VideoTools {
  private readonly limit;

  private constructor(
    private readonly pool: Pool<ToolCall, unknown>,
    workers: number,
    private readonly signal: AbortSignal | undefined,
  ) {
    this.limit = pLimit(workers);
  }

  /** The caller must close them. */
  static async start(options: DecoderOptions & Control, workers: number): Promise<VideoTools> {
    const settings = { decoder: await chooseDecoder(options), stallSeconds: DEFAULT_STALL_SECONDS };
    const entry = new URL('../../workers/video-tools.js', import.meta.url);
    const pool = await startDecoders<ToolCall, unknown>(entry, { most: workers, atOnce: 1 }, settings, options.signal);
    return new VideoTools(pool, workers, options.signal);
  }

  /** Lends them for the length of one call. */
  static async use<T>(
    options: DecoderOptions & Control,
    workers: number,
    action: (tools: VideoTools) => Promise<T>,
  ): Promise<T> {
    const tools = await VideoTools.start(options, workers);
    return action(tools).finally(() => tools.close());
  }

  close(): Promise<void> {
    return this.pool.close();
  }

  run<Name extends keyof Tools>(name: Name, ...args: Parameters<Tools[Name]>): ReturnType<Tools[Name]> {
    const call = (): Promise<unknown> => this.pool.run({ name, args }).finally(() => this.signal?.throwIfAborted());
    return this.limit(call) as ReturnType<Tools[Name]>;
  }
}

/** Writes `count` copies of the sample clip. */
export async function makeSampleClips(
  options: DecoderOptions & Control,
  folder: string,
  count: number,
): Promise<string[]> {
  const paths = Array.from({ length: count }, (_, i) => join(folder, `clip_${i}.mp4`));
  await VideoTools.use(options, 1, (tools) => tools.run('makeClip', paths[0]));
  for (const path of paths.slice(1)) copyFileSync(paths[0], path);
  return paths;
}
