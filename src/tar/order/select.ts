// Choosing samples by key or by place, and numbering them.
import { type Batch, type Batches, fieldOf, keyAt, membersOf, release, startOf } from '../batch/batch.js';
import { BatchBuilder } from '../batch/builder.js';
import { headerRoom, padded, writeHeader } from '../format/header.js';

/** `build` adds a sample's members to the builder, and gives whether there is a sample. */
async function* rebuild(
  samples: Batches,
  build: (builder: BatchBuilder, bytes: Buffer, start: number, end: number, origin: number) => boolean,
): AsyncGenerator<Batch> {
  const builder = new BatchBuilder();
  for await (const batch of samples) {
    for (let sample = 0; sample < batch.ends.length; sample++) {
      if (build(builder, batch.bytes, startOf(batch, sample), batch.ends[sample], batch.origins[sample]))
        builder.endSample(batch.origins[sample]);
    }
    if (!builder.isEmpty) yield builder.take();
  }
}

export const filterByKey = (samples: Batches, keep: (key: string) => boolean): Batches =>
  filter(samples, (bytes, start) => keep(keyAt(bytes, start)));

export const filterByOrigin = (samples: Batches, keep: (origin: number) => boolean): Batches =>
  filter(samples, (_bytes, _start, origin) => keep(origin));

function filter(samples: Batches, keep: (bytes: Buffer, start: number, origin: number) => boolean): Batches {
  return rebuild(samples, (builder, bytes, start, end, origin) => {
    const isKept = keep(bytes, start, origin);
    if (isKept) builder.append(bytes, start, end);
    else release(bytes, start, end);
    return isKept;
  });
}

/** Stops reading as soon as it has `count` samples. */
export async function* slice(samples: Batches, skip: number, count: number): AsyncGenerator<Batch> {
  if (count === 0) return;
  let seen = 0;
  for await (const batch of samples) {
    const from = Math.min(batch.ends.length, Math.max(0, skip - seen));
    const to = Math.min(batch.ends.length, skip + count - seen);
    const start = startOf(batch, from);
    release(batch.bytes, 0, start);
    const ends = batch.ends.slice(from, to).map((end) => end - start);
    if (from < to) yield { bytes: batch.bytes.subarray(start), ends, origins: batch.origins.slice(from, to) };
    if ((seen += batch.ends.length) >= skip + count) return;
  }
}

const numberedKey = (number: number): string => String(number).padStart(9, '0');

export function rekey(samples: Batches, firstNumber: number): Batches {
  let number = firstNumber;
  return rebuild(samples, (builder, bytes, start, end) => {
    const key = numberedKey(number++);
    for (const member of membersOf(bytes, start, end)) builder.copyMember(bytes, member, `${key}.${fieldOf(member)}`);
    return true;
  });
}

/** What a sample's length in an archive will be once it is rekeyed. */
export function rekeyedTarBytes(bytes: Buffer, start: number, end: number): number {
  return membersOf(bytes, start, end).reduce((sum, member) => {
    const name = `${numberedKey(0)}.${fieldOf(member)}`;
    return sum + writeHeader(Buffer.allocUnsafe(headerRoom(name)), 0, name, member.size) + padded(member.size);
  }, 0);
}
