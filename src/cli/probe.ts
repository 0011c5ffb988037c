import type { ProbeSummary } from '../extract/tables/probe-table.js';
import type { Frequencies } from '../extract/tables/statistics.js';
import { countOf, formatCount } from '../io/counts.js';
import { listSome } from '../io/errors.js';
import { sumOf } from '../io/lists.js';
import { PROBE } from '../options/commands/tables.js';
import { formatBytes, formatDuration, formatScore, formatTable } from '../view/format.js';
import type { Panel } from '../view/histograms.js';
import { cliCommand } from './command.js';
import { runTableSession } from './table-session.js';

const SHOWN = 4;

const odditiesOf = ({ oddities }: ProbeSummary): Frequencies =>
  Object.entries(oddities).map(([name, count]) => ({
    value: name.replaceAll('_', ' ').replace('hdr', 'HDR').replace('non ', 'non-'),
    count,
  }));

const listCounts = (values: Frequencies): string =>
  values.map(({ value, count }) => `${value} (${formatCount(count)})`).join(', ');

function describe(summary: ProbeSummary): string[] {
  const { videos, seconds, frames, bytes, distributions } = summary;
  const totals = `${countOf(videos, 'videos')}, ${formatDuration(seconds)}, ${countOf(frames, 'frames')}, ${formatBytes(bytes)}`;
  if (!distributions.duration) return [totals];
  const commonest = (all: Frequencies): string => {
    const rest = videos - sumOf(all.slice(0, SHOWN), ({ count }) => count);
    return listCounts([...all.slice(0, SHOWN), ...(rest > 0 ? [{ value: 'others', count: rest }] : [])]);
  };
  const [least, , median, , most] = distributions.duration.quartiles.map(formatScore);
  const rows = [
    ['  Seconds', `${least} to ${most}, median ${median}`],
    ['  Sizes', commonest(summary.sizes)],
    ['  Codecs', commonest(summary.codecs)],
    ['  Rates', commonest(summary.rates)],
    ['  Oddities', listCounts(odditiesOf(summary).filter(({ count }) => count > 0)) || 'none'],
  ];
  return [totals, formatTable(rows), ...describeTrainer(summary)];
}

function describeTrainer({ trainer }: ProbeSummary): string[] {
  if (!trainer) return [];
  const { skipped, cut, wrongSpeed } = trainer.problems;
  const problems = Object.entries({ skip: skipped, cut, 'play at the wrong speed': wrongSpeed })
    .filter(([, { count }]) => count > 0)
    .map(([verb, { count, examples }]) => {
      const lines = examples.slice(0, 3).map(({ source, cause }) => `${source}: ${cause}`);
      return `It would ${verb} ${formatCount(count)}${count > lines.length ? ', such as' : ''}:${listSome(lines)}`;
    });
  return [`A trainer of ${trainer.name} takes ${countOf(trainer.fit, 'clips')} unchanged.`, ...problems];
}

function panels(summary: ProbeSummary): Panel[] {
  const { duration, keyframe_interval: interval } = summary.distributions;
  if (!duration || !interval) return [];
  return [
    { title: 'Duration, in seconds', distribution: duration },
    { title: 'Longest keyframe interval, in seconds', distribution: interval },
    { title: 'Commonest sizes', frequencies: summary.sizes },
    { title: 'Commonest rates', frequencies: summary.rates },
    { title: 'Commonest codecs', frequencies: summary.codecs },
    { title: 'Oddities', frequencies: odditiesOf(summary) },
  ];
}

export const addProbe = cliCommand(PROBE, (options, flags) =>
  runTableSession(options, flags, { describe, panels }, async () => {
    const { probe } = await import('../commands/probe.js');
    return (more) => probe({ ...options, ...more });
  }),
);
