import { Extraction } from '../extract/extraction.js';
import { checkManifestOptions, type ManifestOptions } from '../extract/manifest/rows.js';
import { planManifestWork } from '../extract/manifest/work.js';
import type { ClipsReport } from '../extract/report.js';
import { checkClips, checkImage, type ClipOptions, type ExtractOptions } from '../extract/settings.js';
import { atMostOne } from '../options/checks.js';
import { RefusedError } from '../io/errors.js';
import { type WithStreams, withStreams } from '../io/locations/stream.js';

export interface ClipsOptions extends ClipOptions, ManifestOptions, ExtractOptions {}

/** Makes a sample of each clip: its frames, with its caption and label. It finishes what an earlier call left undone. */
export function clips(options: WithStreams<ClipsOptions>): Promise<ClipsReport> {
  return withStreams(options, extractClips);
}

function checkSource(options: ClipsOptions): void {
  const { manifest, columns, videoRoot, videoTemplate, skipBadLines } = options;
  checkManifestOptions(options);
  if (manifest === undefined && (columns ?? videoRoot ?? videoTemplate ?? skipBadLines))
    throw new RefusedError('--column, --video-root, --video-template and --skip-bad-lines need --manifest');
  const others = {
    'named inputs': options.inputs?.[0],
    '--filelist': options.filelist,
    '--label-from-folder': options.labelFromFolder,
    '--start': options.start,
    '--end': options.end,
  };
  for (const [flag, value] of Object.entries(others)) atMostOne({ '--manifest': manifest, [flag]: value });
}

async function extractClips(options: ClipsOptions): Promise<ClipsReport> {
  checkSource(options);
  const { manifest, columns, videoRoot, videoTemplate, skipBadLines, labelFromFolder } = options;
  const keepTree = Boolean(options.keepTree || labelFromFolder);
  const extraction = new Extraction(options, { ...checkClips(options), ...checkImage(options), keepTree });
  const found: Pick<ClipsReport, 'classes' | 'badLines'> = { classes: null, badLines: [] };
  const report = await extraction.run(() => {
    if (manifest === undefined) return extraction.planVideos((classes) => (found.classes = classes));
    const request = { manifest, columns, videoRoot, videoTemplate, skipBadLines, cwd: process.cwd() };
    return planManifestWork(extraction, request, options, ({ classes, badLines }) =>
      Object.assign(found, { classes, badLines }),
    );
  });
  return { ...report, clips: 0, padded: 0, dropped: 0, droppedExamples: [], ...extraction.tally.clipSums, ...found };
}
