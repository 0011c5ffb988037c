// What `index` and `verify` look for in shards.
import { basename, dirname } from 'node:path';
import { errorCode, RefusedError } from '../../io/errors.js';
import { findRepeat } from '../../io/lists.js';
import { locate, placeAt } from '../../io/locations/index.js';
import { shortHash } from '../../job/store/folder.js';
import type { Shard } from '../batch/reader.js';
import { type Indexed, refuseUnfitForEnergon, startOffsets, writeDataset } from '../energon/dataset.js';
import { DATASET, INFO, rootOf } from '../energon/files.js';
import { hasSplits } from '../energon/splits.js';
import { writeCard } from './card.js';
import { findClassConflicts } from './classes.js';
import { idxPath, refuseUnfitForDali } from './dali.js';
import { FieldDecoder, NEEDS_FILES } from './field-decoder.js';
import { CARD, describeCaveat, hasSidecars, readSidecarText, writeSidecar, writeSidecars } from './index-files.js';
import { inspectionKind } from './inspection.js';
import { findIncompleteSets } from './set-check.js';
import { checkShard, findMissingFields, type measureShard, type ShardCheck } from './shard.js';
import { findSharedKeys } from './shared-keys.js';

/** About how many times as long as reading these take. */
const WEIGHTS = { md5: 4, decoding: 32 };

/** An index is for others to read, so a URL's login and query stay out of it. */
const listedName = ({ name }: Shard): string => locate(name).publicName!;

export function refuseUnnamed(shards: readonly Shard[]): void {
  const unnamed = shards.find(({ name }) => locate(name).isStream);
  if (unnamed) throw new RefusedError(`an index lists files or URLs, and ${unnamed.label} is neither`);
}

type Measured = Awaited<ReturnType<typeof measureShard>> & { path: string; isShortened?: boolean };

export const indexKind = inspectionKind<Measured | Indexed>({
  name: 'index',
  checkShards(shards, { output, settings }) {
    refuseUnnamed(shards);
    if (settings.for === 'dali') return refuseUnfitForDali(shards.map(listedName), dirname(output));
    if (settings.for === 'energon') return refuseUnfitForEnergon(shards, rootOf(output));
    const twice = findRepeat(shards, (shard) => basename(listedName(shard)));
    if (twice)
      throw new RefusedError(
        `open_clip tells shards by file name alone, and ${basename(twice.label)} comes twice; index each folder apart`,
      );
  },
  effortOf: (settings) => (settings.for ? {} : { weight: WEIGHTS.md5 }),
  start({ output, settings }, readers, control) {
    if (settings.for === 'energon') return { look: startOffsets({ output, settings }, readers, control) };
    return {
      async look(shard, claimant) {
        const path = listedName(shard);
        const given = { ...settings, shard };
        if (settings.for !== 'dali')
          return { path, isShortened: path !== shard.name || undefined, ...(await readers.read('measure', given)) };
        const idx = idxPath(path, dirname(output));
        const { samples, text } = await readers.read('listForDali', given);
        await writeSidecar(idx, Buffer.from(text, 'latin1'), claimant);
        return { idx, samples };
      },
    };
  },
  async conclude(findings, conclusion) {
    const { output, settings, shards, control, claimant } = conclusion;
    if (settings.for === 'energon')
      await writeDataset(
        findings.filter((finding) => 'idx' in finding),
        shards,
        conclusion,
      );
    if (settings.for) return [];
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
    if (settings.for === 'energon')
      return (await hasSidecars(rootOf(output), [INFO, DATASET, CARD])) && hasSplits(rootOf(output));
    return settings.for === 'dali' || hasSidecars(dirname(output));
  },
  async versionOfWritten(finding, { output, settings }) {
    if (finding) return 'idx' in finding ? (await locate(finding.idx).info())?.version : undefined;
    return settings.for === 'dali' ? undefined : shortHash((await readSidecarText(output)) ?? '');
  },
});

export const verifyKind = inspectionKind<ShardCheck>({
  name: 'verify',
  readsAll: true,
  effortOf: ({ deep }) => (deep ? { weight: WEIGHTS.decoding, decodes: true } : {}),
  start({ settings }, readers, control) {
    if (!settings.deep) return { look: (shard) => readers.read('check', { ...settings, shard }) };
    const decoder = new FieldDecoder(control);
    let staysHere = false;
    return {
      async look(shard) {
        const here = (): Promise<ShardCheck> => checkShard(shard, { ...settings, signal: control.signal }, decoder);
        // A thread may hand the shard back, and a stream cannot be read twice.
        if (staysHere || readers.threads === 0 || locate(shard.name).isStream) return here();
        // sharp's library must stay loaded when the threads that use it end.
        await import('sharp');
        return readers.read('check', { ...settings, shard }, here).catch((error: unknown) => {
          if (errorCode(error) !== NEEDS_FILES) throw error;
          staysHere = true;
          return here();
        });
      },
      close: () => decoder.close(),
    };
  },
  problemsOf: ({ problems }) => problems,
  conclude: async (checks, { settings, shards, inputs, control, readers, warn }) => [
    ...findMissingFields(checks, settings.optional),
    ...findClassConflicts(checks, warn),
    ...(await findSharedKeys(checks, shards, readers, { ...settings, signal: control.signal })),
    ...(inputs ? await findIncompleteSets(inputs, checks, warn) : []),
  ],
});
