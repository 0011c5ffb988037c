// What is known of an archive once it is written.
import { createHash } from 'node:crypto';
import { dirname } from 'node:path';
import { crc32 } from 'node:zlib';
import { compressFor } from '../../io/bytes/compress.js';
import type { ByteSink } from '../../io/bytes/sink.js';
import { mapLimited, usableCores } from '../../io/concurrency.js';
import type { Control } from '../../io/control.js';
import { groupBy, sumOf } from '../../io/lists.js';
import type { Location } from '../../io/locations/location.js';
import type { Claimant } from '../../job/run/results.js';
import type { JobReport } from '../../job/types.js';
import { isCompressedName } from '../format/names.js';
import { CAVEATS, describeCaveat, writeSidecars } from '../inspect/index-files.js';
import type { IndexFacts, Target } from './writer.js';

export interface WrittenShard {
  /** A path, or a command less its credentials. */
  name: string;
  samples: number;
  /** The stored size, after any compression. */
  bytes: number;
  /** Only with an index. */
  md5?: string;
  /** Set, only with an index, if the shard has names of over 100 bytes, which wids cannot read. */
  hasLongNames?: true;
  /** Only under `split`. */
  split?: string;
}

/** A shard as it is recorded. */
export type MeasuredShard = WrittenShard & IndexFacts;

export function withoutFeatures(measured: MeasuredShard): WrittenShard {
  const shard = { ...measured };
  delete shard.features;
  return shard;
}

/** Compresses as the location's name asks, and measures the bytes that reach `sink`. */
export function meteredTarget(
  location: Location,
  sink: ByteSink,
  wants: { md5?: boolean; crc?: boolean },
  onDone: (shard: Omit<MeasuredShard, 'name'>, crc: number, next: number | undefined) => Promise<void> | void,
): Target {
  const hash = wants.md5 ? createHash('md5') : undefined;
  let bytes = 0;
  let crc = 0;
  const measured = (written: Promise<void>, pieces: Buffer[]): Promise<void> => {
    for (const piece of pieces) {
      bytes += piece.length;
      hash?.update(piece);
      if (wants.crc) crc = crc32(piece, crc);
    }
    return written;
  };
  const write: ByteSink['write'] = (chunk) => measured(sink.write(chunk), [chunk]);
  const writev: ByteSink['writev'] = sink.writev && ((pieces) => measured(sink.writev!(pieces), pieces));
  const done: Target['done'] = (samples, next, facts) =>
    onDone({ samples, bytes, md5: hash?.digest('hex'), ...facts }, crc, next);
  return { sink: compressFor(location, { ...sink, write, writev }), done };
}

export interface WriteReport extends JobReport {
  samples: number;
  bytes: number;
  shards: WrittenShard[];
}

export function sumShards(shards: WrittenShard[] = []): Pick<WriteReport, 'samples' | 'bytes' | 'shards'> {
  return { samples: sumOf(shards, ({ samples }) => samples), bytes: sumOf(shards, ({ bytes }) => bytes), shards };
}

const byFolder = (shards: readonly WrittenShard[]): Map<string, WrittenShard[]> =>
  groupBy(shards, ({ name }) => dirname(name));

/** The folder that holds each split's folder, if the splits are laid out so. */
export function folderOfSplits(shards: readonly { name: string; split?: string }[]): string | undefined {
  const parents = new Set(shards.map(({ name, split }) => (split === undefined ? undefined : dirname(dirname(name)))));
  return parents.size === 1 ? [...parents][0] : undefined;
}

/** A shard whose record has no features is read for them. */
async function writeCards(shards: readonly MeasuredShard[], control: Control, claimant?: Claimant): Promise<void> {
  const { writeCard } = await import('../inspect/card.js');
  const entries = await mapLimited(shards, usableCores(), async ({ name, split, features }) => {
    if (features !== undefined) return { path: name, split, features };
    const { measureShard } = await import('../inspect/shard.js');
    const measured = await measureShard({ name, label: name, index: 0 }, { signal: control.signal });
    return { path: name, split, features: measured.features };
  });
  for (const [folder, own] of groupBy(entries, ({ path }) => dirname(path))) {
    const unsplit = own.map(({ path, features }) => ({ path, features }));
    await writeCard(folder, unsplit, control, claimant);
  }
  const parent = folderOfSplits(shards);
  if (parent !== undefined) await writeCard(parent, entries, control, claimant);
}

/** Writes the index files beside the shards, which have their MD5 sums. */
export async function writeIndex(
  shards: readonly MeasuredShard[],
  control: Control,
  claimant?: Claimant,
): Promise<void> {
  const odd = shards.find(({ name, hasLongNames }) => hasLongNames || isCompressedName(name));
  if (odd) control.onNotice?.(describeCaveat(odd.name, odd.hasLongNames ? CAVEATS.longNames : CAVEATS.compressed));
  for (const [folder, own] of byFolder(shards)) {
    const entries = own.map(({ name, samples, bytes, md5 }) => ({ path: name, samples, fileBytes: bytes, md5: md5! }));
    await writeSidecars(folder, entries, claimant);
  }
  await writeCards(shards, control, claimant);
}
