import { numberLabels } from '../extract/captions/classes.js';
import { manifestFolderKind, planListedFolder } from '../extract/clip-folder/manifest.js';
import { addSplits, hasSplits } from '../extract/manifest/splits.js';
import { looksLikeUrl, shownName } from '../io/redact.js';
import { refuseOtherSplits } from '../tar/output/other-splits.js';
import { Extraction } from '../extract/extraction.js';
import { type ClipsReport, noClips } from '../extract/report.js';
import { withPreset } from '../extract/presets.js';
import { clipSettingsOf } from '../extract/settings.js';
import { atMostOne, refuseValue } from '../options/checks.js';
import { listSome, RefusedError } from '../io/errors.js';
import { type WithStreams, withStreams } from '../io/locations/stream.js';
import { CLIPS } from '../options/commands/clips.js';
import { type CheckedOf, checkOptions, type OptionsOf } from '../options/table.js';
import { join } from 'node:path';
import type { JobReport } from '../job/types.js';
import { refuseOutputAmongInputs } from '../tar/output/names.js';
import type { Video } from '../extract/sources/video.js';
import { manifestClipsKind } from '../extract/manifest/kind.js';
import { planManifest, storedClasses, storedGroup } from '../extract/manifest/plan.js';
import { inGroups, readSection, writeListing } from '../extract/manifest/listing.js';
import {
  describeBadLine,
  locateManifests,
  type Manifest,
  type ManifestRequest,
  readManifest,
} from '../extract/manifest/read.js';

export type ClipsOptions = OptionsOf<typeof CLIPS>;

/** Makes a sample of each clip: its frames, with its caption and label. It finishes what an earlier call left undone. */
export function clips(options: WithStreams<ClipsOptions>): Promise<ClipsReport> {
  return withStreams(options, extractClips);
}

function checkSource(options: CheckedOf<typeof CLIPS>): void {
  const { manifest, columns, videoRoot, videoTemplate, skipBadLines, clampEnd, header } = options;
  if (manifest?.length === 0) throw new RefusedError('--manifest is an empty list');
  if (manifest === undefined && (columns ?? videoRoot ?? videoTemplate ?? skipBadLines))
    throw new RefusedError('--column, --video-root, --video-template and --skip-bad-lines need --manifest');
  if (manifest === undefined && (clampEnd || header === false))
    throw new RefusedError('--clamp-end and --no-header need --manifest');
  if (manifest === undefined && hasSplits(options.output))
    throw new RefusedError('{split} is filled from a split column, so it needs --manifest; or take it out of --output');
  const { classes } = options;
  if (classes !== undefined && manifest === undefined && !options.labelFromFolder)
    throw new RefusedError('--classes needs --manifest or --label-from-folder');
  if (classes !== undefined && (looksLikeUrl(classes) || /^(-$|pipe:)/.test(classes)))
    refuseValue('--classes', 'a file on a disk', shownName(classes));
  if (manifest === undefined && !options.shots) {
    if (options.where !== undefined) throw new RefusedError('--where needs --manifest or --shots');
    if (options.trimBars) throw new RefusedError('--trim-bars needs --shots, or a --manifest with crop columns');
  }
  for (const flag of ['start', 'end'] as const) atMostOne({ '--shots': options.shots, [`--${flag}`]: options[flag] });
  const others = {
    '--shots': options.shots,
    'named inputs': options.inputs?.[0],
    '--filelist': options.filelist?.[0],
    '--start': options.start,
    '--end': options.end,
  };
  for (const [flag, value] of Object.entries(others)) atMostOne({ '--manifest': manifest, [flag]: value });
}

/** What planning adds to the report. */
type Found = Pick<ClipsReport, 'classes' | 'badLines' | 'filteredRows' | 'shots'>;

/** The size of the groups for a single archive. Workers run dry between small groups, and large ones take memory. */
const VIDEOS_AT_ONCE = 2000;

