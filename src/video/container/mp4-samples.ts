// An MP4 track's sample tables, unpacked to one entry per packet.
import { badInput } from '../../io/faults.js';
import { findBox, findTable } from './mp4-boxes.js';

export interface SampleTable {
  offsets: Float64Array;
  sizes: Uint32Array;
  /** In the track's ticks. A sample is shown at the sum of the durations before it, plus its delay. */
  durations: Uint32Array;
  delays: Int32Array;
}

function malformed(box: string): Error {
  return badInput(`its MP4 table "${box}" is missing or does not match the others`);
}

/** Fills `values` from a table of (count, value) runs. */
function expandRuns(name: string, table: Buffer | undefined, values: Uint32Array | Int32Array): void {
  let filled = 0;
  for (let run = 0, runs = table?.readUInt32BE(4) ?? 0; run < runs; run++) {
    const count = table!.readUInt32BE(8 + 8 * run);
    values.fill(table!.readInt32BE(12 + 8 * run), filled, (filled += count));
  }
  if (filled !== values.length) throw malformed(name);
}

function readOffsets(stbl: Buffer, sizes: Uint32Array): Float64Array {
  const stsc = findTable(stbl, 'stsc', 12);
  const co64 = findTable(stbl, 'co64', 8);
  const chunkTable = co64 ?? findTable(stbl, 'stco', 4);
  if (!stsc || !chunkTable) throw malformed('stsc');
  const offsets = new Float64Array(sizes.length);
  const runs = stsc.readUInt32BE(4);
  let sample = 0;
  for (let chunk = 0, run = 0, chunks = chunkTable.readUInt32BE(4); chunk < chunks; chunk++) {
    while (run + 1 < runs && stsc.readUInt32BE(8 + 12 * (run + 1)) <= chunk + 1) run++;
    let offset = co64 ? Number(co64.readBigUInt64BE(8 + 8 * chunk)) : chunkTable.readUInt32BE(8 + 4 * chunk);
    const end = runs === 0 ? Infinity : sample + stsc.readUInt32BE(12 + 12 * run);
    if (end > sizes.length) throw malformed('stsc');
    for (; sample < end; offset += sizes[sample++]) offsets[sample] = offset;
  }
  if (sample !== sizes.length) throw malformed('stsc');
  return offsets;
}

/** Throws if the tables disagree with each other, or point beyond the file. */
export function readSampleTable(stbl: Buffer, fileBytes: number): SampleTable {
  const stsz = findBox(stbl, 'stsz', 12);
  if (!stsz) throw malformed('stsz');
  const commonSize = stsz.readUInt32BE(4);
  const count = stsz.readUInt32BE(8);
  if (commonSize ? commonSize * count > fileBytes : 12 + 4 * count > stsz.length) throw malformed('stsz');
  const sizes = new Uint32Array(count).map((_, sample) => commonSize || stsz.readUInt32BE(12 + 4 * sample));
  const samples = {
    sizes,
    offsets: readOffsets(stbl, sizes),
    durations: new Uint32Array(count),
    delays: new Int32Array(count),
  };
  expandRuns('stts', findTable(stbl, 'stts', 8), samples.durations);
  const ctts = findTable(stbl, 'ctts', 8);
  if (ctts) expandRuns('ctts', ctts, samples.delays);
  if (sizes.some((size, sample) => samples.offsets[sample] + size > fileBytes))
    throw badInput('its packets lie beyond its end');
  return samples;
}

/** When each sample is shown, in ticks, before any edit list. */
export function presentationTicks({ durations, delays }: SampleTable): Float64Array {
  const ticks = new Float64Array(durations.length);
  for (let sample = 0, decodeTicks = 0; sample < ticks.length; decodeTicks += durations[sample++]) {
    ticks[sample] = decodeTicks + delays[sample];
  }
  return ticks;
}

/** The keyframes' sample numbers, from 0. With no table, every sample is a keyframe. */
export function readKeyframes(stbl: Buffer, samples: number): number[] {
  const stss = findTable(stbl, 'stss', 4);
  const length = stss ? Math.min(stss.readUInt32BE(4), samples) : samples;
  return Array.from({ length }, (_, i) => (stss ? stss.readUInt32BE(8 + 4 * i) - 1 : i));
}
