import { Extraction } from '../extract/extraction.js';
import type { FramesReport } from '../extract/report.js';
import { checkImage, checkSampling, type FramesOptions } from '../extract/settings.js';
import { type WithStreams, withStreams } from '../io/locations/stream.js';

/** Extracts frames from videos, and finishes what an earlier call with the same output left undone. */
export function frames(options: WithStreams<FramesOptions>): Promise<FramesReport> {
  return withStreams(options, extractFrames);
}

async function extractFrames(options: FramesOptions): Promise<FramesReport> {
  const extraction = new Extraction(options, {
    ...checkSampling(options),
    ...checkImage(options),
    keepTree: options.keepTree ?? false,
    carry: options.carry || undefined,
  });
  return extraction.run(() => extraction.planVideos());
}
