import type { VideoBytes } from '../decoder.js';
import type { FfmpegLog } from './log.js';
import type { PipeTools } from './process.js';

export function findLoss(_tools: PipeTools, _source: VideoBytes, _log: FfmpegLog): Promise<string | undefined> {
  return Promise.resolve(undefined);
}
