// What `index` and `verify` look for in shards.
import { basename, dirname } from 'node:path';
import { RefusedError } from '../io/errors.js';
import { locate } from '../io/locations/index.js';
import { checkShard, findMissingFields, measureShard, type ShardCheck } from './inspect.js';
import { inspectionKind } from './inspection.js';
import type { Shard } from './reader.js';
import { hasSidecars, writeSidecars } from './sidecars.js';

/** An index is for others to read, so a URL's login and query stay out of it. */
const listedName = ({ name, label }: Shard): string =>
  locate(name).scheme === 'http' ? label.replace(/[?#].*/s, '') : name;

export const indexKind = inspectionKind<
  Awaited<ReturnType<typeof measureShard>> & { path: string; isShortened?: boolean }
>({
  name: 'index',
  checkShards(shards) {
    const unnamed = shards.find(({ name }) => ['stdio', 'command'].includes(locate(name).scheme));
    if (unnamed) throw new RefusedError(`an index lists files or URLs, and ${unnamed.label} is neither`);
    const seen = new Set<string>();
    const twice = shards.find((shard) => seen.size === seen.add(basename(listedName(shard))).size);
    if (twice)
      throw new RefusedError(
        `open_clip tells shards by file name alone, and ${basename(twice.label)} comes twice; index each folder apart`,
      );
  },
  look: async (shard, settings) => ({
    path: listedName(shard),
    isShortened: listedName(shard) !== shard.name || undefined,
    ...(await measureShard(shard, settings)),
  }),
  async conclude(entries, output, control) {
    const short = entries.find(({ isShortened }) => isShortened);
    if (short)
      control.onNotice?.(
        `warning: the index lists URLs such as ${short.path} without their login and query, which may be secret; add those if the server needs them`,
      );
    const odd = entries.find(({ caveat }) => caveat !== undefined);
    if (odd)
      control.onNotice?.(
        `warning: ${odd.path} ${odd.caveat}, which wids does not expect; "shardmill cat --rekey" writes plain shards`,
      );
    await writeSidecars(dirname(output), entries);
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
