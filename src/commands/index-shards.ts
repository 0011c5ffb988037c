import { isAbsolute, resolve } from 'node:path';
import { RefusedError } from '../io/errors.js';
import { canWrite } from '../io/fs/files.js';
import { requestOf } from '../io/inputs.js';
import { below, locate } from '../io/locations/index.js';
import { withStreams } from '../io/locations/stream.js';
import { commonFolder } from '../io/names.js';
import { looksLikeUrl, shownName } from '../io/redact.js';
import type { JobReport } from '../job/types.js';
import { refuseValue } from '../options/checks.js';
import { INDEX } from '../options/commands/inspect.js';
import { checkOptions, type OptionsOf, settingsOf } from '../options/table.js';
import type { Shard } from '../tar/batch/reader.js';
import { findShards } from '../tar/inputs.js';
import { SIDECARS } from '../tar/inspect/index-files.js';
import { inspectShards } from '../tar/inspect/inspection.js';
import { indexKind, refuseUnnamed } from '../tar/inspect/kinds.js';
import { checkBucketOutput } from '../tar/output/names.js';

export type IndexOptions = OptionsOf<typeof INDEX>;

/** The output is the wids index. open_clip's `sizes.json` is beside it. For DALI it is the pattern `*.idx`. */
export interface IndexReport extends JobReport {
  samples: number;
}

function chooseFolder(shards: readonly Shard[], output: string | undefined): string {
  refuseUnnamed(shards);
  const folder = output ?? commonFolder(shards.map(({ name }) => name));
  const { isBucket, path } = locate(folder);
  if (isBucket) return checkBucketOutput(folder);
  if (output === undefined && !isAbsolute(folder)) throw new RefusedError('name a folder for the index with -o');
  if (path === undefined || looksLikeUrl(folder))
    refuseValue('--output', 'a folder, or s3://BUCKET/FOLDER', shownName(folder));
  if (!canWrite(resolve(folder))) throw new RefusedError(`cannot write to ${folder}; name another folder with -o`);
  return resolve(folder);
}

/** Writes the index files of wids and open_clip, or of DALI, for shards. */
export function index(options: IndexOptions): Promise<IndexReport> {
  return withStreams(options, indexShards);
}

async function indexShards(given: IndexOptions): Promise<IndexReport> {
  const options = checkOptions(INDEX, given);
  const settings = settingsOf(INDEX.options, options);
  const shards = (await findShards(requestOf(options))).flat();
  const output = below(chooseFolder(shards, options.output), settings.for ? '*.idx' : SIDECARS.wids);
  const { report, findings } = await inspectShards(indexKind, shards, { output, settings }, options);
  return { ...report, samples: findings.reduce((sum, { samples }) => sum + samples, 0) };
}
