import { basename, resolve } from 'node:path';
import type { Control } from '../io/control.js';
import { RefusedError } from '../io/errors.js';
import { canWrite } from '../io/files.js';
import { isUrl } from '../io/http.js';
import { commonFolder } from '../io/names.js';
import { isFileName } from '../io/source.js';
import type { Failure } from '../job/types.js';
import { measureShard } from '../tar/inspect.js';
import type { Shard } from '../tar/reader.js';
import { writeSidecars } from '../tar/sidecars.js';
import { lookAtEach } from './shards/each.js';
import { findShards, type ShardInputOptions } from './shards/inputs.js';

export interface IndexOptions extends ShardInputOptions, Control {
  /** The folder for the index files. Default: the one that holds the shards. */
  output?: string;
  /** Shards at a time. Default: twice the usable cores. */
  workers?: number;
}

export interface IndexReport {
  ok: boolean;
  shards: number;
  samples: number;
  /** None if any shard failed. */
  files: string[];
  failures: Failure[];
}

function chooseFolder(shards: readonly Shard[], output: string | undefined): string {
  const unnamed = shards.find(({ name }) => !isFileName(name) && !isUrl(name));
  if (unnamed) throw new RefusedError(`an index lists files or URLs, and ${unnamed.label} is neither`);
  if (output === undefined && shards.some(({ name }) => isUrl(name)))
    throw new RefusedError('name a folder for the index with -o');
  const seen = new Set<string>();
  const twice = shards.find(({ label }) => seen.size === seen.add(basename(label)).size);
  if (twice)
    throw new RefusedError(
      `open_clip tells shards by file name alone, and ${basename(twice.label)} comes twice; index each folder apart`,
    );
  const folder = output === undefined ? commonFolder(shards.map(({ name }) => name)) : resolve(output);
  if (!canWrite(folder)) throw new RefusedError(`cannot write to ${folder}; name another folder with -o`);
  return folder;
}

/** Writes the wids and open_clip index files for shards. */
export async function index(options: IndexOptions): Promise<IndexReport> {
  const shards = (await findShards(options)).flat();
  const folder = chooseFolder(shards, options.output);
  const settings = { allowUnterminated: options.allowUnterminated ?? false, signal: options.signal };
  const { results, failures } = await lookAtEach(shards, options, async (shard) => ({
    path: isUrl(shard.name) ? shard.label : shard.name,
    ...(await measureShard(shard, settings)),
  }));
  const odd = results.find(({ caveat }) => caveat !== undefined);
  if (odd)
    options.onNotice?.(
      `warning: ${odd.path} ${odd.caveat}, which wids does not expect; "shardmill cat --rekey" writes plain shards`,
    );
  const files = failures.length === 0 ? writeSidecars(folder, results) : [];
  return {
    ok: failures.length === 0,
    shards: shards.length,
    samples: results.reduce((sum, { samples }) => sum + samples, 0),
    files,
    failures,
  };
}
