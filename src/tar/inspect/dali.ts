// DALI's index files, which say where each member's data lies in a shard.
import { basename } from 'node:path';
import { untilAborted } from '../../io/bytes/chunks.js';
import { decompress } from '../../io/bytes/decompress.js';
import { listSome, RefusedError } from '../../io/errors.js';
import { badInput } from '../../io/faults.js';
import { findRepeat } from '../../io/lists.js';
import { below, locate } from '../../io/locations/index.js';
import { isInside } from '../../io/names.js';
import { fromBytesText, Type } from '../format/header.js';
import { belongsToSample, keyLength } from '../format/names.js';
import { type Entry, Scanner } from '../format/scanner.js';
import type { Line } from '../threads/errands.js';
import { isCompressedName } from './readers.js';
import type { Reading } from './shard.js';

const NEEDS_PLAIN = 'DALI reads only plain tars; "shardmill cat" to a .tar writes them';
const nothing = (): void => undefined;

/** The path of a shard's index: beside the shard if that lies below `folder`, and otherwise in `folder`. */
export const idxPath = (shard: string, folder: string): string =>
  `${(isInside(shard, folder) ? shard : below(folder, basename(shard))).replace(/\.tar$/i, '')}.idx`;

export function refuseUnfitForDali(names: readonly string[], folder: string): void {
  const compressed = names.filter(isCompressedName);
  if (compressed.length > 0) throw new RefusedError(`${NEEDS_PLAIN}. These are compressed:${listSome(compressed)}`);
  const twice = findRepeat(names, (name) => idxPath(name, folder));
  if (twice) throw new RefusedError(`two shards would share ${idxPath(twice, folder)}; index each folder apart`);
}

/** A line for each sample, as bytes in a string. */
async function listSamples({ shard, allowUnterminated }: Reading, signal: AbortSignal | undefined): Promise<string[]> {
  const lines: string[] = [];
  const spans = new Map<string, string>();
  let lastKey: string | undefined;
  const begin = ({ type, name, link, size, dataOffset }: Entry): boolean => {
    if (type !== Type.File && type !== Type.HardLink) return false;
    const span = type === Type.File ? `${dataOffset} ${size}` : spans.get(link);
    if (span !== undefined) spans.set(name, span);
    if (!belongsToSample(name)) return false;
    if (span === undefined) throw badInput(`${fromBytesText(name)} is a hard link to no earlier file`);
    if (/[ \t-\r]/.test(name))
      throw badInput(
        `DALI's index cannot hold the whitespace in ${JSON.stringify(fromBytesText(name))}; "shardmill cat --rekey" gives plain keys`,
      );
    const key = name.slice(0, keyLength(name));
    const words = `${name.slice(key.length + 1)} ${span} ${name}`;
    lines.push(key === lastKey ? `${lines.pop()} ${words}` : words);
    lastKey = key;
    return false;
  };
  const scanner = new Scanner({ begin, data: nothing, end: nothing, endArchive: nothing }, allowUnterminated);
  const raw = await locate(shard.name).open(shard.version);
  let source = raw;
  try {
    const opened = await untilAborted(decompress(raw), signal);
    source = opened.source;
    if (opened.compression) throw badInput(`it is compressed, and ${NEEDS_PLAIN}`);
    for (let chunk; (chunk = await untilAborted(source.read(), signal));) scanner.push(chunk);
    scanner.finish();
  } finally {
    await source.close();
  }
  return lines;
}

/** The index is bytes in a string. */
export async function listForDali(given: Reading, { signal }: Line): Promise<{ samples: number; text: string }> {
  const lines = await listSamples(given, signal);
  if (lines.length === 0) throw badInput('it has no samples, which DALI refuses');
  return { samples: lines.length, text: `v1.2 ${lines.length}\n${lines.join('\n')}\n` };
}
