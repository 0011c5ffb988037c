import { Extraction } from '../extract/extraction.js';
import { planManifestWork } from '../extract/manifest/work.js';
import type { ClipsReport } from '../extract/report.js';
import { clipSettingsOf } from '../extract/settings.js';
import { atMostOne } from '../options/checks.js';
import { RefusedError } from '../io/errors.js';
import { type WithStreams, withStreams } from '../io/locations/stream.js';
import { CLIPS } from '../options/commands/clips.js';
import { type CheckedOf, checkOptions, type OptionsOf } from '../options/table.js';

export type ClipsOptions = OptionsOf<typeof CLIPS>;

/** Makes a sample of each clip: its frames, with its caption and label. It finishes what an earlier call left undone. */
export function clips(options: WithStreams<ClipsOptions>): Promise<ClipsReport> {
  return withStreams(options, extractClips);
}

function checkSource(options: CheckedOf<typeof CLIPS>): void {
  const { manifest, columns, videoRoot, videoTemplate, skipBadLines } = options;
  if (manifest?.length === 0) throw new RefusedError('--manifest is an empty list');
  if (manifest === undefined && (columns ?? videoRoot ?? videoTemplate ?? skipBadLines))
    throw new RefusedError('--column, --video-root, --video-template and --skip-bad-lines need --manifest');
  const others = {
    'named inputs': options.inputs?.[0],
    '--filelist': options.filelist?.[0],
    '--label-from-folder': options.labelFromFolder,
    '--start': options.start,
    '--end': options.end,
  };
  for (const [flag, value] of Object.entries(others)) atMostOne({ '--manifest': manifest, [flag]: value });
}

async function extractClips(given: ClipsOptions): Promise<ClipsReport> {
  const options = checkOptions(CLIPS, given);
  checkSource(options);
  const { manifest, columns, videoRoot, videoTemplate, skipBadLines } = options;
  const extraction = new Extraction(options, clipSettingsOf(options));
  const found: Pick<ClipsReport, 'classes' | 'badLines'> = { classes: null, badLines: [] };
  const report = await extraction.run(() => {
    if (manifest === undefined) return extraction.planVideos((classes) => (found.classes = classes));
    const request = { manifest, columns, videoRoot, videoTemplate, skipBadLines, cwd: process.cwd() };
    return planManifestWork(extraction, request, options, ({ classes, badLines }) =>
      Object.assign(found, { classes, badLines }),
    );
  });
  return {
    ...report,
    clips: 0,
    padded: 0,
    dropped: 0,
    droppedExamples: [],
    ...extraction.tally.sums.clipSums,
    ...found,
  };
}
