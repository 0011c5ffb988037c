// Puts the pieces back on the shelf, so that a rerun can copy from them. A shuffle depends only on the seed and on how many
// samples there are, so the output alone is enough to undo it.
import { FILE_CONCURRENCY, mapLimited, yieldToEventLoop } from '../../io/concurrency.js';
import { describeError } from '../../io/errors.js';
import { faultOf } from '../../io/faults.js';
import { TempFolder } from '../../io/fs/temp-folder.js';
import { groupBy, sumOf } from '../../io/lists.js';
import type { SortedRecord } from '../../io/sort/runs.js';
import { RecordSorter } from '../../io/sort/sorter.js';
import { liveClaims, pause, takeClaim } from '../../job/store/claim.js';
import type { Job, Run, Workspace } from '../../job/types.js';
import { DEFAULT_MEMORY_BYTES } from '../../options/commands/cat.js';
import { type Batch, spoolInto } from '../../tar/batch/batch.js';
import { PlaceNotes, PlaceReader } from '../../tar/batch/places.js';
import { type Shard, ShardReader } from '../../tar/batch/reader.js';
import { watched } from '../../tar/cat/pipeline.js';
import { isPlainFile, MIN_RANDOM_READ, staysCached } from '../../tar/cat/spread.js';
import { byChance, inInputOrder } from '../../tar/order/reorder.js';
import { batchesOf, sortSamples } from '../../tar/order/sorter.js';
import { buildShards } from '../../tar/output/build.js';
import { shardPlace } from '../../tar/output/names.js';
import { ShardStore } from '../../tar/output/store.js';
import { SHARDS_PER_SPLIT } from '../../tar/output/writer.js';
import type { ExtractSettings } from '../settings.js';
import { absentPieces, type Ledger, type OpenLedger, type Piece, shelfFolder } from './shelf.js';
import { extractingOf } from './view.js';

const CLAIM = 'restore';
const ORDER_BYTES = 64 << 20;
const NOTHING = Buffer.alloc(0);

export const splitOfShard = (shard: number): number => Math.floor(shard / SHARDS_PER_SPLIT);

/** For each sample of the output in turn, the number that it had before the shuffle. */
async function numbersBefore(count: number, seed: number | undefined, temp: TempFolder): Promise<() => number> {
  let next = 0;
  if (seed === undefined) return () => next++;
  const sorter = new RecordSorter(ORDER_BYTES, temp.newFile);
  const keyOf = byChance(seed);
  for (let number = 0; number < count; number++) {
    const spilling = sorter.add(keyOf(NOTHING, 0, 0, number), NOTHING, 0, 0, number);
    if (spilling) await spilling;
  }
  const records = (await sorter.sorted())[Symbol.iterator]();
  return () => (records.next().value as SortedRecord | undefined)?.tag ?? count + next++;
}

/** Whether to sort these samples' places in their files, which needs no copy, and then to read each from there. */
export function paysInPlace(pieces: readonly Piece[], { plan }: Job): boolean {
  const bytes = sumOf(pieces, (piece) => piece.bytes);
  const isLarge = bytes >= MIN_RANDOM_READ * sumOf(pieces, ({ samples }) => samples);
  // Tasks on other nodes have not read the files, and so do not have them in memory.
  return !(plan.settings as ExtractSettings).shuffle || isLarge || (plan.tasksPerPhase === 1 && staysCached(bytes));
}

const notAsWritten = ({ plan }: Job): Error =>
  new Error(`the samples in ${plan.output} are not those that were written; --overwrite makes them anew`);

/** The output's shards that hold the samples of these pieces. */
function shardsOf([{ shard: first }]: readonly Piece[], ledger: Ledger, run: Run): Promise<Shard[]> {
  const { output } = new ShardStore(run, ledger.output);
  const numbers = ledger.shards.filter((shard) => splitOfShard(shard) === splitOfShard(first));
  return mapLimited(numbers, FILE_CONCURRENCY, async (shard, index) => {
    const place = shardPlace(output, shard);
    return { name: place.name, label: place.label, index, version: (await place.info())?.version };
  });
}

