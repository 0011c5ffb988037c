// What a thread does for `cat`: it reads the shards that it has opened, runs stages on any batch, and runs errands.
import { randomUUID } from 'node:crypto';
import type { MessagePort } from 'node:worker_threads';
import { untilAborted } from '../../io/bytes/chunks.js';
import { Call } from '../../io/call.js';
import { RefusedError } from '../../io/errors.js';
import { FaultError } from '../../io/faults.js';
import type { WorkerContext } from '../../io/pool/serve.js';
import type { Batch, Reference } from '../batch/batch.js';
import { type Ignored, noneIgnored } from '../batch/grouper.js';
import { type Damage, type ReadSettings, type Shard, ShardReader } from '../batch/reader.js';
import { type StagePlan, stageRunner } from '../stages/build.js';
import type { StageResult, StageTask } from '../stages/stage.js';
import { type ErrandName, runErrand } from './errands.js';

export interface Opening extends Pick<ReadSettings, 'addsSource' | 'allowUnterminated'> {
  shard: Shard;
  skipsDamage: boolean;
  /** Files for large members get names that start like this one's. */
  spool?: Reference;
}

export interface ReadResult {
  /** Absent at the shard's end. */
  batch?: Batch;
  /** The members ignored since the last result. */
  ignored: Ignored;
  damage?: Damage;
}

/** What an errand sends while it runs. */
export type Word = { notice: string } | { news: unknown; isQuestion?: true };
export type Answer = { answer: unknown } | 'stop';

export interface ShardService {
  /** Gives a shard's next batch. The first call has `opening`, and later ones a buffer that the main thread is done with. */
  read(id: number, given: { opening?: Opening; spare?: ArrayBuffer }): Promise<ReadResult>;
  closeShard(id: number): Promise<void>;
  runStages(task: StageTask, plan: StagePlan, spool?: Reference): Promise<StageResult>;
  runErrand(name: ErrandName, given: unknown, port: MessagePort): Promise<unknown>;
}

/** The buffer of a task's or a result's batch, which goes to the other thread without a copy. */
export const buffersOf = (message?: { batch?: Batch }): ArrayBuffer[] =>
  message?.batch ? [message.batch.bytes.buffer as ArrayBuffer] : [];

/** A Buffer arrives in another thread as a plain array of bytes. */
export const revive = (batch: Batch): Batch => ({ ...batch, bytes: Buffer.from(batch.bytes.buffer) });

const spoolLike = (first: Reference) => (): Reference => ({ ...first, path: `${first.path}-${randomUUID()}` });

const MAX_SPARES = 16;

export function startShardService(_: unknown, { signal }: WorkerContext): ShardService {
  // What a user's module prints must not get into an archive on stdout.
  process.stdout.write = process.stderr.write.bind(process.stderr);
  const spares: ArrayBuffer[] = [];
  const readers = new Map<number, { reader: ShardReader; next(): Promise<ReadResult> }>();
  let runStages: ReturnType<typeof stageRunner> | undefined;

  // A thread prints through the main one, and loses what is still waiting when it ends.
  const flushPrinted = (): unknown =>
    process.stderr.writableLength > 0 && new Promise((flushed) => process.stderr.write('', flushed));
  const ports = new Set<MessagePort>();
  const onNotice = (notice: string): void => [...ports][0]?.postMessage({ notice } satisfies Word);
  const call = new Call({ signal, onNotice, cores: 1 });

  function open(id: number, { shard, skipsDamage, spool: first, ...settings }: Opening): void {
    const ignored = noneIgnored();
    let damage: Damage | undefined;
    const onDamage = skipsDamage ? (found: Damage): void => void (damage = found) : undefined;
    const spool = first && spoolLike(first);
    const reader = new ShardReader(shard, { ...settings, ignored, onDamage, spool, spares, signal });
    const batches = reader[Symbol.asyncIterator]();
    const next = async (): Promise<ReadResult> => {
      const { value } = (await batches.next()) as { value?: Batch };
      const result = { batch: value, ignored: { ...ignored }, damage: value ? undefined : damage };
      Object.assign(ignored, noneIgnored());
      return result;
    };
    readers.set(id, { reader, next });
  }

  return {
    read(id, { opening, spare }) {
      if (spare && spares.length < MAX_SPARES) spares.push(spare);
      if (opening) open(id, opening);
      return readers.get(id)?.next() ?? Promise.reject(new Error('a thread ended unexpectedly'));
    },
    async closeShard(id) {
      await readers.get(id)?.reader.close();
      readers.delete(id);
    },
    async runStages(task, plan, spool) {
      runStages ??= stageRunner(plan, spares);
      const result = await runStages({ ...task, batch: revive(task.batch) }, spoolLike(spool!));
      await flushPrinted();
      return result;
    },
    async runErrand(name, given, port) {
      const tell = (news: unknown): void => port.postMessage({ news } satisfies Word);
      const stopping = new AbortController();
      const stop = (): void => stopping.abort();
      let onAnswer: (answer: unknown) => void;
      const ask = (news: unknown): Promise<unknown> => {
        port.postMessage({ news, isQuestion: true } satisfies Word);
        return untilAborted(new Promise((resolve) => (onAnswer = resolve)), stopping.signal);
      };
      port.on('message', (said: Answer) => (said === 'stop' ? stop() : onAnswer(said.answer)));
      signal.addEventListener('abort', stop);
      ports.add(port);
      try {
        return await call.run(() => runErrand(name, given, { signal: stopping.signal, onNotice, tell, ask }));
      } catch (error) {
        if (!(error instanceof RefusedError)) throw error;
        throw new FaultError({ blame: 'machine', code: 'REFUSED', message: error.message });
      } finally {
        ports.delete(port);
        signal.removeEventListener('abort', stop);
        await flushPrinted();
      }
    },
  };
}
