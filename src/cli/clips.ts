import type { ClipsReport } from '../extract/report.js';
import { formatCount } from '../io/counts.js';
import { CLIPS } from '../options/commands/clips.js';
import { cliCommand } from './command.js';
import { describeFrames, type Destination } from './frames.js';
import { runSession } from './session.js';

function describe(report: ClipsReport, destination: Destination): string {
  const { clips, padded, dropped, droppedExamples, emptyCaptions, repeatedFrames, classes, badLines } = report;
  const { tooSmall, tooSlow, withoutSound, buckets, presetFlags, shots, filteredRows } = report;
  const inBuckets = Object.entries(buckets).sort(([a], [b]) => a.localeCompare(b, 'en', { numeric: true }));
  return [
    report.dryRun && presetFlags && `--for stands for: ${presetFlags}`,
    describeFrames(report, destination, true),
    shots && `Shots found: ${formatCount(shots.found)}, of which ${formatCount(shots.duplicates)} repeat another.`,
    shots?.table && `Their table is ${shots.table}`,
    shots?.belowMinSeconds && `Left out by --min-seconds: ${formatCount(shots.belowMinSeconds)}.`,
    filteredRows > 0 && `Left out by --where: ${formatCount(filteredRows)}.`,
    shots?.videosWithoutClips && `Videos of which no shot is left: ${formatCount(shots.videosWithoutClips)}.`,
    clips > 0 && `Clips: ${formatCount(clips)}.${classes ? ` Classes: ${formatCount(classes.length)}.` : ''}`,
    ...inBuckets.map(([name, count]) => `  ${name}: ${formatCount(count)}`),
    padded > 0 && `Padded with their last frame: ${formatCount(padded)}.`,
    repeatedFrames > 0 && `Frames that repeat the one before: ${formatCount(repeatedFrames)}.`,
    dropped > 0 && `Dropped as too short: ${formatCount(dropped)}.`,
    tooSmall > 0 && `Dropped as smaller than their bucket: ${formatCount(tooSmall)}. --enlarge keeps them.`,
    tooSlow > 0 && `Dropped since --fps would repeat their frames: ${formatCount(tooSlow)}.`,
    droppedExamples.length > 0 && `One of the dropped is ${droppedExamples[0]}.`,
    withoutSound > 0 && `From videos with no sound: ${formatCount(withoutSound)}.`,
    emptyCaptions > 0 && `With an empty caption: ${formatCount(emptyCaptions)}.`,
    badLines.length > 0 && `Rows left out by --skip-bad-lines: ${formatCount(badLines.length)}.`,
  ]
    .filter(Boolean)
    .join('\n');
}

export const addClips = cliCommand(CLIPS, async (options, flags) => {
  const { withHeadStart } = await import('../commands/frames-head-start.js');
  await withHeadStart(options, async () => {
    const { clips } = await import('../commands/clips.js');
    await runSession(flags, (control) => clips({ ...options, ...control }), {
      describe: (report) => describe(report, options),
      usesStdout: options.output === '-',
    });
  });
});
