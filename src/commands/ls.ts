import { createHash } from 'node:crypto';
import { tmpdir } from 'node:os';
import { mapLimited } from '../io/concurrency.js';
import { RefusedError } from '../io/errors.js';
import { compareText } from '../io/fs/folders.js';
import { TempFolder } from '../io/fs/temp-folder.js';
import { requestOf } from '../io/inputs.js';
import { sumOf } from '../io/lists.js';
import { placeAt } from '../io/locations/index.js';
import { type WithInputStreams, withStreams } from '../io/locations/stream.js';
import { type ListedSample, LS } from '../options/commands/inspect.js';
import { type CheckedOf, checkOptions, type OptionsOf } from '../options/table.js';
import {
  type Batch,
  dataOf,
  fieldOf,
  keyOf,
  lowerField,
  type Member,
  membersIn,
  release,
  spoolInto,
} from '../tar/batch/batch.js';
import type { Shard } from '../tar/batch/reader.js';
import { fromBytesText } from '../tar/format/header.js';
import { SOURCE_FIELD } from '../tar/format/names.js';
import { jsonLine } from '../tar/inspect/json-line.js';
import { Readers } from '../tar/inspect/readers.js';
import { type ShardSummary, summarize } from '../tar/inspect/shard.js';
import { findShardsToInspect } from './shards-to-inspect.js';

export { jsonLine };

export type LsOptions = OptionsOf<typeof LS>;

export interface LsReport {
  /** Whether every shard was read to its end. */
  ok: boolean;
  samples: number;
  shards: ShardSummary[];
}

/** It leaves out where the sample came from, and the order and headers of its members. SHA-1 is there for its speed. */
function hashSample(bytes: Buffer, members: readonly Member[]): string {
  const hash = createHash('sha1');
  const fields = members.map((member) => ({ member, field: lowerField(member) }));
  for (const { member, field } of fields.sort((a, b) => compareText(a.field, b.field))) {
    if (field === SOURCE_FIELD) continue;
    hash.update(`${field}\0${member.size}\0`, 'latin1');
    for (const piece of dataOf(bytes, member)) hash.update(piece);
  }
  return hash.digest('hex').slice(0, 16);
}

function listBatch(batch: Batch, source: string, wanted: ReadonlySet<string>, hashes: boolean): ListedSample[] {
  const { bytes, ends } = batch;
  const samples = ends.map((_, i): ListedSample => {
    const fields: ListedSample['fields'] = new Map();
    const members = membersIn(batch, i);
    for (const member of members) {
      const field = fromBytesText(fieldOf(member)).toLowerCase();
      const data = wanted.has(field) ? Buffer.concat([...dataOf(bytes, member)]) : undefined;
      fields.set(field, { bytes: member.size, data });
    }
    return { key: fromBytesText(keyOf(batch, i)), source, fields, ...(hashes && { hash: hashSample(bytes, members) }) };
  });
  release(bytes, 0, ends.at(-1)!);
  return samples;
}

/** Lists the samples of shards, and sums them up. */
export function ls(options: WithInputStreams<LsOptions>): Promise<LsReport> {
  return withStreams(options, async (given: LsOptions) => {
    const checked = checkOptions(LS, given);
    const { output } = checked;
    // So no slip of the hand replaces a shard.
    if (output !== undefined && !/\.jsonl$/i.test(output))
      throw new RefusedError('the name that ls gets as --output must end in .jsonl');
    const found = await findShardsToInspect(requestOf(checked));
    return output === undefined ? listShards(found, checked) : listInto(output, found, checked);
  });
}

/** The file is replaced only if every shard is whole, since a part of the list would pass for all of it. */
async function listInto(output: string, found: Shard[], options: CheckedOf<typeof LS>): Promise<LsReport> {
  const sink = await placeAt(output).create(true);
  const onSamples = async (samples: ListedSample[]): Promise<void> => {
    await sink.write(Buffer.from(samples.map((sample) => `${jsonLine(sample, options.fields)}\n`).join('')));
    await options.onSamples?.(samples);
  };
  try {
    const report = await listShards(found, { ...options, hash: true, onSamples });
    await (report.ok ? sink.commit() : sink.abort());
    return report;
  } catch (error) {
    await sink.abort();
    throw error;
  }
}

async function listShards(found: Shard[], options: CheckedOf<typeof LS>): Promise<LsReport> {
  const { onSamples, signal, allowUnterminated, hash = false } = options;
  const wanted = new Set(options.fields?.map((field) => field.toLowerCase()));
  const temp = new TempFolder(tmpdir());
  const spool = wanted.size > 0 || hash ? spoolInto(temp) : undefined;
  const readers = await Readers.for(onSamples ? [] : found, options);
  const read = async (shard: Shard): Promise<ShardSummary> => {
    if (!onSamples) return readers.read('summarize', { shard, allowUnterminated });
    const onBatch = (batch: Batch): Promise<void> | void => onSamples(listBatch(batch, shard.label, wanted, hash));
    return (await summarize(shard, { allowUnterminated, signal, spool, onBatch }))[0];
  };
  let done = 0;
  const shards = await mapLimited(found, onSamples ? 1 : readers.atOnce, async (shard) => {
    const summary = await read(shard);
    options.onProgress?.({ unit: 'shards', done: ++done, failed: 0, total: found.length });
    return summary;
  }).finally(() => Promise.all([readers.close(), temp.remove()]));
  return {
    ok: shards.every(({ damage }) => damage === null),
    samples: sumOf(shards, ({ samples }) => samples),
    shards,
  };
}
