// Shuffles the samples of a single archive. That is no job, so they wait in a temporary file.
import { rmSync } from 'node:fs';
import type { Control } from '../../io/control.js';
import type { TempFolder } from '../../io/fs/temp-folder.js';
import { produce } from '../../tar/cat/pipeline.js';
import type { Output } from '../../tar/output/names.js';
import { writeSingle } from '../../tar/output/single.js';
import type { MeasuredShard } from '../../tar/output/written.js';

interface Order {
  output: Output;
  fsync: boolean | undefined;
  isForIndex: boolean | undefined;
}

/** `writeInOrder` writes the samples as they come. */
export async function writeShuffled(
  writeInOrder: (order: Order) => Promise<unknown>,
  { output, ...writing }: Order,
  seed: number,
  temp: TempFolder,
  control: Control,
): Promise<MeasuredShard> {
  const name = temp.newFile();
  await writeInOrder({ output: { name, label: name, isPattern: false }, fsync: false, isForIndex: false });
  const source = { groups: [[{ name, label: name, index: 0 }]] };
  const stages = { shuffle: 'all', source: false } as const;
  const { samples } = await produce({ source, stages, seed, tuning: {}, control }, temp, false);
  const written = await writeSingle(samples, output, { ...writing, signal: control.signal });
  rmSync(name);
  return written;
}
