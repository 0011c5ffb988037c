import type { ClipsReport } from '../extract/report.js';
import { formatCount } from '../io/counts.js';
import { CLIPS } from '../options/commands/clips.js';
import { cliCommand } from './command.js';
import { describeFrames } from './frames.js';
import { runSession } from './session.js';

function describe(report: ClipsReport, output: string): string {
  const { clips, padded, dropped, droppedExamples, emptyCaptions, repeatedFrames, classes, badLines } = report;
  return [
    describeFrames(report, output),
    clips > 0 && `Clips: ${formatCount(clips)}.${classes ? ` Classes: ${formatCount(classes.length)}.` : ''}`,
    padded > 0 && `Padded with their last frame: ${formatCount(padded)}.`,
    repeatedFrames > 0 && `Frames that repeat the one before: ${formatCount(repeatedFrames)}.`,
    dropped > 0 && `Dropped as too short: ${formatCount(dropped)}, such as ${droppedExamples[0]}.`,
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
      describe: (report) => describe(report, options.output),
      usesStdout: options.output === '-',
    });
  });
});
