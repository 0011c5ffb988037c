// What a worker of `frames` does with one video.
import { existsSync, readdirSync, rmSync, statSync } from 'node:fs';
import type { WorkerContext } from '../../io/pool/serve.js';
import { loadAddon } from '../../image/addon.js';
import { discardFrames, type FrameConsumer } from '../../video/consume/consumer.js';
import { ImageEncoder } from '../../video/consume/encoder.js';
import type { ImageSettings } from '../../video/convert/picture.js';
import type { DecoderSettings } from '../../video/decoder.js';
import type { ClipsPart, CutFiles, Cutter } from '../../video/encode/cutter.js';
import type { Encoding, SoundField } from '../../video/encode/types.js';
import type { Stretch } from '../../video/sound/index.js';
import { Extractor, type ExtractorSettings, type TakenFrames, type VideoPart } from '../../video/extractor.js';
import { folderWriter, holdsExactly } from '../outputs/frame-folder.js';
import type { Division } from '../../video/prune/divide.js';
import { startDecoder } from '../../video/start-decoder.js';
import { bytesOf } from './bytes.js';
import { appendToSpool, spoolWriter } from './spool.js';
import { selectionFor, type Video } from '../sources/video.js';

export type WorkerSettings = ExtractorSettings &
  DecoderSettings & { image: ImageSettings; encoding?: Encoding; soundField?: SoundField };

export interface VideoTask {
  video: Video;
  /** A file to read in the video's place. */
  copy?: string;
  /** An unused path, for the folder or the spool. */
  scratch: string;
  makes: 'folder' | 'spool' | 'nothing';
  /** An existing folder to keep in place of extracting, if it is complete. */
  adopt?: string;
}

interface Images {
  bytes: number;
  /** The size of each image in a spool. */
  sizes?: number[];
}

export type VideoOutcome = TakenFrames &
  Images & { adopted?: boolean; /** Sound was wanted, and the video has none. */ isSilent?: true };

export interface FramesService {
  /** If `division` finds the video worth sharing, this extracts nothing and gives the parts. */
  extract(task: VideoTask, division?: Division): Promise<VideoOutcome | VideoPart[]>;
  /** Null if the video must be redone whole. */
  extractPart(task: VideoTask, part: VideoPart): Promise<VideoOutcome | null>;
  /** The same two, for clips as MP4 files in a spool. */
  cut(task: VideoTask, division?: Division): Promise<CutFiles | ClipsPart[]>;
  cutPart(task: VideoTask, part: ClipsPart): Promise<CutFiles | null>;
  /** Adds a wav or flac of each stretch to a spool of that size. A video that has none gets silence. */
  addSounds(
    task: VideoTask,
    stretches: Stretch[],
    spoolBytes: number,
  ): Promise<{ sizes: number[]; damage?: string; isSilent?: true }>;
}

export async function startFramesService(settings: WorkerSettings, context: WorkerContext): Promise<FramesService> {
  const decoder = await startDecoder(settings, context);
  const encoder = new ImageEncoder(settings.image, loadAddon().addon);

  const extractorFor = ({ video }: VideoTask): Extractor =>
    new Extractor({ ...settings, selection: selectionFor(video, settings.selection) }, decoder);

  async function cutterFor(task: VideoTask): Promise<Cutter> {
    const { Cutter } = await import('../../video/encode/cutter.js');
    const own = { selection: selectionFor(task.video, settings.selection), encoding: settings.encoding! };
    return new Cutter({ ...settings, ...context, ...own }, decoder, bytesOf(task), task.scratch);
  }

  async function adopt(task: VideoTask, folder: string): Promise<VideoOutcome | undefined> {
    if (!existsSync(folder) || !statSync(folder).isDirectory()) return undefined;
    const other = readdirSync(folder).find((name) => !/^\.|^\d+\.(tmp\.)?(jpe?g|png|webp)$/i.test(name));
    if (other !== undefined)
      throw new Error(`${folder} holds ${other}, which is no frame; move it, or use --overwrite`);
    const expected = await extractorFor(task).predict(bytesOf(task), encoder.target);
    return (await holdsExactly(folder, expected, settings.image.format, context.onProgress))
      ? { ...expected, bytes: 0, adopted: true }
      : undefined;
  }

  function startConsumer({ scratch, makes }: VideoTask): FrameConsumer<Images> {
    if (makes === 'folder') return folderWriter(encoder, scratch);
    return makes === 'spool' ? spoolWriter(encoder, scratch) : discardFrames(encoder.target);
  }

  return {
    async extract(task, division) {
      const start = (): FrameConsumer<Images> => {
        rmSync(task.scratch, { recursive: true, force: true }); // an earlier pass, or a worker that died, may have left images
        return startConsumer(task);
      };
      const adopted = task.adopt === undefined ? undefined : await adopt(task, task.adopt);
      return adopted ?? extractorFor(task).extract(bytesOf(task), start, division);
    },
    extractPart: (task, part) => extractorFor(task).extractPart(bytesOf(task), () => startConsumer(task), part),
    cut: async (task, division) => (await cutterFor(task)).cut(division),
    cutPart: async (task, part) => (await cutterFor(task)).cutPart(part),
    async addSounds(task, stretches, spoolBytes) {
      const { cutSound, makeSilence } = await import('../../video/sound/index.js');
      const { format: codec, sampleRate: rate, channels } = settings.soundField!;
      const folder = `${task.scratch}.sound`;
      try {
        const tools = { ...settings, ...context };
        const format = { codec, rate, channels };
        const heard = await cutSound(tools, bytesOf(task), stretches, format, folder);
        const sounds = heard ?? (await makeSilence(tools, stretches, format, folder));
        appendToSpool(task.scratch, spoolBytes, sounds, context.onProgress);
        return {
          sizes: sounds.map(({ bytes }) => bytes),
          damage: sounds.find(({ damage }) => damage)?.damage,
          isSilent: heard ? undefined : true,
        };
      } finally {
        rmSync(folder, { recursive: true, force: true });
      }
    },
  };
}
