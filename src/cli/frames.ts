import { hasFailedVideo } from '../commands/failed-videos.js';
import type { FramesReport } from '../extract/report.js';
import type { FramesOptions } from '../extract/settings.js';
import { countOf, formatCount } from '../io/counts.js';
import { sumOf } from '../io/lists.js';
import { FRAMES } from '../options/commands/frames.js';
import { formatBytes } from '../view/format.js';
import { cliCommand } from './command.js';
import { describeJob } from './job-summary.js';
import { runSession } from './session.js';

export type Destination = Pick<FramesOptions, 'output' | 'shuffle' | 'maxSize' | 'onError' | 'allowDamaged'>;

/** `makesClips` is for a folder, since only one of clips waits for every video. */
export function describeFrames(
  report: FramesReport,
  { output, shuffle, maxSize, onError, allowDamaged }: Destination,
  makesClips = false,
): string {
  const isNumbered = /%\d*d/.test(output);
  const unit = !isNumbered ? 'videos' : (shuffle ?? maxSize) ? 'video groups' : 'shards';
  const skipped =
    report.sourceFrames > 0 ? Math.max(0, Math.round(100 * (1 - report.decodedFrames / report.sourceFrames))) : 0;
  const adopted = report.adopted > 0 ? `Adopted ${countOf(report.adopted, 'folders')}. ` : '';
  const work = `${adopted}Wrote ${countOf(report.frames, 'frames')} (${formatBytes(report.bytes)}; ${skipped}% of the source never decoded)`;
  const lines = [describeJob(report, unit, work)];
  if (report.shards) {
    const samples = countOf(
      sumOf(report.shards, (shard) => shard.samples),
      'samples',
    );
    lines.push(`The output has ${samples} in ${countOf(report.shards.length, 'shards')}.`);
  }
  if ((isNumbered || (makesClips && report.jobDir !== null)) && hasFailedVideo(report) && onError !== 'skip')
    lines.push('If a video is missing or broken for good, add --on-error skip to leave it out.');
  if (report.skipped.length > 0) lines.push(`Left out by --on-error skip: ${formatCount(report.skipped.length)}.`);
  if (report.damaged.length > 0) {
    const advice =
      allowDamaged || report.ok || report.failures.length > 0 ? '' : ' Pass --allow-damaged to accept that.';
    lines.push(`${formatCount(report.damaged.length)} damaged, and kept only in part.${advice}`);
  }
  return lines.join('\n');
}

export const addFrames = cliCommand(FRAMES, async (options, flags) => {
  const { withHeadStart } = await import('../commands/frames-head-start.js');
  await withHeadStart(options, async () => {
    const { frames } = await import('../commands/frames.js');
    await runSession(flags, (control) => frames({ ...options, ...control }), {
      describe: (report) => describeFrames(report, options),
      usesStdout: options.output === '-',
    });
  });
});