async function planManifestWork(
  extraction: Extraction,
  request: ManifestRequest,
  control: CheckedOf<typeof CLIPS>,
  found: Found,
): Promise<() => Promise<JobReport>> {
  const { folder, settings, temp } = extraction;
  const { classes, cwd, labelFromFolder, splitOutput } = request;
  const { dryRun, overwrite, signal } = control;
  const noteFindings = ({ classes: names, badLines, filteredRows }: Manifest): void => {
    const bad = badLines.map(describeBadLine);
    if (bad.length > 0) control.onNotice?.(`left out by --skip-bad-lines:${listSome(bad)}`);
    Object.assign(found, { classes: names, badLines, filteredRows });
  };
  if (extraction.folderKind) {
    extraction.hasStored = true;
    const planning = { ...control, output: extraction.output, folder: folder!, settings, temp };
    const { manifest, phases } = await planListedFolder(request, planning);
    noteFindings(manifest);
    return () => extraction.toJob(manifestFolderKind, { inputs: request, phases });
  }
  let output = extraction.archive!;
  const names = locateManifests(request).map(({ name }) => name);
  await refuseOutputAmongInputs(output, names);
  const stored = storedGroup(folder);
  const numbering = { classes, cwd, labelFromFolder, dryRun, signal, earlier: () => storedClasses(folder) };
  const manifest = await readManifest(request, temp, control, stored?.anchor, (labels) =>
    numberLabels(labels, numbering),
  );
  if (splitOutput !== undefined) {
    const earlier = stored?.output.splits?.map(({ split }) => split) ?? [];
    output = addSplits(output, splitOutput, [...earlier, ...manifest.splits]);
    await refuseOtherSplits(output, names);
  }
  noteFindings(manifest);
  if (folder !== undefined) {
    extraction.hasStored = true;
    const dryRunTemp = dryRun ? temp : undefined;
    const phases = await planManifest(manifest, { output, folder, settings, temp, dryRunTemp, overwrite, signal });
    return () => extraction.toJob(manifestClipsKind, { inputs: request, phases });
  }
  const target = temp.newFile();
  const {
    file,
    sections,
    videos: total,
  } = await writeListing(inGroups(manifest.videos, VIDEOS_AT_ONCE), target, control.signal);
  async function* groups(split: string | undefined): AsyncGenerator<Video[]> {
    for (const section of sections) if (section.split === split) yield readSection(join(target, file), section);
  }
  const outputs = output.splits ?? [{ ...output, split: undefined }];
  const archives = outputs.map(({ split, ...own }) => ({ output: own, split, groups: groups(split) }));
  return () => extraction.toArchives(archives, total);
}

async function extractClips(given: ClipsOptions): Promise<ClipsReport> {
  const { options, flags } = withPreset(checkOptions(CLIPS, given));
  checkSource(options);
  const {
    manifest,
    columns,
    videoRoot,
    videoTemplate,
    skipBadLines,
    clampEnd,
    header,
    labelFromFolder,
    classes,
    output,
  } = options;
  const extraction = new Extraction(options, clipSettingsOf(options));
  const found: Found = { classes: null, badLines: [], filteredRows: 0, shots: null };
  const report = await extraction.run(async () => {
    const labels = { file: classes, onClasses: (names: string[]) => (found.classes = names) };
    if (options.shots) return (await import('../extract/shots/plan.js')).planShots(extraction, options, labels, found);
    if (manifest === undefined) return extraction.planVideos(labels);
    const splitOutput = hasSplits(output) ? output : undefined;
    const rows = { columns, videoRoot, videoTemplate, skipBadLines, clampEnd, header, labelFromFolder };
    const request = {
      manifest,
      ...rows,
      where: options.where,
      trimBars: options.trimBars,
      classes,
      splitOutput,
      cwd: process.cwd(),
    };
    return planManifestWork(extraction, request, options, found);
  });
  return { ...report, ...(extraction.tally.sums.clipSums ?? noClips()), ...found, presetFlags: flags };
}
