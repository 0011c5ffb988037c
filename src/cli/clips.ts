import type { Argv } from 'yargs';
import type { ClipsReport } from '../extract/report.js';
import { refuseValue } from '../options/checks.js';
import { formatCount } from '../io/counts.js';
import { clusterFlags } from './cluster-flags.js';
import { jobFlags, numberFlag, positionals, repeatedFlag, switchFlag, textFlag } from './flags.js';
import { describeFrames, extractFlags, imageFlags, samplingFlags } from './frames.js';
import { type GlobalFlags, runSession } from './session.js';
import { INPUT_HELP } from './shard-flags.js';

const sourceFlags = {
  'label-from-folder': switchFlag('Label each video with the number of its class folder'),
  'clip-seconds': numberFlag('clip-seconds', 'Cut windows of this length'),
  stride: numberFlag('stride', "Seconds from one window's start to the next [their length]"),
  start: samplingFlags.start,
  end: samplingFlags.end,
  manifest: textFlag('A row for each clip: CSV, TSV, JSON Lines or parquet'),
  column: repeatedFlag('ROLE=NAME, for video, start, end, ranges, caption, label or key; may be repeated'),
  'video-root': textFlag("The folder or URL that the manifest's paths start from [its own folder]"),
  'video-template': textFlag("Build each path from columns, such as '{id}.mp4'"),
  'skip-bad-lines': switchFlag('Leave out the rows that cannot be read, and list them'),
};

const frameFlags = {
  count: numberFlag('count', 'Frames in a clip, spread over it [16]'),
  fps: numberFlag('fps', "Take them at this rate from the clip's start"),
  every: numberFlag('every', "Take them this many frames apart from the clip's start"),
  short: textFlag<'pad' | 'drop' | 'fail'>('For a clip with too few frames: pad, drop or fail [pad]'),
};

const flags = {
  output: { ...textFlag('-, x.tar, x-%06d.tar or pipe:CMD. It may be s3://', 'o'), demandOption: true },
  ...extractFlags,
} as const;

const readColumn = (text: string): string[] =>
  /^([^=]+)=(.*)$/s.exec(text)?.slice(1) ?? refuseValue('--column', 'ROLE=NAME, such as caption=name', text);

function describe(report: ClipsReport, output: string): string {
  const { clips, padded, dropped, droppedExamples, classes, badLines } = report;
  return [
    describeFrames(report, output),
    clips > 0 && `Clips: ${formatCount(clips)}.${classes ? ` Classes: ${formatCount(classes.length)}.` : ''}`,
    padded > 0 && `Padded with their last frame: ${formatCount(padded)}.`,
    dropped > 0 && `Dropped as too short: ${formatCount(dropped)}, such as ${droppedExamples[0]}.`,
    badLines.length > 0 && `Rows left out by --skip-bad-lines: ${formatCount(badLines.length)}.`,
  ]
    .filter(Boolean)
    .join('\n');
}

export function addClips(cli: Argv<GlobalFlags>): void {
  cli.command(
    'clips',
    'Make samples of N frames with their caption or label',
    (command) =>
      command
        .usage(`$0 clips INPUT... -o OUTPUT\n$0 clips --manifest FILE -o OUTPUT\n\n${INPUT_HELP}`)
        .options({ ...flags, ...sourceFlags, ...frameFlags, ...imageFlags, ...jobFlags, ...clusterFlags })
        .group(Object.keys(sourceFlags), 'Which clips:')
        .group(Object.keys(frameFlags), 'Which frames:')
        .group(Object.keys(imageFlags), 'Images:')
        .group(Object.keys(flags), 'Input and output:')
        .group(Object.keys(jobFlags), 'Job:')
        .group(Object.keys(clusterFlags), 'Cluster:')
        .example("$0 clips UCF-101 --label-from-folder -o 'ucf-%06d.tar'", 'A labelled clip of each video')
        .example('$0 clips --manifest m.csv --short-side 224 --crop 224 -o c.tar', 'A captioned clip of each row'),
    async (argv) => {
      const columns = argv.column && (Object.fromEntries(argv.column.map(readColumn)) as Record<string, string>);
      const { withHeadStart } = await import('../commands/frames-head-start.js');
      await withHeadStart(argv, async () => {
        const { clips } = await import('../commands/clips.js');
        await runSession(argv, (control) => clips({ ...argv, columns, inputs: positionals(argv), ...control }), {
          describe: (report) => describe(report, argv.output),
          usesStdout: argv.output === '-',
        });
      });
    },
  );
}
