import type { BenchReport, BenchRun } from '../commands/bench.js';
import { countOf } from '../io/counts.js';
import { BENCH } from '../options/commands/bench.js';
import type { BarGroup } from '../view/bar-chart.js';
import { formatBytes, formatDuration, formatRate, formatTable } from '../view/format.js';
import { cliCommand } from './command.js';
import { runSession } from './session.js';
import type { Control } from '../io/control.js';

function describe(report: BenchReport): string {
  const row = (name: string, run: BenchRun): string[] => [
    name,
    formatRate(run.framesPerSecond),
    formatRate(run.sourceFramesPerSecond),
    formatDuration(run.seconds),
    formatDuration(run.cpuSeconds),
    formatBytes(run.peakBytes),
    `${Math.round(100 * run.neverDecoded)}%`,
  ];
  return [
    `videos: ${report.videos}, workers: ${report.workers}, decoder: ${report.decoder}, encoder: ${report.encoder}`,
    formatTable([
      ['', 'frames/s', 'source frames/s', 'wall', 'CPU', 'peak memory', 'never decoded'],
      row('decode only', report.decodeOnly),
      row('extraction', report.extraction),
    ]),
    ...report.failures.map(({ source, cause }) => `failed: ${source}: ${cause}`),
  ].join('\n');
}

async function plot(report: BenchReport, path: string): Promise<void> {
  const { plotBars } = await import('../view/bar-chart.js');
  const group = (title: string, field: keyof BenchRun, format: (value: number) => string): BarGroup => ({
    title,
    bars: [report.decodeOnly, report.extraction].map((run, i) => ({
      name: ['decode only', 'extraction'][i],
      value: run[field],
      label: format(run[field]),
      isOurs: i === 1,
    })),
  });
  const skipped = `${Math.round(100 * report.extraction.neverDecoded)}% never decoded`;
  await plotBars(
    path,
    `${countOf(report.videos, 'videos')}, ${countOf(report.workers, 'workers')}, ${report.encoder} encoder, ${skipped}`,
    [
      group('Frames a second', 'framesPerSecond', formatRate),
      group('CPU time', 'cpuSeconds', formatDuration),
      group('Peak memory', 'peakBytes', formatBytes),
    ],
  );
}

export const addBench = cliCommand(BENCH, async (options, flags) => {
  const { bench } = await import('../commands/bench.js');
  const measure = async (control: Control): Promise<BenchReport> => {
    const report = await bench({ ...options, ...control });
    if (flags.plot) await plot(report, flags.plot);
    return report;
  };
  await runSession(flags, measure, { describe, isData: true });
});
