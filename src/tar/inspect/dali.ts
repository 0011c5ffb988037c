// DALI's index files, which say where each member's data lies in a shard.
import { basename } from 'node:path';
import { RefusedError } from '../../io/errors.js';
import { badInput } from '../../io/faults.js';
import { findRepeat } from '../../io/lists.js';
import { below } from '../../io/locations/index.js';
import { isInside } from '../../io/names.js';
import { fromBytesText, Type } from '../format/header.js';
import { belongsToSample, keyLength } from '../format/names.js';
import type { Entry } from '../format/scanner.js';
import type { Line } from '../threads/errands.js';
import { refuseCompressed, scanPlain } from './plain-scan.js';
import type { Reading } from './shard.js';

/** The path of a shard's index: beside the shard if that lies below `folder`, and otherwise in `folder`. */
export const idxPath = (shard: string, folder: string): string =>
  `${(isInside(shard, folder) ? shard : below(folder, basename(shard))).replace(/\.tar$/i, '')}.idx`;

export function refuseUnfitForDali(names: readonly string[], folder: string): void {
  refuseCompressed(names, 'DALI');
  const twice = findRepeat(names, (name) => idxPath(name, folder));
  if (twice) throw new RefusedError(`two shards would share ${idxPath(twice, folder)}; index each folder apart`);
}

/** A line for each sample, as bytes in a string. */
async function listSamples(given: Reading, signal: AbortSignal | undefined): Promise<string[]> {
  const lines: string[] = [];
  const spans = new Map<string, string>();
  let lastKey: string | undefined;
  const onEntry = ({ type, name, link, size, dataOffset }: Entry): void => {
    if (type !== Type.File && type !== Type.HardLink) return;
    const span = type === Type.File ? `${dataOffset} ${size}` : spans.get(link);
    if (span !== undefined) spans.set(name, span);
    if (!belongsToSample(name)) return;
    if (span === undefined) throw badInput(`${fromBytesText(name)} is a hard link to no earlier file`);
    if (/[ \t-\r]/.test(name))
      throw badInput(
        `DALI's index cannot hold the whitespace in ${JSON.stringify(fromBytesText(name))}; "shardmill cat --rekey" gives plain keys`,
      );
    const key = name.slice(0, keyLength(name));
    const words = `${name.slice(key.length + 1)} ${span} ${name}`;
    lines.push(key === lastKey ? `${lines.pop()} ${words}` : words);
    lastKey = key;
  };
  await scanPlain(given, 'DALI', { onEntry }, signal);
  return lines;
}

/** The index is bytes in a string. */
export async function listForDali(given: Reading, { signal }: Line): Promise<{ samples: number; text: string }> {
  const lines = await listSamples(given, signal);
  if (lines.length === 0) throw badInput('it has no samples, which DALI refuses');
  return { samples: lines.length, text: `v1.2 ${lines.length}\n${lines.join('\n')}\n` };
}
