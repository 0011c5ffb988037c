import { shortHash } from '../job/folder.js';
import type { JobReport } from '../job/types.js';
import type { Ignored } from '../tar/grouper.js';
import { checkShard, findMissingFields, type ShardCheck } from '../tar/inspect.js';
import { type EachShardOptions, type Inspection, inspectionKind, inspectShards } from './shards/each.js';
import { findShards } from './shards/inputs.js';

const verification: Inspection<ShardCheck> = {
  kind: 'verify',
  look: checkShard,
  problemsOf: ({ problems }) => problems,
  conclude: findMissingFields,
};

export const verifyKind = inspectionKind(verification);

/** Checks shards for cuts, damage, returning keys, doubled extensions and missing fields. */
export async function verifyShards(
  options: EachShardOptions,
): Promise<JobReport & { samples: number; ignored: Ignored }> {
  const shards = (await findShards(options)).flat();
  // There is no output, so the job goes by what it was asked to check.
  const subject = `check of ${shards[0].label} (${shortHash(JSON.stringify([process.cwd(), options.inputs, options.filelist]))})`;
  const { report, findings } = await inspectShards(verification, shards, subject, options);
  const sum = (count: (check: ShardCheck) => number): number =>
    findings.reduce((total, check) => total + count(check), 0);
  const ignored = { dotFiles: sum((check) => check.ignored.dotFiles), other: sum((check) => check.ignored.other) };
  return { ...report, samples: sum((check) => check.samples), ignored };
}
