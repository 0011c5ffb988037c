// Runs stages over a stream of samples, on all threads, and keeps the order.
import { isMainThread } from 'node:worker_threads';
import { untilAborted } from '../../io/bytes/chunks.js';
import { mapAhead } from '../../io/concurrency.js';
import type { Control } from '../../io/control.js';
import { RefusedError } from '../../io/errors.js';
import { concerning, FaultError } from '../../io/faults.js';
import {
  type Batch,
  type Batches,
  keyOf,
  originOf,
  partOf,
  type Reference,
  SAMPLES_PER_SPLIT,
  shardOf,
  startOf,
} from '../batch/batch.js';
import { spareFrom } from '../batch/builder.js';
import { type StagePlan, stageRunner } from '../stages/build.js';
import type { StageResult } from '../stages/stage.js';
import { addTotals, type CatTotals } from '../totals.js';
import { buffersOf, revive } from './service.js';
import type { Threads } from './threads.js';

/** The bytes that the main thread does itself, since they take no longer than starting a thread. */
const FIRST_BYTES = { quick: 4 << 20, slow: 512 << 10 };
/** Slow stages get smaller pieces, so that all threads have one. */
const PIECE_BYTES = { quick: Infinity, slow: 256 << 10 };
const PIECES_PER_THREAD = 3;

export interface StageRun {
  control: Control;
  totals: CatTotals;
  lists: { attachmentsOf(key: string): string[][] };
  /** The shards' names, by index. */
  labels: readonly string[];
  /** Gives temporary files for large members. Without it, their data is dropped. */
  spool: (() => Reference) | undefined;
  /** Called for each shard before reading adds to `totals` for it, and again before the stages do. */
  onShard?: (index: number, step: 'reading' | 'stages') => void;
}

/** sharp's library must stay loaded when the threads that use it end, so the main thread loads it before them. */
export async function holdSharp(): Promise<void> {
  if (isMainThread) await import('sharp');
}

/** Cuts batches into pieces that own their buffers. */
async function* piecesOf(samples: Batches, pieceBytes: number, spares: ArrayBuffer[]): AsyncGenerator<Batch> {
  for await (const batch of samples)
    for (let from = 0, to = 1; from < batch.ends.length; from = to++) {
      const start = startOf(batch, from);
      while (to < batch.ends.length && batch.ends[to - 1] - start < pieceBytes) to++;
      const piece = partOf(batch, from, to);
      const bytes = spareFrom(spares, piece.bytes.length);
      piece.bytes.copy(bytes);
      yield { ...piece, bytes };
    }
}

/** Samples that a module has made are numbered afresh within their shard, and a split goes into the number. */
function renumber({ batch: { origins }, splits }: StageResult, counts: number[] | undefined): void {
  for (const [index, origin] of origins.entries()) {
    const shard = shardOf(origin);
    const number = counts ? (counts[shard] = (counts[shard] ?? -1) + 1) : origin - originOf(shard, 0);
    if (splits.length > 0 && number >= SAMPLES_PER_SPLIT)
      throw new Error('--split takes 134,217,728 samples from a shard at most');
    origins[index] = originOf(shard, number + (splits[index] ?? 0) * SAMPLES_PER_SPLIT);
  }
}

/** `stop` ends a pending read of the input, when the stages are stopped early. */
export async function* applyStages(
  samples: Batches,
  plan: StagePlan,
  run: StageRun,
  threads: Threads,
  stop = (): void => undefined,
): AsyncGenerator<Batch> {
  const pace = plan.images || plan.map ? 'slow' : 'quick';
  if (plan.images) await holdSharp();
  const spares: ArrayBuffer[] = [];
  const spool = pace === 'slow' ? run.spool?.() : undefined;
  const counts = plan.map ? [] : undefined;
  let runHere: ReturnType<typeof stageRunner> | undefined;
  let bytes = 0;

  async function runPiece(batch: Batch): Promise<StageResult & { shard: number }> {
    const shard = shardOf(batch.origins[0]);
    const attachments = plan.attach && batch.ends.map((_, i) => run.lists.attachmentsOf(keyOf(batch, i)));
    const task = { batch, attachments };
    bytes += batch.ends.at(-1)!;
    // A user's module is kept out of the caller's thread.
    if (!(plan.map && isMainThread) && (bytes < FIRST_BYTES[pace] || threads.most === 1))
      return { ...(await (runHere ??= stageRunner(plan, spares))(task, run.spool!)), shard };
    const thread = threads.take();
    const running = thread.callTransferring(buffersOf(task), 'runStages', task, plan, spool);
    const result = await untilAborted(running, run.control.signal).finally(() => thread.load--);
    return { ...result, batch: revive(result.batch), shard };
  }

  const pieces = piecesOf(samples, PIECE_BYTES[pace], spares);
  for await (const result of mapAhead(pieces, PIECES_PER_THREAD * threads.most, runPiece, stop)) {
    const { batch, failure } = result;
    run.onShard?.(result.shard, 'stages');
    addTotals(run.totals, result.tally);
    if (plan.map || plan.split) renumber(result, counts);
    if (batch.ends.length > 0) yield batch;
    if (failure?.fault.code === 'REFUSED')
      throw new RefusedError(`${run.labels[shardOf(failure.origin)]}: ${failure.fault.message}`);
    if (failure) throw concerning(run.labels[shardOf(failure.origin)], new FaultError(failure.fault));
    spares.push(batch.bytes.buffer as ArrayBuffer);
  }
}
