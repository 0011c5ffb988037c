import { isAbsolute, resolve } from 'node:path';
import { RefusedError } from '../io/errors.js';
import { canWrite } from '../io/fs/files.js';
import { requestOf } from '../io/inputs.js';
import { below, locate } from '../io/locations/index.js';
import { withStreams } from '../io/locations/stream.js';
import { commonFolder, isInside } from '../io/names.js';
import { looksLikeUrl, shownName } from '../io/redact.js';
import type { JobReport } from '../job/types.js';
import { refuseValue } from '../options/checks.js';
import { INDEX } from '../options/commands/inspect.js';
import { checkOptions, type OptionsOf, settingsOf } from '../options/table.js';
import type { Shard } from '../tar/batch/reader.js';
import { namesFrom, refuseUnfitForEnergon } from '../tar/energon/dataset.js';
import { INFO } from '../tar/energon/files.js';
import { planSplits } from '../tar/energon/splits.js';
import { findShards } from '../tar/inputs.js';
import { SIDECARS } from '../tar/inspect/index-files.js';
import { inspectShards } from '../tar/inspect/inspection.js';
import { indexKind, refuseUnnamed } from '../tar/inspect/kinds.js';
import { checkBucketOutput } from '../tar/output/names.js';

export type IndexOptions = OptionsOf<typeof INDEX>;

/** The output is the wids index. open_clip's `sizes.json` is beside it. For DALI it is the pattern `*.idx`, and for Energon its `.info.json`. */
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

/** A folder that was named is the dataset, even while only one of its splits has shards. */
function namedFolder(inputs: IndexOptions['inputs'], shards: readonly Shard[]): string | undefined {
  const [input, second] = inputs ?? [];
  if (typeof input !== 'string' || second !== undefined) return undefined;
  const folder = locate(input);
  return folder.isPlace() && shards.every(({ name }) => isInside(name, folder.name)) ? folder.name : undefined;
}

/** Writes the index files of wids and open_clip, of DALI or of Megatron-Energon, for shards. */
export function index(options: IndexOptions): Promise<IndexReport> {
  return withStreams(options, indexShards);
}

async function indexShards(given: IndexOptions): Promise<IndexReport> {
  const options = checkOptions(INDEX, given);
  const settings = settingsOf(INDEX.options, options);
  const isForEnergon = settings.for === 'energon';
  if (settings.splits && !isForEnergon) throw new RefusedError('--splits needs --for energon');
  const shards = (await findShards(requestOf(options))).flat();
  const folder = chooseFolder(
    shards,
    options.output ?? (isForEnergon ? namedFolder(options.inputs, shards) : undefined),
  );
  if (isForEnergon) {
    refuseUnfitForEnergon(shards, folder);
    await planSplits(folder, namesFrom(folder, shards), settings.splits);
  }
  const output = below(folder, isForEnergon ? INFO : settings.for ? '*.idx' : SIDECARS.wids);
  const { report, findings } = await inspectShards(indexKind, shards, { output, settings }, options);
  return { ...report, samples: findings.reduce((sum, { samples }) => sum + samples, 0) };
}
