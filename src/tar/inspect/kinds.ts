// What `index` and `verify` look for in shards.
import { basename, dirname } from 'node:path';
import { RefusedError } from '../../io/errors.js';
import { findRepeat } from '../../io/lists.js';
import { locate, placeAt } from '../../io/locations/index.js';
import type { Shard } from '../batch/reader.js';
import { writeCard } from './card.js';
import { findClassConflicts } from './classes.js';
import { idxPath, refuseUnfitForDali, writeDaliIndex } from './dali.js';
import { FieldDecoder } from './field-decoder.js';
import { describeCaveat, hasSidecars, writeSidecars } from './index-files.js';
import { inspectionKind } from './inspection.js';
import { findIncompleteSets } from './set-check.js';
import { checkShard, findMissingFields, measureShard, type ShardCheck } from './shard.js';
import { findSharedKeys } from './shared-keys.js';

/** An index is for others to read, so a URL's login and query stay out of it. */
const listedName = ({ name }: Shard): string => locate(name).publicName!;

export function refuseUnnamed(shards: readonly Shard[]): void {
  const unnamed = shards.find(({ name }) => locate(name).isStream);
  if (unnamed) throw new RefusedError(`an index lists files or URLs, and ${unnamed.label} is neither`);
}

type Measured = Awaited<ReturnType<typeof measureShard>> & { path: string; isShortened?: boolean };

export const indexKind = inspectionKind<Measured | { samples: number; idx: string }>({
  name: 'index',
  checkShards(shards, { output, settings }) {
    refuseUnnamed(shards);
    if (settings.for === 'dali') return refuseUnfitForDali(shards.map(listedName), dirname(output));
    const twice = findRepeat(shards, (shard) => basename(listedName(shard)));
    if (twice)
      throw new RefusedError(
        `open_clip tells shards by file name alone, and ${basename(twice.label)} comes twice; index each folder apart`,
      );
  },
  start: ({ output, settings }, { signal }) => ({
    async look(shard, claimant) {
      const path = listedName(shard);
      const reading = { ...settings, signal };
      if (settings.for !== 'dali')
        return { path, isShortened: path !== shard.name || undefined, ...(await measureShard(shard, reading)) };
      const idx = idxPath(path, dirname(output));
      return { idx, samples: await writeDaliIndex(shard, idx, reading, claimant) };
    },
  }),
  async conclude(findings, { output, settings, control, claimant }) {
    if (settings.for === 'dali') return [];
    const entries = findings.filter((finding) => 'path' in finding);
    const short = entries.find(({ isShortened }) => isShortened);
    if (short)
      control.onNotice?.(
        `warning: the index lists URLs such as ${short.path} without their login and query, which may be secret; add those if the server needs them`,
      );
    const odd = entries.find(({ caveat }) => caveat !== undefined);
    if (odd) control.onNotice?.(describeCaveat(odd.path, odd.caveat!));
    await writeSidecars(dirname(output), entries, claimant);
    await writeCard(dirname(output), entries, control, claimant);
    return [];
  },
  async isIntact(finding, { output, settings }) {
    if (finding) return 'idx' in finding ? (await placeAt(finding.idx).exists()) === true : 'features' in finding;
    return settings.for === 'dali' || hasSidecars(dirname(output));
  },
});

export const verifyKind = inspectionKind<ShardCheck>({
  name: 'verify',
  readsAll: true,
  start({ settings }, control) {
    const decoder = settings.deep ? new FieldDecoder(control) : undefined;
    return {
      look: (shard) => checkShard(shard, { ...settings, signal: control.signal }, decoder),
      close: async () => decoder?.close(),
    };
  },
  problemsOf: ({ problems }) => problems,
  conclude: async (checks, { settings, shards, inputs, control, warn }) => [
    ...findMissingFields(checks, settings.optional),
    ...findClassConflicts(checks, warn),
    ...(await findSharedKeys(checks, shards, { ...settings, signal: control.signal })),
    ...(inputs ? await findIncompleteSets(inputs, checks, warn) : []),
  ],
});
