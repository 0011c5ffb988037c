// What is known of an archive once it is written.
import { createHash } from 'node:crypto';
import { dirname } from 'node:path';
import { crc32 } from 'node:zlib';
import { compressFor } from '../../io/bytes/compress.js';
import type { ByteSink } from '../../io/bytes/sink.js';
import type { Control } from '../../io/control.js';
import { groupBy, sumOf } from '../../io/lists.js';
import type { Location } from '../../io/locations/location.js';
import type { Claimant } from '../../job/run/results.js';
import type { JobReport } from '../../job/types.js';
import { CAVEATS, describeCaveat, writeSidecars } from '../inspect/index-files.js';
import type { Target } from './writer.js';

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

/** Compresses as the location's name asks, and measures the bytes that reach `sink`. */
export function meteredTarget(
  location: Location,
  sink: ByteSink,
  wants: { md5?: boolean; crc?: boolean },
  onDone: (shard: Omit<WrittenShard, 'name'>, crc: number, next: number | undefined) => Promise<void> | void,
): Target {
  const hash = wants.md5 ? createHash('md5') : undefined;
  let bytes = 0;
  let crc = 0;
  const write = (chunk: Buffer): Promise<void> => {
    const written = sink.write(chunk);
    bytes += chunk.length;
    hash?.update(chunk);
    if (wants.crc) crc = crc32(chunk, crc);
    return written;
  };
  const done: Target['done'] = (samples, next, hasLongNames) =>
    onDone({ samples, bytes, md5: hash?.digest('hex'), ...(hasLongNames && { hasLongNames }) }, crc, next);
  return { sink: compressFor(location, { ...sink, write }), done };
}

export interface WriteReport extends JobReport {
  samples: number;
  bytes: number;
  shards: WrittenShard[];
}

export function sumShards(shards: WrittenShard[] = []): Pick<WriteReport, 'samples' | 'bytes' | 'shards'> {
  return { samples: sumOf(shards, ({ samples }) => samples), bytes: sumOf(shards, ({ bytes }) => bytes), shards };
}

export const byFolder = (shards: readonly WrittenShard[]): Map<string, WrittenShard[]> =>
  groupBy(shards, ({ name }) => dirname(name));

/** Writes the index files beside the shards, which have their MD5 sums. */
export async function writeIndex(
  shards: readonly WrittenShard[],
  control: Control,
  claimant?: Claimant,
): Promise<void> {
  const odd = shards.find(({ name, hasLongNames }) => hasLongNames || /\.t?(gz|zstd?|xz|bz2)$/i.test(name));
  if (odd) control.onNotice?.(describeCaveat(odd.name, odd.hasLongNames ? CAVEATS.longNames : CAVEATS.compressed));
  for (const [folder, own] of byFolder(shards)) {
    const entries = own.map(({ name, samples, bytes, md5 }) => ({ path: name, samples, fileBytes: bytes, md5: md5! }));
    await writeSidecars(folder, entries, claimant);
  }
}
