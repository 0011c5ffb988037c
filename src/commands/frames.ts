import { Extraction } from '../extract/extraction.js';
import type { FramesReport } from '../extract/report.js';
import { frameSettingsOf, type FramesOptions } from '../extract/settings.js';
import { type WithStreams, withStreams } from '../io/locations/stream.js';
import { FRAMES } from '../options/commands/frames.js';
import { checkOptions } from '../options/table.js';

/** Extracts frames from videos, and finishes what an earlier call with the same output left undone. */
export function frames(options: WithStreams<FramesOptions>): Promise<FramesReport> {
  return withStreams(options, async (given: FramesOptions) => {
    const checked = checkOptions(FRAMES, given);
    const extraction = new Extraction(checked, frameSettingsOf(checked));
    return extraction.run(() => extraction.planVideos());
  });
}
