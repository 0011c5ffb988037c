// Choosing samples by key or by place, and numbering them.
import { type Batch, type Batches, fieldOf, membersIn, membersOf, partOf, release, startOf } from '../batch/batch.js';
import { BatchBuilder } from '../batch/builder.js';
import { headerRoom, padded, writeHeader } from '../format/header.js';

export async function* filterSamples(
  samples: Batches,
  keep: (batch: Batch, sample: number) => boolean,
): AsyncGenerator<Batch> {
  const builder = new BatchBuilder();
  for await (const batch of samples) {
    for (let sample = 0; sample < batch.ends.length; sample++) {
      if (keep(batch, sample)) builder.copySample(batch, sample);
      else release(batch.bytes, startOf(batch, sample), batch.ends[sample]);
    }
    if (!builder.isEmpty) yield builder.take();
  }
}

/** Stops reading as soon as it has `count` samples. */
export async function* slice(samples: Batches, skip: number, count: number): AsyncGenerator<Batch> {
  if (count === 0) return;
  let seen = 0;
  for await (const batch of samples) {
    const from = Math.min(batch.ends.length, Math.max(0, skip - seen));
    const to = Math.min(batch.ends.length, skip + count - seen);
    release(batch.bytes, 0, startOf(batch, from));
    if (from < to) yield partOf(batch, from, to);
    if ((seen += batch.ends.length) >= skip + count) return;
  }
}

const numberedKey = (number: number): string => String(number).padStart(9, '0');

export async function* rekey(samples: Batches, firstNumber: number): AsyncGenerator<Batch> {
  const builder = new BatchBuilder();
  let number = firstNumber;
  for await (const batch of samples) {
    for (let sample = 0; sample < batch.ends.length; sample++) {
      const key = numberedKey(number++);
      for (const member of membersIn(batch, sample))
        builder.copyMember(batch.bytes, member, `${key}.${fieldOf(member)}`);
      builder.endSample(batch.origins[sample]);
    }
    if (!builder.isEmpty) yield builder.take();
  }
}

/** What a sample's length in an archive will be once it is rekeyed. */
export function rekeyedTarBytes(bytes: Buffer, start: number, end: number): number {
  return membersOf(bytes, start, end).reduce((sum, member) => {
    const name = `${numberedKey(0)}.${fieldOf(member)}`;
    return sum + writeHeader(Buffer.allocUnsafe(headerRoom(name)), 0, name, member.size) + padded(member.size);
  }, 0);
}
