// What a worker thread of `frames` does with one video.
import { appendFileSync, existsSync, readdirSync, rmSync, statSync, writeFileSync } from 'node:fs';
import { fileStamp } from '../../io/files.js';
import type { Service } from '../../io/pool-thread.js';
import { readSpan } from '../../tar/batch.js';
import { Extractor, type ExtractorSettings, NO_IMAGES, type VideoResult } from '../../video/extractor.js';
import { folderSink, holdsExactly } from '../../video/frame-folder.js';
import type { Video } from './inputs.js';
import { sampleSink } from './sample-sink.js';

export interface VideoTask {
  video: Video;
  /** An unused path. */
  scratch: string;
  /** What to make there. */
  makes: 'folder' | 'archive' | 'nothing';
  fsync?: boolean;
  /** An existing folder to keep in place of extracting, if it is complete. */
  adopt?: string;
}

export type VideoOutcome = VideoResult & { adopted?: boolean };

export function startFramesService(settings: ExtractorSettings, signal: AbortSignal): Service<VideoTask, VideoOutcome> {
  const extractor = new Extractor(settings, signal);
  const { format } = settings.image;

  async function extract(
    path: string,
    { video, scratch, makes, fsync = false, adopt }: VideoTask,
  ): Promise<VideoOutcome> {
    if (adopt !== undefined && existsSync(adopt) && statSync(adopt).isDirectory()) {
      const other = readdirSync(adopt).find((name) => !/^\.|^\d+\.(tmp\.)?(jpe?g|png|webp)$/i.test(name));
      if (other !== undefined)
        throw new Error(`${adopt} holds ${other}, which is no frame; move it, or use --overwrite`);
      const expected = await extractor.predict(path);
      if (await holdsExactly(adopt, expected, format)) return { ...expected, adopted: true };
    }
    if (makes !== 'archive')
      return extractor.extract(path, makes === 'folder' ? folderSink(scratch, format, fsync) : NO_IMAGES);
    const sink = sampleSink(scratch, video.id, video.source, format);
    return extractor.extract(path, sink).finally(() => sink.close());
  }

  return {
    async run(task: VideoTask): Promise<VideoOutcome> {
      const { span, damage } = task.video.data ?? {};
      if (damage) throw new Error(damage);
      const original = span?.path ?? task.video.source;
      const stamp = fileStamp(statSync(original));
      const copy = `${task.scratch}.video`;
      try {
        if (span) {
          writeFileSync(copy, '');
          for (const piece of readSpan(span)) appendFileSync(copy, piece);
        }
        const result = await extract(span ? copy : original, task);
        if (fileStamp(statSync(original)) !== stamp) throw new Error('it changed while it was read');
        return result;
      } finally {
        if (span) rmSync(copy, { force: true });
      }
    },
    close: () => extractor.close(),
  };
}
