import { existsSync } from 'node:fs';
import { basename, dirname, join, resolve } from 'node:path';
import { RefusedError } from '../io/errors.js';
import { canWrite } from '../io/files.js';
import { isUrl } from '../io/http.js';
import { commonFolder } from '../io/names.js';
import { isFileName } from '../io/source.js';
import type { JobReport } from '../job/types.js';
import { measureShard } from '../tar/inspect.js';
import type { Shard } from '../tar/reader.js';
import { SIDECARS, writeSidecars } from '../tar/sidecars.js';
import { type EachShardOptions, type Inspection, inspectionKind, inspectShards } from './shards/each.js';
import { findShards } from './shards/inputs.js';

export interface IndexOptions extends EachShardOptions {
  /** The folder for the index files. Default: the one that holds the shards. */
  output?: string;
}

/** The output is the wids index. open_clip's `sizes.json` is beside it. */
export interface IndexReport extends JobReport {
  samples: number;
}

const indexing: Inspection<Awaited<ReturnType<typeof measureShard>> & { path: string }> = {
  kind: 'index',
  look: async (shard, settings) => ({
    path: isUrl(shard.name) ? shard.label : shard.name,
    ...(await measureShard(shard, settings)),
  }),
  conclude(entries, output, control) {
    const odd = entries.find(({ caveat }) => caveat !== undefined);
    if (odd)
      control.onNotice?.(
        `warning: ${odd.path} ${odd.caveat}, which wids does not expect; "shardmill cat --rekey" writes plain shards`,
      );
    writeSidecars(dirname(output), entries);
    return [];
  },
  isConcluded: (output) => Object.values(SIDECARS).every((name) => existsSync(join(dirname(output), name))),
};

export const indexKind = inspectionKind(indexing);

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
  const output = join(chooseFolder(shards, options.output), SIDECARS.wids);
  const { report, findings } = await inspectShards(indexing, shards, output, options);
  return { ...report, samples: findings.reduce((sum, { samples }) => sum + samples, 0) };
}
