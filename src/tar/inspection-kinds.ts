// What `index` and `verify` look for in shards.
import { basename, dirname } from 'node:path';
import { RefusedError } from '../io/errors.js';
import { locate } from '../io/locations/index.js';
import { checkShard, findMissingFields, measureShard, type ShardCheck } from './inspect.js';
import { inspectionKind } from './inspection.js';
import { hasSidecars, writeSidecars } from './sidecars.js';

export const indexKind = inspectionKind<Awaited<ReturnType<typeof measureShard>> & { path: string }>({
  name: 'index',
  checkShards(shards) {
    const unnamed = shards.find(({ name }) => !['file', 'http'].includes(locate(name).scheme));
    if (unnamed) throw new RefusedError(`an index lists files or URLs, and ${unnamed.label} is neither`);
    const seen = new Set<string>();
    const twice = shards.find(({ label }) => seen.size === seen.add(basename(label)).size);
    if (twice)
      throw new RefusedError(
        `open_clip tells shards by file name alone, and ${basename(twice.label)} comes twice; index each folder apart`,
      );
  },
  look: async (shard, settings) => ({
    path: locate(shard.name).path ?? shard.label,
    ...(await measureShard(shard, settings)),
  }),
  conclude(entries, output, control) {
    const odd = entries.find(({ caveat }) => caveat !== undefined);
    if (odd)
      control.onNotice?.(
        `warning: ${odd.path} ${odd.caveat}, which wids does not expect; "shardmill cat --rekey" writes plain shards`,
      );
    writeSidecars(dirname(output), entries);
    return [];
  },
  isConcluded: (output) => hasSidecars(dirname(output)),
});

export const verifyKind = inspectionKind<ShardCheck>({
  name: 'verify',
  look: checkShard,
  problemsOf: ({ problems }) => problems,
  conclude: findMissingFields,
});
