// What a worker of `frames` does with one video.
import { existsSync, readdirSync, rmSync, statSync } from 'node:fs';
import type { Service, WorkerContext } from '../../io/pool/serve.js';
import { loadAddon } from '../../image/addon.js';
import type { Span } from '../../io/bytes/ranges.js';
import { discardFrames, type FrameConsumer } from '../../video/consume/consumer.js';
import { ImageEncoder } from '../../video/consume/encoder.js';
import type { ImageSettings } from '../../video/convert/picture.js';
import type { DecoderSettings } from '../../video/decoder.js';
import { Extractor, type ExtractorSettings, type TakenFrames, type VideoPart } from '../../video/extractor.js';
import { folderWriter, holdsExactly } from '../outputs/frame-folder.js';
import type { Division } from '../../video/prune/divide.js';
import { startDecoder } from '../../video/start-decoder.js';
import { spoolWriter } from './spool.js';
import { selectionFor, type Video } from '../sources/video.js';

export type WorkerSettings = ExtractorSettings & DecoderSettings & { image: ImageSettings };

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

interface Images {
  bytes: number;
  /** The size of each image in a spool. */
  sizes?: number[];
}

export type VideoOutcome = TakenFrames & Images & { adopted?: boolean };

/** With a `division`, the outcome may be the parts to extract. With a `part`, it is null if the video must be redone whole. */
export type WorkerTask = VideoTask & { division?: Division; part?: VideoPart };
export type WorkerOutcome = VideoOutcome | VideoPart[] | null;

export async function startFramesService(
  settings: WorkerSettings,
  context: WorkerContext,
): Promise<Service<WorkerTask, WorkerOutcome>> {
  const decoder = await startDecoder(settings, context);
  const encoder = new ImageEncoder(settings.image, loadAddon().addon);

  async function adopt(extractor: Extractor, source: string | Span, folder: string): Promise<VideoOutcome | undefined> {
    if (!existsSync(folder) || !statSync(folder).isDirectory()) return undefined;
    const other = readdirSync(folder).find((name) => !/^\.|^\d+\.(tmp\.)?(jpe?g|png|webp)$/i.test(name));
    if (other !== undefined)
      throw new Error(`${folder} holds ${other}, which is no frame; move it, or use --overwrite`);
    const expected = await extractor.predict(source, encoder.target);
    return (await holdsExactly(folder, expected, settings.image.format, context.onProgress))
      ? { ...expected, bytes: 0, adopted: true }
      : undefined;
  }

  function startConsumer({ scratch, makes, fsync = false, part }: WorkerTask): FrameConsumer<Images> {
    // An earlier pass, or a worker that died, may have left images. Parts share their folder.
    if (!part) rmSync(scratch, { recursive: true, force: true });
    switch (makes) {
      case 'folder':
        return folderWriter(encoder, scratch, fsync);
      case 'spool':
        return spoolWriter(encoder, scratch);
      case 'nothing':
        return discardFrames(encoder.target);
    }
  }

  async function extract(task: WorkerTask): Promise<WorkerOutcome> {
    const { video, division, part } = task;
    const source = task.copy ?? video.data?.span ?? video.source;
    const extractor = new Extractor({ ...settings, selection: selectionFor(video, settings.selection) }, decoder);
    const start = (): FrameConsumer<Images> => startConsumer(task);
    if (part) return extractor.extractPart(source, start, part);
    const adopted = task.adopt === undefined ? undefined : await adopt(extractor, source, task.adopt);
    return adopted ?? extractor.extract(source, start, division);
  }

  return { run: extract };
}
