// What a worker thread of `frames` does with one video.
import { appendFileSync, existsSync, readdirSync, rmSync, statSync, writeFileSync } from 'node:fs';
import { badInput, inputChanged } from '../io/faults.js';
import type { Service } from '../io/pool-thread.js';
import { readSpan } from '../tar/batch.js';
import {
  Extractor,
  type ExtractorSettings,
  type FrameSink,
  NO_IMAGES,
  type VideoPart,
  type VideoResult,
} from '../video/extractor.js';
import { folderSink, holdsExactly } from '../video/frame-folder.js';
import type { Division } from '../video/prune/divide.js';
import { sampleSink } from './sample-sink.js';
import { versionOfVideo, type Video } from './video.js';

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

/** A video that is to be extracted in parts. */
export interface Divided {
  parts: VideoPart[];
  /** Of a video that is inside an archive. It is the caller's to remove. */
  copy?: string;
}

/** With a `division`, the outcome may be `Divided`. With a `share` of that, it is null if the video must be redone whole. */
export type ThreadTask = VideoTask & { division?: Division; share?: Omit<Divided, 'parts'> & { part: VideoPart } };
export type ThreadOutcome = VideoOutcome | Divided | null;

/** Videos that go into one shard or archive are read long after the check that its item gets. */
async function assertUnchanged(video: Video): Promise<void> {
  const version = await versionOfVideo(video);
  if (version !== undefined && version !== video.version) throw inputChanged();
}

export function startFramesService(
  settings: ExtractorSettings,
  signal: AbortSignal,
): Service<ThreadTask, ThreadOutcome> {
  const extractor = new Extractor(settings, signal);
  const { format } = settings.image;

  async function adopt(path: string, folder: string): Promise<VideoOutcome | undefined> {
    if (!existsSync(folder) || !statSync(folder).isDirectory()) return undefined;
    const other = readdirSync(folder).find((name) => !/^\.|^\d+\.(tmp\.)?(jpe?g|png|webp)$/i.test(name));
    if (other !== undefined)
      throw new Error(`${folder} holds ${other}, which is no frame; move it, or use --overwrite`);
    const expected = await extractor.predict(path);
    return (await holdsExactly(folder, expected, format)) ? { ...expected, adopted: true } : undefined;
  }

  async function extract(path: string, task: ThreadTask): Promise<VideoOutcome | VideoPart[] | null> {
    const { video, scratch, makes, fsync = false, division, share } = task;
    const adopted = task.adopt !== undefined && !share && (await adopt(path, task.adopt));
    if (adopted) return adopted;
    const into = (sink: FrameSink): Promise<VideoOutcome | VideoPart[] | null> =>
      share ? extractor.extractPart(path, sink, share.part) : extractor.extract(path, sink, division);
    if (makes !== 'archive') return into(makes === 'folder' ? folderSink(scratch, format, fsync) : NO_IMAGES);
    const sink = sampleSink(scratch, video.id, video.source, format);
    return into(sink).finally(() => sink.close());
  }

  return {
    async run(task: ThreadTask): Promise<ThreadOutcome> {
      const { span, damage } = task.video.data ?? {};
      if (damage) throw badInput(damage);
      await assertUnchanged(task.video);
      const copy = task.share?.copy ?? (span && `${task.scratch}.video`);
      let ownsCopy = span !== undefined && !task.share;
      try {
        if (ownsCopy) {
          writeFileSync(copy!, '');
          for (const piece of readSpan(span!)) appendFileSync(copy!, piece);
        }
        const result = await extract(copy ?? task.video.source, task).finally(() => assertUnchanged(task.video));
        if (!Array.isArray(result)) return result;
        ownsCopy = false;
        return { parts: result, copy };
      } finally {
        if (ownsCopy) rmSync(copy!, { force: true });
      }
    },
    close: () => extractor.close(),
  };
}
