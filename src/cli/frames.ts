import type { Argv } from 'yargs';
import type { FramesReport } from '../extract/report.js';
import { countOf, formatCount } from '../io/counts.js';
import { formatBytes } from '../view/format.js';
import { clusterFlags } from './cluster-flags.js';
import {
  decoderChoiceFlags,
  jobFlags,
  numberFlag,
  positionals,
  readClock,
  switchFlag,
  textFlag,
  valueFlag,
} from './flags.js';
import { describeJob } from './job-summary.js';
import { pictureFlags } from './picture-flags.js';
import { type GlobalFlags, runSession } from './session.js';
import { INPUT_HELP, inputFlags, outputFlags } from './shard-flags.js';

export const samplingFlags = {
  every: numberFlag('every', 'Take the frames whose number is a multiple of this [4]', 'sav-frame-sample-rate'),
  fps: numberFlag('fps', 'Take this many frames a second, by timestamp'),
  count: numberFlag('count', 'Take this many frames, evenly spread'),
  keyframes: switchFlag('Take the keyframes'),
  start: valueFlag('Take frames from this time on: seconds or [HH:]MM:SS', (text) => readClock('--start', text)),
  end: valueFlag('Take frames before this time', (text) => readClock('--end', text)),
};

export const imageFlags = {
  ...pictureFlags,
  matrix: textFlag<'auto' | 'bt601'>("bt601 ignores the video's colour matrix, as OpenCV does [auto]"),
  'tone-map': switchFlag('Map HDR to SDR; --no-tone-map keeps the stored values'),
};

export const decoderFlags = {
  prune: switchFlag('Skip frames that nobody needs; --no-prune decodes all'),
  workers: numberFlag('workers', 'Decoders at a time [the usable cores]'),
  ...decoderChoiceFlags,
};

/** What `frames` and `clips` share. */
export const extractFlags = {
  ...inputFlags,
  'videos-per-shard': numberFlag('videos-per-shard', 'For numbered shards [50]'),
  'on-error': textFlag<'fail' | 'skip'>('skip closes an archive without the videos that failed [fail]'),
  index: outputFlags.index,
  extensions: valueFlag('Take these too from folders and archives, such as gif,h264', (text) => text.split(',')),
  'tmp-dir': textFlag('For fetched videos and other temporary files [beside the output, or TMPDIR]'),
  'keep-tree': switchFlag('Mirror the input folders in the output'),
  'allow-damaged': switchFlag('Keep what can be decoded of a damaged video'),
  ...decoderFlags,
  'stall-timeout': numberFlag('stall-timeout', 'Kill a decoder after this many seconds without progress [120]'),
} as const;

const flags = {
  output: {
    ...textFlag('A folder; or for samples -, x.tar, x-%06d.tar or pipe:CMD. It may be s3://', ['o', 'output-dir']),
    demandOption: true,
  },
  carry: switchFlag("Give each sample its video's .txt, .cls and .json"),
  'sav-vid-dir': textFlag('Take DIR/*/*.mp4, as SA-V is laid out'),
  adopt: switchFlag('Keep existing folders that are complete, and redo the others'),
  ...extractFlags,
} as const;

export function describeFrames(report: FramesReport, output: string): string {
  const unit = /%\d*d/.test(output) ? 'shards' : 'videos';
  const skipped = report.sourceFrames > 0 ? Math.round(100 * (1 - report.decodedFrames / report.sourceFrames)) : 0;
  const adopted = report.adopted > 0 ? `Adopted ${countOf(report.adopted, 'folders')}. ` : '';
  const work = `${adopted}Wrote ${countOf(report.frames, 'frames')} (${formatBytes(report.bytes)}; ${skipped}% of the source never decoded)`;
  const lines = [describeJob(report, unit, work)];
  if (unit === 'shards' && report.failures.length > 0 && report.skipped.length === 0)
    lines.push('If a video is missing or broken for good, add --on-error skip to leave it out.');
  if (report.skipped.length > 0) lines.push(`Left out by --on-error skip: ${formatCount(report.skipped.length)}.`);
  if (report.damaged.length > 0) {
    const advice = report.ok || report.failures.length > 0 ? '' : ' Pass --allow-damaged to accept that.';
    lines.push(`${formatCount(report.damaged.length)} damaged, and kept only in part.${advice}`);
  }
  return lines.join('\n');
}

export function addFrames(cli: Argv<GlobalFlags>): void {
  cli.command(
    'frames',
    'Extract frames from videos',
    (command) =>
      command
        .usage(`$0 frames INPUT... -o OUTPUT\n\n${INPUT_HELP}\nIt holds a video, or is a tar shard of videos.`)
        .options({ ...flags, ...samplingFlags, ...imageFlags, ...jobFlags, ...clusterFlags })
        .group(Object.keys(flags), 'Input and output:')
        .group(Object.keys(samplingFlags), 'Which frames:')
        .group(Object.keys(imageFlags), 'Images:')
        .group(Object.keys(jobFlags), 'Job:')
        .group(Object.keys(clusterFlags), 'Cluster:')
        .example('$0 frames videos -o frames', 'Every 4th frame')
        .example('$0 frames videos -o small --fps 1 --short-side 256', 'One small frame a second'),
    async (argv) => {
      const { withHeadStart } = await import('../commands/frames-head-start.js');
      await withHeadStart(argv, async () => {
        const { frames } = await import('../commands/frames.js');
        await runSession(argv, (control) => frames({ ...argv, inputs: positionals(argv), ...control }), {
          describe: (report) => describeFrames(report, argv.output),
          usesStdout: argv.output === '-',
        });
      });
    },
  );
}
