import {
  checkImage,
  checkSampling,
  DEFAULT_STALL_SECONDS,
  type FramesOptions,
  type SamplingOptions,
  toSelection,
} from '../../extract/settings.js';
import { Extractor, type FrameSink } from '../../video/extractor.js';
import { findFfmpeg } from '../../video/ffmpeg.js';
import { COLUMNS, MAX_ROWS, type PreviewCell, type Sheet, spread, thumbnail, THUMBNAIL_SIDE } from './sheet.js';

const MAX_FRAMES = COLUMNS * MAX_ROWS;

class SheetIsFull extends Error {}

/** A video that can be pruned is sampled from end to end. Any other is decoded only until the sheet is full. */
export async function previewVideo(
  path: string,
  options: SamplingOptions & Pick<FramesOptions, 'ffmpeg' | 'signal'>,
): Promise<Sheet> {
  const settings = {
    selection: toSelection(checkSampling(options)),
    image: checkImage({ shortSide: THUMBNAIL_SIDE }),
    prune: true,
    allowDamaged: false,
    stallSeconds: DEFAULT_STALL_SECONDS,
    ffmpeg: await findFfmpeg(options.ffmpeg),
  };
  const extractor = new Extractor(settings, options.signal ?? new AbortController().signal);
  const cells: PreviewCell[] = [];
  const sink: FrameSink = {
    wantsImages: true,
    async write({ frame, seconds }, image): Promise<void> {
      if (cells.length === MAX_FRAMES) throw new SheetIsFull();
      cells.push({ image: await thumbnail(image!), label: `frame ${frame}`, caption: `${seconds.toFixed(2)} s` });
    },
    reset: () => void cells.splice(0),
  };
  try {
    const whole = await extractor.asOnePart(path);
    if (whole && (await extractor.extractPart(path, sink, { ...whole, frames: spread(whole.frames, MAX_FRAMES) })))
      return { summary: `${cells.length} of the ${whole.frames.length} selected frames`, rows: [{ cells }] };
    await sink.reset();
    await extractor.extract(path, sink);
    return { summary: `all ${cells.length} selected frames`, rows: [{ cells }] };
  } catch (error) {
    if (!(error instanceof SheetIsFull)) throw error;
    return { summary: `the first ${cells.length} of the selected frames`, rows: [{ cells }] };
  } finally {
    await extractor.close();
  }
}
