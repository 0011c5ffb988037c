import type { IndexReport } from '../commands/index-shards.js';
import { countOf } from '../io/counts.js';
import { INDEX } from '../options/commands/inspect.js';
import { cliCommand } from './command.js';
import { runSession } from './session.js';

function describe({ ok, dryRun, failures, samples, items, output }: IndexReport): string {
  if (dryRun) return `Dry run: ${items.total - items.done} to read for ${output}. Nothing was written.`;
  const isForDali = output.endsWith('.idx');
  if (!ok)
    return [
      ...failures.map(({ source, cause }) => `${source}: ${cause}`),
      isForDali ? 'Not every shard has its index.' : 'No index was written.',
    ].join('\n');
  return `Counted ${countOf(samples, 'samples')} for ${output}${output.endsWith('shardindex.json') ? ' and the sizes.json beside it' : ''}.`;
}

export const addIndex = cliCommand(INDEX, async (options, flags) => {
  const { index } = await import('../commands/index-shards.js');
  await runSession(flags, (control) => index({ ...options, ...control }), { describe });
});
