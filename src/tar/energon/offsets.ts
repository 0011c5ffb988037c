// Where each sample of a shard starts, as Megatron-Energon's `.tar.idx` has it.
import { badInput } from '../../io/faults.js';
import { fromBytesText, padded, Type } from '../format/header.js';
import { belongsToSample, keyLength } from '../format/names.js';
import { type Entry, hasNoData } from '../format/scanner.js';
import { scanPlain } from '../inspect/plain-scan.js';
import type { Reading } from '../inspect/shard.js';
import type { Line } from '../threads/errands.js';

/** Energon takes `a/.b` for a field of the sample `a/`, and passes over hard links. */
const energonKeyOf = ({ type, name }: Entry): string | undefined =>
  type === Type.File && !/^__[^/]*__($|\/)/.test(name) ? /^((?:[^\n]*\/)?[^.]+)\.[^/]*$/.exec(name)?.[1] : undefined;

const keyOf = ({ type, name }: Entry): string | undefined =>
  (type === Type.File || type === Type.HardLink) && belongsToSample(name) ? name.slice(0, keyLength(name)) : undefined;

const misread = (name: string, why: string): Error =>
  badInput(`Energon would misread ${fromBytesText(name)}, ${why}; "shardmill cat --rekey" writes shards that it reads`);

/** The offset of each sample's first header, and then the end of the last member. */
export async function listForEnergon(given: Reading, { signal }: Line): Promise<number[]> {
  const offsets: number[] = [];
  let end = 0;
  let lastKey: string | undefined;
  let hasEnded = false;
  const onEntry = (entry: Entry): void => {
    const { type, name, dataOffset, size } = entry;
    const key = keyOf(entry);
    if (hasEnded) throw misread(name, 'which follows an end marker');
    if (key !== energonKeyOf(entry))
      throw misread(name, key ? 'a field that it skips' : 'which is in no sample, as a field');
    if (key !== undefined && key !== lastKey) offsets.push(end);
    lastKey = key ?? lastKey;
    end = dataOffset + (hasNoData(type) ? 0 : padded(size));
  };
  await scanPlain(given, 'Energon', { onEntry, endArchive: () => void (hasEnded = true) }, signal);
  offsets.push(end);
  return offsets;
}
