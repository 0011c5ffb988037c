// What a worker thread of `frames` does with one video.
import { existsSync, statSync } from 'node:fs';
import { fileStamp } from '../../io/files.js';
import type { Service } from '../../io/pool-thread.js';
import { Extractor, type ExtractorSettings, NO_IMAGES, type VideoResult } from '../../video/extractor.js';
import { folderSink, holdsExactly } from '../../video/frame-folder.js';

export interface VideoTask {
  path: string;
  /** The folder to make. Without one, frames are decoded and dropped. */
  scratch?: string;
  fsync: boolean;
  /** An existing folder to keep in place of extracting, if it is complete. */
  adopt?: string;
}

export type VideoOutcome = VideoResult & { adopted?: boolean };

export function startFramesService(settings: ExtractorSettings, signal: AbortSignal): Service<VideoTask, VideoOutcome> {
  const extractor = new Extractor(settings, signal);
  const { format } = settings.image;
  return {
    async run({ path, scratch, fsync, adopt }: VideoTask): Promise<VideoOutcome> {
      if (adopt !== undefined && existsSync(adopt) && statSync(adopt).isDirectory()) {
        const expected = await extractor.predict(path);
        if (await holdsExactly(adopt, expected, format)) return { ...expected, adopted: true };
      }
      const stamp = fileStamp(statSync(path));
      const result = await extractor.extract(
        path,
        scratch === undefined ? NO_IMAGES : folderSink(scratch, format, fsync),
      );
      if (fileStamp(statSync(path)) !== stamp) throw new Error('it changed while it was read');
      return result;
    },
    close: () => extractor.close(),
  };
}
