// What a worker of `frames` does with one video.
import { existsSync, readdirSync, rmSync, statSync } from 'node:fs';
import type { Service, WorkerContext } from '../../io/pool/serve.js';
import type { DecoderSettings, VideoSource } from '../../video/decoder.js';
import {
  Extractor,
  type ExtractorSettings,
  type FrameSink,
  NO_IMAGES,
  type VideoPart,
  type VideoResult,
} from '../../video/extractor.js';
import { folderSink, holdsExactly } from '../outputs/frame-folder.js';
import type { Division } from '../../video/prune/divide.js';
import { startDecoder } from '../../video/start-decoder.js';
import { spoolSink } from './spool.js';
import { selectionFor, type Video } from '../sources/video.js';

export interface VideoTask {
  video: Video;
  /** A file to read in the video's place. */
  copy?: string;
  /** An unused path. */
  scratch: string;
  /** What to make there. */
  makes: 'folder' | 'spool' | 'nothing';
  fsync?: boolean;
  /** An existing folder to keep in place of extracting, if it is complete. */
  adopt?: string;
}

/** `sizes` are those of the images in a spool. */
export type VideoOutcome = VideoResult & { adopted?: boolean; sizes?: number[] };

/** With a `division`, the outcome may be the parts to extract. With a `part`, it is null if the video must be redone whole. */
export type WorkerTask = VideoTask & { division?: Division; part?: VideoPart };
export type WorkerOutcome = VideoOutcome | VideoPart[] | null;

export async function startFramesService(
  settings: ExtractorSettings & DecoderSettings,
  context: WorkerContext,
): Promise<Service<WorkerTask, WorkerOutcome>> {
  const extractor = new Extractor(settings, await startDecoder(settings, context));
  const { format } = settings.image;

  async function adopt(source: VideoSource, folder: string): Promise<VideoOutcome | undefined> {
    if (!existsSync(folder) || !statSync(folder).isDirectory()) return undefined;
    const other = readdirSync(folder).find((name) => !/^\.|^\d+\.(tmp\.)?(jpe?g|png|webp)$/i.test(name));
    if (other !== undefined)
      throw new Error(`${folder} holds ${other}, which is no frame; move it, or use --overwrite`);
    const expected = await extractor.predict(source);
    return (await holdsExactly(folder, expected, format, context.onProgress))
      ? { ...expected, adopted: true }
      : undefined;
  }

  async function extract(task: WorkerTask): Promise<WorkerOutcome> {
    const { video, scratch, makes, fsync = false, division, part } = task;
    const source = task.copy ?? video.data?.span ?? video.source;
    const adopted = task.adopt !== undefined && !part && (await adopt(source, task.adopt));
    if (adopted) return adopted;
    if (!part) rmSync(scratch, { recursive: true, force: true }); // a worker may have died on this video
    const own = extractor.selecting(selectionFor(video, settings.selection));
    const into = (sink: FrameSink): Promise<WorkerOutcome> =>
      part ? own.extractPart(source, sink, part) : own.extract(source, sink, division);
    if (makes !== 'spool') return into(makes === 'folder' ? folderSink(scratch, format, fsync) : NO_IMAGES);
    const sink = spoolSink(scratch);
    const outcome = await into(sink).finally(() => sink.close());
    return outcome && !Array.isArray(outcome) ? { ...outcome, sizes: sink.sizes } : outcome;
  }

  return { run: extract };
}
