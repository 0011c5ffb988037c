// Finds shards that match an output with {split} in it, and are of none of its splits.
import { dirname } from 'node:path';
import { realpathSync } from 'node:fs';
import { FILE_CONCURRENCY, mapLimited } from '../../io/concurrency.js';
import { errorCode, ifExists, listSome, RefusedError } from '../../io/errors.js';
import { locate, placeAt } from '../../io/locations/index.js';
import { existingShards, type Output, shardPlace } from './names.js';

const literal = (text: string): string => text.replace(/[^\w%]/g, '\\$&');

/** The text around each {split}. The output's own name has lost its slashes, so they come from a split's. */
function partsOf({ name, splits }: Output): string[] {
  const [{ name: filled, split }] = splits!;
  let at = 0;
  return name.split('{split}').map(({ length }) => {
    const part = filled.slice(at, at + length);
    at += length + split.length;
    return part;
  });
}

async function namesOfShards(output: Output): Promise<string[]> {
  try {
    return (await existingShards(output)).map((shard) => shardPlace(output, shard).name);
  } catch (error) {
    if (errorCode(error) === 'EACCES') return []; // another user's folder
    throw error;
  }
}

/**
 * An older split holds the same samples under another name. Nothing tells it from unrelated data that happens to match,
 * so not even --overwrite removes it. The run's own inputs are no older split.
 */
export async function refuseOtherSplits(output: Output, inputs: readonly string[]): Promise<void> {
  if (!output.splits || !locate(output.name).isPlace()) return;
  const parts = partsOf(output);
  const [first, ...later] = parts
    .join('\0')
    .slice(parts[0].lastIndexOf('/') + 1)
    .split('/')[0]
    .split('\0')
    .map(literal);
  const shape = `^${first}(\\w[\\w-]*?)${later.join('(?:\\1)')}$`;
  const pattern = new RegExp(shape.replace(/%%|%\d*d/g, (found) => (found === '%%' ? '%%?' : '\\d+')));
  const children = await placeAt(dirname(`${parts[0]}x`)).children();
  const names = new Set(children.flatMap((child) => pattern.exec(child)?.[1] ?? []));
  for (const { split } of output.splits) names.delete(split);
  const [one] = output.splits;
  const found = await mapLimited([...names], FILE_CONCURRENCY, (split) =>
    namesOfShards({ ...one, name: parts.join(split) }),
  );
  if (found.flat().length === 0) return;
  const real = (name: string): string => (locate(name).path && ifExists(() => realpathSync(name))) ?? name;
  const known = new Set([...inputs, ...(await namesOfShards(output))].map(real));
  const others = found.flat().filter((name) => !known.has(real(name)));
  if (others.length > 0)
    throw new RefusedError(
      `shards of another split match the output, and may hold the same samples:${listSome(others)}\nRemove them, or choose another output.`,
    );
}
