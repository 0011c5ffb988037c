import type { Argv } from 'yargs';
import type { IndexReport } from '../commands/index-shards.js';
import { countOf } from '../io/counts.js';
import { numberFlag, positionals, recordFlags, textFlag } from './flags.js';
import { clusterFlags } from './cluster-flags.js';
import { type GlobalFlags, runSession } from './session.js';
import { inputFlags } from './shard-flags.js';

function describe({ ok, dryRun, failures, samples, items, output }: IndexReport): string {
  if (dryRun) return `Dry run: ${items.total - items.done} to read for ${output}. Nothing was written.`;
  const isForDali = output.endsWith('.idx');
  if (!ok)
    return [
      ...failures.map(({ source, cause }) => `${source}: ${cause}`),
      isForDali ? 'Not every shard has its index.' : 'No index was written.',
    ].join('\n');
  return `Counted ${countOf(samples, 'samples')} for ${output}${isForDali ? '' : ' and the sizes.json beside it'}.`;
}

export function addIndex(cli: Argv<GlobalFlags>): void {
  cli.command(
    'index',
    'Write the wids, open_clip or DALI index files for shards',
    (command) =>
      command
        .usage('$0 index SHARD...')
        .options({
          ...inputFlags,
          output: textFlag('The folder for the index files [the one that holds the shards]', 'o'),
          for: textFlag<'dali'>('dali: write an .idx file for each shard instead'),
          workers: numberFlag('workers', 'Shards at a time [twice the usable cores]'),
          ...clusterFlags,
          ...recordFlags,
        })
        .group(Object.keys({ ...clusterFlags, ...recordFlags }), 'Cluster:')
        .example('$0 index train', 'Writes train/shardindex.json and train/sizes.json'),
    async (argv) => {
      const { index } = await import('../commands/index-shards.js');
      await runSession(argv, (control) => index({ ...argv, inputs: positionals(argv), ...control }), { describe });
    },
  );
}
