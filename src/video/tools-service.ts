// The worker's side of tools.ts.
import type { WorkerContext } from '../io/pool/serve.js';
import type { DecoderSettings } from './decoder.js';
import { loadAddon } from '../image/addon.js';
import { discardFrames, type FrameConsumer, type FrameFacts } from './consume/consumer.js';
import { ImageEncoder } from './consume/encoder.js';
import { Extractor, type ExtractorSettings } from './extractor.js';
import { spreadEvenly } from './select/frame-times.js';
import type { ImageSettings } from './convert/picture.js';
import type { Selection } from './select/selection.js';
import { startDecoder } from './start-decoder.js';
import type { ImageTarget } from './convert/conversion.js';

interface Sampled {
  frames: (FrameFacts & { image: Uint8Array })[];
  /** How many are selected. Undefined if decoding stopped before the end. */
  selected: number | undefined;
}

const EVERY_FRAME: ExtractorSettings = {
  selection: { sampling: { by: 'every', step: 1 }, startSeconds: 0 },
  prune: false,
  allowDamaged: false,
};

/** The sample clip: five seconds at 720p. Grain makes it cost about as much to decode as camera footage. */
const SAMPLE_GRAPH = 'testsrc2=size=1280x720:rate=30:duration=5,noise=alls=6:allf=u,format=yuv420p';

const PLANES: ImageTarget = { image: { format: 'jpg', quality: 95, matrix: 'auto', toneMap: false }, wantsRgb: false };

class HasEnough extends Error {}

/** A video that can be pruned is sampled from end to end. Any other is decoded only until there are enough. */
async function sample(extractor: Extractor, path: string, settings: ImageSettings, most: number): Promise<Sampled> {
  const frames: Sampled['frames'] = [];
  const encoder = new ImageEncoder(settings, loadAddon().addon);
  const start = (): FrameConsumer<unknown> => {
    frames.length = 0;
    return encoder.consumer((facts, image) => {
      if (frames.length === most) throw new HasEnough();
      frames.push({ ...facts, image: Uint8Array.from(image) });
    });
  };
  const whole = await extractor.asOnePart(path);
  if (whole) {
    const spread = [...spreadEvenly(most, whole.frames.length)].map((place) => whole.frames[place]);
    if (await extractor.extractPart(path, start, { ...whole, frames: spread }))
      return { frames, selected: whole.frames.length };
  }
  try {
    await extractor.extract(path, start);
    return { frames, selected: frames.length };
  } catch (error) {
    if (error instanceof HasEnough) return { frames, selected: undefined };
    throw error;
  }
}

export interface Tools {
  sample(path: string, selection: Selection, image: ImageSettings, most: number): Promise<Sampled>;
  grab(path: string, seconds: number[], side: number): Promise<Uint8Array[]>;
  /** Throws if the video is cut or damaged. */
  decodeAll(path: string): Promise<void>;
  makeClip(path: string): Promise<void>;
}

export async function startToolsService(settings: DecoderSettings, context: WorkerContext): Promise<Tools> {
  const decoder = await startDecoder(settings, context);
  return {
    sample: (path, selection, image, most) =>
      sample(new Extractor({ selection, prune: true, allowDamaged: false }, decoder), path, image, most),
    grab: (path, seconds, side) => decoder.grab(path, seconds, side),
    async decodeAll(path): Promise<void> {
      await new Extractor(EVERY_FRAME, decoder).extract(path, () => discardFrames(PLANES));
    },
    makeClip: (path) => decoder.makeClip(path, SAMPLE_GRAPH),
  };
}
