import type { Argv } from 'yargs';
import type { IndexReport } from '../commands/index-shards.js';
import { formatCount } from '../view/format.js';
import { numberFlag, positionals, textFlag } from './flags.js';
import { type GlobalFlags, runSession } from './session.js';
import { inputFlags } from './shard-flags.js';

function describe({ ok, failures, samples, shards, files }: IndexReport): string {
  if (!ok) return [...failures.map(({ source, cause }) => `${source}: ${cause}`), 'No index was written.'].join('\n');
  return `Indexed ${formatCount(samples)} samples in ${formatCount(shards)} shards: ${files.join(', ')}`;
}

export function addIndex(cli: Argv<GlobalFlags>): void {
  cli.command(
    'index',
    'Write the wids and open_clip index files for shards',
    (command) =>
      command
        .usage('$0 index SHARD...')
        .options({
          ...inputFlags,
          output: textFlag('The folder for the index files [the one that holds the shards]', 'o'),
          workers: numberFlag('workers', 'Shards at a time [twice the usable cores]'),
        })
        .example('$0 index train', 'Writes train/shardindex.json and train/sizes.json'),
    async (argv) => {
      const { index } = await import('../commands/index-shards.js');
      await runSession(argv, (control) => index({ ...argv, inputs: positionals(argv), ...control }), { describe });
    },
  );
}
