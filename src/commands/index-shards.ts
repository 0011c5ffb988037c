import { join, resolve } from 'node:path';
import { RefusedError } from '../io/errors.js';
import { canWrite } from '../io/files.js';
import { requestOf } from '../io/inputs.js';
import { locate } from '../io/locations/index.js';
import { commonFolder } from '../io/names.js';
import type { JobReport } from '../job/types.js';
import { findShards } from '../tar/inputs.js';
import { indexKind } from '../tar/inspection-kinds.js';
import { type EachShardOptions, inspectShards } from '../tar/inspection.js';
import type { Shard } from '../tar/reader.js';
import { SIDECARS } from '../tar/sidecars.js';

export interface IndexOptions extends EachShardOptions {
  /** The folder for the index files. Default: the one that holds the shards. */
  output?: string;
}

/** The output is the wids index. open_clip's `sizes.json` is beside it. */
export interface IndexReport extends JobReport {
  samples: number;
}

function chooseFolder(shards: readonly Shard[], output: string | undefined): string {
  indexKind.inspection.checkShards?.(shards);
  if (output === undefined && shards.some(({ name }) => locate(name).path === undefined))
    throw new RefusedError('name a folder for the index with -o');
  const folder = output === undefined ? commonFolder(shards.map(({ name }) => name)) : resolve(output);
  if (!canWrite(folder)) throw new RefusedError(`cannot write to ${folder}; name another folder with -o`);
  return folder;
}

/** Writes the wids and open_clip index files for shards. */
export async function index(options: IndexOptions): Promise<IndexReport> {
  const shards = (await findShards(requestOf(options))).flat();
  const output = join(chooseFolder(shards, options.output), SIDECARS.wids);
  const { report, findings } = await inspectShards(indexKind, shards, output, options);
  return { ...report, samples: findings.reduce((sum, { samples }) => sum + samples, 0) };
}
