// What a job's finished shards hold, for telling whether a rerun would destroy the only copy of something.
import { listSome, RefusedError } from '../../io/errors.js';
import { locate } from '../../io/locations/index.js';
import { openJob } from '../../job/store/open.js';
import { readPhase } from '../../job/store/plan.js';
import { recordsOf } from '../../job/store/folder.js';
import { ResultRecords } from '../../job/store/result-records.js';
import type { Job } from '../../job/types.js';
import type { Control } from '../../io/control.js';
import { type Member, membersOf } from '../batch/batch.js';
import { ShardReader } from '../batch/reader.js';
import { type Output, shardPlace } from './names.js';
import { ShardStore } from './store.js';

export interface EarlierShards {
  job: Job;
  /** The data of the job's first item. */
  data: { output: Output; source?: unknown };
  /** False if they went to a command. */
  canRead: boolean;
  /** Each member of the shards that are still in place, with the buffer that it lies in. */
  members(): AsyncGenerator<[Member, Buffer]>;
}

/** Undefined unless a job of this command has finished some shard. */
export function findEarlierShards(folder: string, command: string, { signal }: Control): EarlierShards | undefined {
  const job = openJob(folder);
  if (job?.plan.command !== command) return undefined;
  const records = new ResultRecords<object>(recordsOf(job));
  const numbers = records.ids().sort((a, b) => a - b);
  if (!numbers.some((shard) => records.find(shard))) return undefined;
  const [{ data }] = readPhase<EarlierShards['data']>(job, job.plan.phases.length - 1);
  const store = new ShardStore({ job, tuning: {}, cache: {} }, data.output);
  async function* members(): AsyncGenerator<[Member, Buffer]> {
    for (const shard of numbers) {
      if (!(await store.find(shard))) continue;
      const { name, label } = shardPlace(store.output, shard);
      for await (const { bytes, ends } of new ShardReader({ name, label, index: 0 }, { signal }))
        for (const member of membersOf(bytes, 0, ends.at(-1)!)) yield [member, bytes];
    }
  }
  return { job, data, canRead: locate(store.output.name).isPlace(), members };
}

/** How many files are looked for, to name them in a refusal. */
export const MAX_NAMED = 3;

export function refuseOnlyCopies(gone: readonly string[]): void {
  if (gone.length > 0)
    throw new RefusedError(
      `the shards may hold the only copy of files that are gone, such as:${listSome(gone.slice(0, MAX_NAMED))}\n` +
        'Choose another output, or use --overwrite to write the shards without them.',
    );
}