/** The samples of one split, in the order of its pieces. */
async function unshuffle(
  pieces: readonly Piece[],
  shards: readonly Shard[],
  seed: number | undefined,
  temp: TempFolder,
  run: Run,
): Promise<Iterator<SortedRecord>> {
  const count = sumOf(pieces, ({ samples }) => samples);
  const nextNumber = await numbersBefore(count, seed, temp);
  const places = shards.every(isPlainFile) && paysInPlace(pieces, run.job) ? new PlaceNotes() : undefined;
  async function* samples(): AsyncGenerator<Batch> {
    for (const shard of shards) {
      const reader = new ShardReader(shard, { signal: run.signal, spool: spoolInto(temp), places });
      try {
        yield* reader;
      } catch (error) {
        const { blame, isTransient } = faultOf(error);
        if (blame !== 'input' || isTransient) throw error;
        throw new Error(
          `${describeError(error)}; remove ${shard.label}, and the same command decodes the videos again`,
        );
      } finally {
        await reader.close();
      }
    }
  }
  const sorter = new RecordSorter(DEFAULT_MEMORY_BYTES / 2, temp.newFile);
  await sortSamples(watched(samples(), run), sorter, () => inInputOrder.sortKey(NOTHING, 0, 0, nextNumber()), {
    places,
  });
  if (sorter.count !== count) throw notAsWritten(run.job);
  return (await sorter.sorted())[Symbol.iterator]();
}

async function restore(missing: ReadonlySet<Piece>, ledger: Ledger, run: Run, workspace: Workspace): Promise<void> {
  const job = extractingOf(run.job);
  const store = new ShardStore({ ...run, job }, ledger.output);
  for (const pieces of groupBy(ledger.pieces, ({ shard }) => String(splitOfShard(shard))).values()) {
    if (!pieces.some((piece) => missing.has(piece))) continue;
    const shards = await shardsOf(pieces, ledger, run);
    const places = new PlaceReader(shards);
    const temp = new TempFolder(shelfFolder(run.job));
    try {
      const records = await unshuffle(pieces, shards, ledger.seed, temp, run);
      function* take(count: number): Generator<SortedRecord> {
        for (let taken = 0; taken < count; taken++) yield records.next().value as SortedRecord;
      }
      for (const piece of pieces) {
        const { shard, version, samples, crc } = piece;
        if (!missing.has(piece)) {
          for (let passed = 0; passed < samples; passed++) records.next();
          await yieldToEventLoop(run.signal);
          continue;
        }
        const order = store.order(
          { ...workspace, scratch: temp.newFile() },
          { limits: { firstShard: shard }, version },
        );
        const batches = watched(batchesOf(take(samples), places), run);
        const [built] = await buildShards(batches, order, { signal: run.signal }).finally(() => places.check());
        // A piece with another's samples would lose them when it is next written.
        if (built.crc !== crc) throw notAsWritten(run.job);
        await store.accept(built, version, workspace);
      }
    } finally {
      await temp.remove();
    }
  }
}

/** Comes before any work on the pieces. One task does it, and the others wait for that one. */
export async function fillShelf(ledger: OpenLedger, run: Run, workspace: Workspace): Promise<void> {
  const { job, signal } = run;
  const findMissing = async (): Promise<Piece[]> => {
    const absent = absentPieces(job, ledger);
    return absent.length > 0 && (await ledger.isWhole()) ? absent : [];
  };
  const isTaken = async (): Promise<boolean> =>
    (await liveClaims(job.folder, { name: CLAIM, trustsHeartbeat: true })).length > 0;
  while ((await findMissing()).length > 0 || (await isTaken())) {
    while (await isTaken()) await pause(signal);
    const claim = await takeClaim(job.folder, CLAIM, true);
    if ('rival' in claim) continue;
    const assertClaim = (): void => {
      workspace.assertClaim();
      claim.assertClaim();
    };
    try {
      const missing = new Set(await findMissing());
      if (missing.size > 0) run.onNotice?.('reading the output back, since its shards are to be written again');
      return await restore(missing, ledger, run, { ...workspace, assertClaim });
    } finally {
      claim.release();
    }
  }
}
