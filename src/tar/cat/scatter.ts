// The first phase of `cat`: reads some of the inputs, runs the stages, and stores a record of each sample that is left.
// A record holds the sample, or only its place in a plain file. phases.ts explains the phases.
import { randomUUID } from 'node:crypto';
import { join } from 'node:path';
import { BufferedWriter } from '../../io/bytes/buffered-writer.js';
import type { Span } from '../../io/bytes/ranges.js';
import { openPlainFile } from '../../io/bytes/sink.js';
import { currentCall } from '../../io/call.js';
import type { Control, Progress } from '../../io/control.js';
import { writeDurably } from '../../io/fs/files.js';
import { HEAD_BYTES, writeRecordHead } from '../../io/sort/runs.js';
import { RecordSorter } from '../../io/sort/sorter.js';
import { type Batch, type Batches, startOf, SAMPLES_PER_SPLIT, shardOf, splitOf, tarBytesOf } from '../batch/batch.js';
import { PlaceNotes } from '../batch/places.js';
import { inInputOrder, type Pass } from '../order/reorder.js';
import { rekeyedTarBytes } from '../order/select.js';
import { sortSamples } from '../order/sorter.js';
import type { Line, TwoWayLine } from '../threads/errands.js';
import { ticker } from '../threads/ticker.js';
import { type CatTotals, newTotals } from '../totals.js';
import { KeyLists } from './key-lists.js';
import { passesIntoRuns, trackTotals, watched } from './pipeline.js';
import { type CatRun, type CatWork, labelsOf, readChosen } from './reading.js';

/** What a step of the first two phases is given. */
export interface StepWork extends Pick<CatWork, 'source' | 'stages' | 'seed' | 'tuning'> {
  /** Where its files go. */
  folder: string;
  /** The bytes that it may sort in, and the cores that its stages may use. */
  memory: number;
  cores: number;
  /** Set if its files serve only this run of the job, so that large members can go once they are written. */
  isBrief?: boolean;
  /** Set if no stage changes a sample, and records may hold places. */
  isInPlace?: boolean;
}

export interface Runs {
  runs: Span[];
  indexes: Span[];
  count: number;
}

export interface Scattered {
  totals: CatTotals;
  /** The path of the file that holds its `Matches`, if there are lists of keys. */
  matches?: string;
}

/** Records in the order of the inputs. */
export interface Part {
  path: string;
  /** For each sample: its origin, its length in an archive, and where its record ends. */
  table: Float64Array;
  /** The sum of those lengths. */
  bytes: number;
  /** For each input that it has a sample of, the step's counts before that. */
  before: Map<number, CatTotals>;
}

const PART_BYTES = 32 << 20;
/** A part ends after this long, so that slow stages show progress and a kill loses little. */
const PART_MS = 2000;

/** No name is ever used again, so none can be stale. */
export const newFileIn = (folder: string): string => join(folder, randomUUID());

const newLists = (): Map<string, Promise<KeyLists>> => new Map();

export async function runOf(work: StepWork, line: Control, totals = newTotals()): Promise<CatRun> {
  const { source, folder, cores, isBrief, isInPlace } = work;
  const loaded = currentCall().once(newLists);
  const name = JSON.stringify([source.keys, source.excludeKeys, source.attach]);
  if (!loaded.has(name)) loaded.set(name, KeyLists.load(source));
  return {
    ...work,
    control: { signal: line.signal, onNotice: line.onNotice, cores },
    lists: (await loaded.get(name)!).withoutMatches(),
    totals,
    labels: labelsOf(source),
    spool: () => ({ path: newFileIn(folder), offset: 0, size: 0, ...(isBrief && { isTemporary: true }) }),
    places: isInPlace ? new PlaceNotes() : undefined,
  };
}

function conclude({ lists, totals }: CatRun, folder: string): Scattered {
  const found = lists.matches();
  const matches = Object.keys(found).length > 0 ? newFileIn(folder) : undefined;
  if (matches) writeDurably(matches, JSON.stringify(found));
  return { totals, matches };
}

