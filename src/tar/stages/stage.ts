// What a stage is: a function from one sample to any number of them. It may run on any thread.
import type { Span } from '../../io/bytes/ranges.js';
import { type Fault, faultOf } from '../../io/faults.js';
import {
  type Batch,
  dataOf,
  fieldOf,
  type Member,
  membersIn,
  readSpan,
  type Reference,
  release,
} from '../batch/batch.js';
import type { BatchBuilder } from '../batch/builder.js';
import { fromBytesText } from '../format/header.js';
import { keyLength } from '../format/names.js';
import { type CatTotals, newTotals } from '../totals.js';

/** A field's name is bytes, as in a header. Its content is in the batch, in a file, or new. */
export interface Field {
  name: string;
  content: { member: Member; bytes: Buffer } | { span: Span } | { data: Buffer };
}

/** A sample between stages. A stage never changes the one it takes, and gives a new one. */
export interface OpenSample {
  key: string;
  fields: readonly Field[];
  /** The files that --attach has for it: for each folder, their paths below that. */
  attachments?: string[][];
  /** Its video, noted for --split before other stages change its fields. */
  video?: string;
  split?: number;
}

export type Stage = (sample: OpenSample, tally: CatTotals) => OpenSample[] | Promise<OpenSample[]>;

export const findField = ({ fields }: OpenSample, name: string): Field | undefined =>
  fields.find((field) => field.name.toLowerCase() === name);

/** The name that users' code sees. */
export const nameOf = ({ name }: Field): string => fromBytesText(name).toLowerCase();

export const sizeOf = ({ content }: Field): number =>
  'data' in content ? content.data.length : 'span' in content ? content.span.size : content.member.size;

/** A field's content. It may share memory with the batch. */
export function readField({ content }: Field): Buffer {
  if ('data' in content) return content.data;
  const pieces = [...('span' in content ? readSpan(content.span) : dataOf(content.bytes, content.member))];
  return pieces.length === 1 ? pieces[0] : Buffer.concat(pieces);
}

export interface StageTask {
  batch: Batch;
  /** The files that --attach has for each sample. */
  attachments?: string[][][];
}

export interface StageResult {
  batch: Batch;
  /** The split of each sample, under --split. */
  splits: number[];
  tally: CatTotals;
  /** What stopped the stages. The batch has the samples before the one that failed, and `origin` is that one's. */
  failure?: { fault: Fault; origin: number };
}

function writeSample(builder: BatchBuilder, { key, fields }: OpenSample, spool: () => Reference): void {
  for (const { name: field, content } of fields) {
    const name = `${key}.${field}`;
    if ('data' in content) builder.addAnyMember(name, content.data, spool);
    else if ('member' in content)
      builder.copyMember(content.bytes, content.member, name === content.member.name ? undefined : name);
    else {
      builder.addHeader(name, content.span.size);
      builder.addSpan(content.span);
    }
  }
}

export async function runStages(
  stages: readonly Stage[],
  { batch, attachments }: StageTask,
  builder: BatchBuilder,
  spool: () => Reference,
): Promise<StageResult> {
  const { bytes, ends, origins } = batch;
  const tally = newTotals();
  const splits: number[] = [];
  for (const [index, origin] of origins.entries()) {
    const members = membersIn(batch, index);
    const key = members[0].name.slice(0, keyLength(members[0].name));
    const fields = members.map((member) => ({ name: fieldOf(member), content: { member, bytes } }));
    let samples: OpenSample[] = [{ key, fields, attachments: attachments?.[index] }];
    try {
      for (const stage of stages) {
        const next: OpenSample[] = [];
        for (const sample of samples) {
          const made = stage(sample, tally);
          for (const one of Array.isArray(made) ? made : await made) next.push(one);
        }
        samples = next;
      }
    } catch (error) {
      const fault = faultOf(error);
      const message = `sample ${fromBytesText(key)}: ${fault.message}`;
      return { batch: builder.take(), splits, tally, failure: { fault: { ...fault, message }, origin } };
    }
    for (const sample of samples) {
      if (sample.fields === fields) builder.append(bytes, members[0].start, ends[index]);
      else writeSample(builder, sample, spool);
      builder.endSample(origin);
      if (sample.split !== undefined) splits.push(sample.split);
    }
    for (const { content } of samples[0]?.fields === fields ? [] : fields)
      if (!samples.some((sample) => sample.fields.some((field) => field.content === content)))
        release(bytes, content.member.start, content.member.end);
  }
  return { batch: builder.take(), splits, tally };
}
