import { tmpdir } from 'node:os';
import { mapLimited, usableCores } from '../io/concurrency.js';
import type { Control } from '../io/control.js';
import { requestOf } from '../io/inputs.js';
import { TempFolder } from '../io/fs/temp-folder.js';
import { type WithInputStreams, withStreams } from '../io/locations/stream.js';
import { type Batch, dataOf, fieldOf, keyAt, membersOf, release, spoolInto, startOf } from '../tar/batch/batch.js';
import { fromBytesText } from '../tar/format/header.js';
import { findShards, type ShardInputOptions } from '../tar/inputs.js';
import { type ShardSummary, summarize } from '../tar/inspect/shard.js';

export interface ListedSample {
  key: string;
  /** The shard. */
  source: string;
  /** By field, in lower case: its size, and its bytes if they were asked for. */
  fields: Map<string, { bytes: number; data?: Buffer }>;
}

export interface LsOptions extends ShardInputOptions, Control {
  /** Receives the samples in order, many at a time. Reading waits for it. Without it, shards are read in parallel. */
  onSamples?: (samples: ListedSample[]) => Promise<void> | void;
  /** The fields whose bytes `onSamples` gets. */
  fields?: readonly string[];
}

export interface LsReport {
  /** Whether every shard was read to its end. */
  ok: boolean;
  samples: number;
  shards: ShardSummary[];
}

function listBatch(batch: Batch, source: string, wanted: ReadonlySet<string>): ListedSample[] {
  const { bytes, ends } = batch;
  const samples = ends.map((end, i): ListedSample => {
    const fields: ListedSample['fields'] = new Map();
    for (const member of membersOf(bytes, startOf(batch, i), end)) {
      const field = fromBytesText(fieldOf(member)).toLowerCase();
      fields.set(field, {
        bytes: member.size,
        data: wanted.has(field) ? Buffer.concat([...dataOf(bytes, member)]) : undefined,
      });
    }
    return { key: fromBytesText(keyAt(bytes, startOf(batch, i))), source, fields };
  });
  release(bytes, 0, ends.at(-1)!);
  return samples;
}

/** Lists the samples of shards, and sums them up. */
export function ls(options: WithInputStreams<LsOptions>): Promise<LsReport> {
  return withStreams(options, listShards);
}

async function listShards(options: LsOptions): Promise<LsReport> {
  const { onSamples, signal, allowUnterminated = false } = options;
  const found = (await findShards(requestOf(options))).flat();
  const wanted = new Set(options.fields?.map((field) => field.toLowerCase()));
  const temp = new TempFolder(tmpdir());
  const spool = wanted.size > 0 ? spoolInto(temp) : undefined;
  let done = 0;
  const shards = await mapLimited(found, onSamples ? 1 : 2 * usableCores(), async (shard) => {
    const onBatch =
      onSamples && ((batch: Batch): Promise<void> | void => onSamples(listBatch(batch, shard.label, wanted)));
    const summary = await summarize(shard, { allowUnterminated, signal, spool, onBatch });
    options.onProgress?.({ unit: 'shards', done: ++done, failed: 0, total: found.length });
    return summary;
  }).finally(() => temp.remove());
  return {
    ok: shards.every(({ damage }) => damage === null),
    samples: shards.reduce((sum, { samples }) => sum + samples, 0),
    shards,
  };
}