/** With no pass, the samples are only counted. */
export async function sortIntoRuns(
  samples: Batches,
  pass: Pass | undefined,
  { stages, control, places }: CatRun,
  { folder, memory }: StepWork,
  tick?: ReturnType<typeof ticker>,
): Promise<Runs> {
  const { sortKey } = pass ?? inInputOrder;
  const tarBytes = stages.rekey ? rekeyedTarBytes : tarBytesOf;
  const sorter = new RecordSorter(memory, () => newFileIn(folder), pass ? 'both' : 'indexes');
  const take = (origin: number): number =>
    places!.take(origin - (stages.split ? splitOf(origin) * SAMPLES_PER_SPLIT : 0));
  const onProgress = ({ done }: Progress): void => tick?.(done);
  const all = watched(samples, { signal: control.signal, onProgress }, 'samples read');
  await sortSamples(all, sorter, sortKey, { tarBytes, places: places && { place: places.place, take } });
  await sorter.spill();
  tick?.(sorter.count, true);
  return { runs: sorter.runs, indexes: sorter.indexes, count: sorter.count };
}

/** Makes sorted runs. Its news is how many more samples it has read. */
export async function scatter(work: StepWork, line: Line<number>): Promise<Runs & Scattered> {
  const run = await runOf(work, line);
  const [pass] = passesIntoRuns(run, !work.isBrief);
  const samples = readChosen(pass ? run : { ...run, spool: undefined });
  const tick = ticker((count) => line.tell(count));
  return { ...(await sortIntoRuns(samples, pass, run, work, tick)), ...conclude(run, work.folder) };
}

/** A part that is being written. Its loop is in no async function, which V8 would compile five times on every thread. */
class OpenPart {
  readonly table: number[] = [];
  bytes = 0;
  private length = 0;
  private readonly head = Buffer.alloc(HEAD_BYTES);
  private readonly dueAt = performance.now() + PART_MS;

  constructor(
    readonly path: string,
    readonly writer: BufferedWriter,
    private readonly run: CatRun,
  ) {}

  get isDue(): boolean {
    return this.bytes >= PART_BYTES || performance.now() > this.dueAt;
  }

  /** Adds the samples from `first` on, until the writer is full. The caller must then wait, and go on from `next`. */
  add(batch: Batch, first: number): { next: number; waiting?: Promise<void> } {
    const { writer, head, run } = this;
    const { bytes, ends, origins } = batch;
    const tarBytes = run.stages.rekey ? rekeyedTarBytes : tarBytesOf;
    for (let sample = first; sample < ends.length; sample++) {
      const start = startOf(batch, sample);
      const weight = tarBytes(bytes, start, ends[sample]);
      const length = run.places?.take(origins[sample]);
      const data = length ? run.places!.place : bytes;
      const from = length ? 0 : start;
      const to = length || ends[sample];
      writeRecordHead(head, 0, '', to - from, origins[sample], weight);
      this.table.push(origins[sample], weight, (this.length += HEAD_BYTES + to - from));
      this.bytes += weight;
      if (!writer.tryWrite(head, 0, HEAD_BYTES)) return { next: sample + 1, waiting: this.writeRecord(data, from, to) };
      if (!writer.tryWrite(data, from, to)) return { next: sample + 1, waiting: writer.write(data, from, to) };
    }
    return { next: ends.length };
  }

  private async writeRecord(data: Buffer, from: number, to: number): Promise<void> {
    await this.writer.write(this.head);
    await this.writer.write(data, from, to);
  }
}

/** For samples that keep their order: hands on each part when it is stored, and goes on when that is answered. */
export async function scatterInOrder(work: StepWork, line: TwoWayLine<Part>): Promise<Scattered> {
  const run = await runOf(work, line);
  const { onShard, totalsBefore } = trackTotals(run.totals);
  let open: OpenPart | undefined;
  const begin = async (path: string): Promise<OpenPart> =>
    new OpenPart(path, new BufferedWriter(await openPlainFile(path)), run);
  const handOn = async ({ path, writer, table, bytes }: OpenPart): Promise<void> => {
    await writer.commit();
    open = undefined;
    const before: Part['before'] = new Map();
    for (let i = 0; i < table.length; i += 3)
      if (!before.has(shardOf(table[i]))) before.set(shardOf(table[i]), totalsBefore(table[i]));
    await line.ask({ path, table: Float64Array.from(table), bytes, before });
  };
  try {
    for await (const batch of watched(readChosen({ ...run, onShard }), run.control)) {
      open ??= await begin(newFileIn(work.folder));
      for (let sample = 0; sample < batch.ends.length;) {
        const { next, waiting } = open.add(batch, sample);
        sample = next;
        await waiting;
      }
      if (open.isDue) await handOn(open);
    }
    if (open) await handOn(open);
  } finally {
    await open?.writer.abort();
  }
  return conclude(run, work.folder);
}
