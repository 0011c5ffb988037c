// What the flags of `select` choose: its outputs, the episodes of each, and one report for all of them.
import { RefusedError } from '../../io/errors.js';
import { sumOf } from '../../io/lists.js';
import type { JobReport } from '../../job/types.js';
import { atMostOne, refuseValue } from '../../options/checks.js';
import type { LEROBOT_SELECT } from '../../options/commands/lerobot.js';
import type { CheckedOf } from '../../options/table.js';
import type { Dataset } from '../format/dataset.js';
import { findEpisodes, splitInOrder } from '../merge/selection.js';
import type { DatasetReport } from './merging.js';
import { SPLIT_NAME } from './old-splits.js';

type ChoiceOptions = CheckedOf<typeof LEROBOT_SELECT>;

/** Gives each output's name by its split, which is empty if there is none. */
export function checkChoice(options: ChoiceOptions): [split: string, output: string][] {
  const { episodes, excludeEpisodes, split, output } = options;
  atMostOne({ '--episodes': episodes, '--exclude-episodes': excludeEpisodes });
  if ((episodes ?? excludeEpisodes ?? split) === undefined)
    throw new RefusedError('give --episodes, --exclude-episodes or --split');
  if (!split) return [['', output]];
  const names = Object.keys(split);
  if (names.length < 2 || !names.every((name) => SPLIT_NAME.test(name)))
    refuseValue('--split', 'two or more plain names with their shares, such as train=90,val=10', names.join());
  if (!output.includes('{split}')) refuseValue('--output', "a name with {split} in it, such as 'out/{split}'", output);
  return names.map((name) => [name, output.replaceAll('{split}', name)]);
}

/** The episodes' numbers, for each output. */
export function chooseEpisodes({ episodes, excludeEpisodes, split }: ChoiceOptions, dataset: Dataset): number[][] {
  const wanted = episodes && findEpisodes('--episodes', episodes, dataset);
  const unwanted = excludeEpisodes && findEpisodes('--exclude-episodes', excludeEpisodes, dataset);
  const numbers = dataset.episodes
    .map(({ index }) => index)
    .filter((index) => (wanted?.has(index) ?? true) && !unwanted?.has(index));
  if (numbers.length === 0) throw new RefusedError('--exclude-episodes leaves no episode');
  return split ? splitInOrder(numbers, split) : [numbers];
}

export function sumSplits(reports: readonly DatasetReport[], output: string): DatasetReport {
  const itemsOf = (name: keyof JobReport['items']): number => sumOf(reports, ({ items }) => items[name]);
  const submissions = reports.flatMap(({ slurm }) => slurm ?? []);
  const slurm = submissions[0] && {
    ...submissions[0],
    jobIds: submissions.flatMap(({ jobIds }) => jobIds),
    submitted: sumOf(reports, (report) => report.slurm!.submitted),
    hasEnded: submissions.every(({ hasEnded }) => hasEnded) || undefined,
    scripts: submissions[0].scripts && submissions.flatMap(({ scripts }) => scripts!),
  };
  return {
    ...reports[0],
    output,
    slurm,
    ok: reports.every(({ ok }) => ok),
    items: {
      total: itemsOf('total'),
      done: itemsOf('done'),
      alreadyDone: itemsOf('alreadyDone'),
      failed: itemsOf('failed'),
    },
    failures: reports.flatMap(({ failures }) => failures),
    episodes: sumOf(reports, ({ episodes }) => episodes),
    frames: sumOf(reports, ({ frames }) => frames),
  };
}
