// Puts the pieces back on the shelf, so that a rerun can copy from them. A shuffle depends only on the seed and on how many
// samples there are, so the output alone is enough to undo it.
import { describeError } from '../../io/errors.js';
import { faultOf } from '../../io/faults.js';
import { TempFolder } from '../../io/fs/temp-folder.js';
import { groupBy, sumOf } from '../../io/lists.js';
import type { SortedRecord } from '../../io/sort/runs.js';
import { RecordSorter } from '../../io/sort/sorter.js';
import { liveClaims, pause, takeClaim } from '../../job/store/claim.js';
import type { Run, Workspace } from '../../job/types.js';
import { DEFAULT_MEMORY_BYTES } from '../../options/commands/cat.js';
import { type Batch, spoolInto } from '../../tar/batch/batch.js';
import { ShardReader } from '../../tar/batch/reader.js';
import { watched } from '../../tar/cat/pipeline.js';
import { byChance, inInputOrder } from '../../tar/order/reorder.js';
import { batchesOf, sortSamples } from '../../tar/order/sorter.js';
import { shardPlace } from '../../tar/output/names.js';
import { ShardStore } from '../../tar/output/store.js';
import { SHARDS_PER_SPLIT } from '../../tar/output/writer.js';
import { emptyPieces, type Ledger, type OpenLedger, type Piece, shelfFolder } from './shelf.js';
import { extractingOf } from './view.js';

const CLAIM = 'restore';
const ORDER_BYTES = 64 << 20;
const NOTHING = Buffer.alloc(0);

export const splitOfShard = (shard: number): number => Math.floor(shard / SHARDS_PER_SPLIT);

/** For each sample of the output in turn, the place that it had before the shuffle. */
async function placesOf(count: number, seed: number | undefined, temp: TempFolder): Promise<() => number> {
  let next = 0;
  if (seed === undefined) return () => next++;
  const sorter = new RecordSorter(ORDER_BYTES, temp.newFile);
  const keyOf = byChance(seed);
  for (let place = 0; place < count; place++) {
    const spilling = sorter.add(keyOf(NOTHING, 0, 0, place), NOTHING, 0, 0, place);
    if (spilling) await spilling;
  }
  const records = (await sorter.sorted())[Symbol.iterator]();
  return () => (records.next().value as SortedRecord | undefined)?.tag ?? count + next++;
}

/** The samples of one split, in the order of its pieces. */
async function unshuffle(
  pieces: readonly Piece[],
  ledger: Ledger,
  temp: TempFolder,
  run: Run,
): Promise<Iterator<SortedRecord>> {
  const { output } = new ShardStore(run, ledger.output);
  const count = sumOf(pieces, ({ samples }) => samples);
  const nextPlace = await placesOf(count, ledger.seed, temp);
  async function* samples(): AsyncGenerator<Batch> {
    for (const shard of ledger.shards.filter((one) => splitOfShard(one) === splitOfShard(pieces[0].shard))) {
      const { name, label } = shardPlace(output, shard);
      const reader = new ShardReader({ name, label, index: 0 }, { signal: run.signal, spool: spoolInto(temp) });
      try {
        for await (const { bytes, ends } of reader) yield { bytes, ends, origins: ends.map(nextPlace) };
      } catch (error) {
        const { blame, isTransient } = faultOf(error);
        if (blame !== 'input' || isTransient) throw error;
        throw new Error(`${describeError(error)}; remove ${label}, and the same command decodes the videos again`);
      } finally {
        await reader.close();
      }
    }
  }
  const sorter = new RecordSorter(DEFAULT_MEMORY_BYTES / 2, temp.newFile);
  await sortSamples(watched(samples(), run), sorter, inInputOrder.sortKey);
  if (sorter.count !== count)
    throw new Error(`${output.label} has ${sorter.count} samples, and had ${count}; --overwrite makes it anew`);
  return (await sorter.sorted())[Symbol.iterator]();
}

async function restore(missing: ReadonlySet<Piece>, ledger: Ledger, run: Run, workspace: Workspace): Promise<void> {
  const job = extractingOf(run.job);
  const shelf = { ...job.shelf!, holds: () => Promise.resolve(false) };
  const store = new ShardStore({ ...run, job: { ...job, shelf } }, ledger.output);
  for (const pieces of groupBy(ledger.pieces, ({ shard }) => String(splitOfShard(shard))).values()) {
    if (!pieces.some((piece) => missing.has(piece))) continue;
    const temp = new TempFolder(shelfFolder(run.job));
    try {
      const records = await unshuffle(pieces, ledger, temp, run);
      function* take(count: number): Generator<SortedRecord> {
        for (let taken = 0; taken < count; taken++) yield records.next().value as SortedRecord;
      }
      for (const piece of pieces) {
        const { shard, version, samples } = piece;
        const writing = { limits: { firstShard: shard }, version };
        const own = { ...workspace, scratch: temp.newFile() };
        if (missing.has(piece)) await store.write(watched(batchesOf(take(samples)), run), own, writing);
        else for (let passed = 0; passed < samples; passed++) records.next();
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
    const empty = emptyPieces(job, ledger);
    return empty.length > 0 && (await ledger.isWhole()) ? empty : [];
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
