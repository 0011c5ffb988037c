// What `probe` and `shots` share on the command line.
import { withHeadStart } from '../commands/frames-head-start.js';
import type { TableReport } from '../extract/tables/call.js';
import type { Control } from '../io/control.js';
import { countOf, formatCount } from '../io/counts.js';
import { listSome } from '../io/errors.js';
import type { Failure } from '../job/types.js';
import { formatDuration } from '../view/format.js';
import type { Panel } from '../view/histograms.js';
import { describeJob } from './job-summary.js';
import { type GlobalFlags, runSession } from './session.js';

interface TableView<Summary> {
  /** The first line is also the title of the plot. */
  describe(summary: Summary): string[];
  panels(summary: Summary): Panel[];
}

const listFailures = (heading: string, failures: readonly Failure[]): string =>
  `${heading} (${formatCount(failures.length)}):${listSome(failures.map(({ source, cause }) => `${source}: ${cause}`))}`;

function describeTable<Summary>(
  report: TableReport<unknown, Summary>,
  view: TableView<Summary>,
  skips: boolean,
): string {
  const { items, summary, failures, skipped, seconds } = report;
  if (report.dryRun) return describeJob(report, 'inputs', '');
  const earlier = items.alreadyDone > 0 ? ` (${formatCount(items.alreadyDone)} by earlier runs)` : '';
  const table = summary
    ? `${countOf(summary.rows, 'rows')} ${report.output === '-' ? 'on stdout' : `in ${report.output}`}`
    : 'no table';
  const lines = [
    `${formatCount(items.done)} of ${countOf(items.total, 'inputs')} done${earlier} in ${formatDuration(seconds)}: ${table}`,
  ];
  if (!summary && report.ok) lines.push('The task that ends last writes it.');
  if (summary?.rows) lines.push(...view.describe(summary));
  if (summary?.dropped.minSeconds) lines.push(`Left out by --min-seconds: ${formatCount(summary.dropped.minSeconds)}.`);
  if (summary?.dropped.where) lines.push(`Left out by --where: ${formatCount(summary.dropped.where)}.`);
  if (summary?.withoutShots.count)
    lines.push(
      `No shot was found in ${countOf(summary.withoutShots.count, 'videos')}, such as:${listSome(summary.withoutShots.examples.slice(0, 3))}`,
    );
  if (skipped.length > 0) lines.push(listFailures('Broken, and accepted by --on-error skip', skipped));
  if (failures.length > 0) lines.push(listFailures('Failures', failures));
  if (items.failed > 0 && report.jobDir !== null && failures.length > 0)
    lines.push('The same command tries them again.');
  if (items.failed > 0 && summary?.rows && !skips)
    lines.push('If a video is broken for good, --on-error skip accepts that.');
  return lines.join('\n');
}

/** `load` gives the library call. */
export function runTableSession<Summary>(
  options: Parameters<typeof withHeadStart>[0] & { output?: string; onError?: string },
  flags: GlobalFlags & { plot?: string },
  view: TableView<Summary>,
  load: () => Promise<(more: Control & { output: string }) => Promise<TableReport<unknown, Summary>>>,
): Promise<void> {
  const { output = '-' } = options;
  const run = async (): Promise<void> => {
    const call = await load();
    const callAndPlot = async (control: Control): ReturnType<typeof call> => {
      const report = await call({ ...control, output });
      const { summary } = report;
      if (flags.plot && summary?.rows) {
        const { plotPanels } = await import('../view/histograms.js');
        await plotPanels(flags.plot, view.describe(summary)[0], view.panels(summary));
      } else if (flags.plot && !report.dryRun)
        control.onNotice?.('there are no rows to plot yet; once there are, the same command draws them');
      return report;
    };
    await runSession(flags, callAndPlot, {
      describe: (report) => describeTable(report, view, options.onError === 'skip'),
      usesStdout: output === '-',
    });
  };
  return withHeadStart(options, run, 'tables');
}
