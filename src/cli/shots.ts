import type { ShotsSummary } from '../extract/tables/shot-table.js';
import { countOf, formatCount } from '../io/counts.js';
import { SHOTS } from '../options/commands/tables.js';
import { formatDuration, formatScore, formatTable } from '../view/format.js';
import type { Panel } from '../view/histograms.js';
import { cliCommand } from './command.js';
import { runTableSession } from './table-session.js';

type Summary = ShotsSummary & { rows: number };

function describe({ rows, videos, seconds, duplicates, withBars, distributions }: Summary): string[] {
  const quartiles = Object.entries(distributions).flatMap(([name, of]) =>
    of ? [[`  ${name}`, ...of.quartiles.map(formatScore)]] : [],
  );
  return [
    `${countOf(rows, 'shots')} in ${countOf(videos, 'videos')}, ${formatDuration(seconds)}: ${countOf(duplicates, 'duplicates')}, ${formatCount(withBars)} with black bars`,
    formatTable([['', 'least', '25%', 'median', '75%', 'most'], ...quartiles]),
  ];
}

const panels = ({ distributions }: Summary): Panel[] =>
  Object.entries(distributions).flatMap(([name, distribution]) =>
    distribution ? { title: name === 'duration' ? 'duration, in seconds' : name, distribution } : [],
  );

export const addShots = cliCommand(SHOTS, (options, flags) =>
  runTableSession(options, flags, { describe, panels }, async () => {
    const { shots } = await import('../commands/shots.js');
    return async (more) => shots({ ...options, ...more });
  }),
);
