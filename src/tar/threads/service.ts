// What a thread does for `cat`: it reads the shards that it has opened, and runs stages on any batch.
import { randomUUID } from 'node:crypto';
import type { Service, WorkerContext } from '../../io/pool/serve.js';
import type { Batch, Reference } from '../batch/batch.js';
import { type Ignored, noneIgnored } from '../batch/grouper.js';
import { type Damage, type ReadSettings, type Shard, ShardReader } from '../batch/reader.js';
import { type StagePlan, stageRunner } from '../stages/build.js';
import type { StageResult, StageTask } from '../stages/stage.js';

interface Opening extends Pick<ReadSettings, 'addsSource' | 'allowUnterminated'> {
  shard: Shard;
  skipsDamage: boolean;
  /** Files for large members get names that start like this one's. */
  spool?: Reference;
}

/** `spare` is a buffer that the main thread is done with. */
export type ThreadTask = { spare?: ArrayBuffer } & (
  { read: number; opening?: Opening } | { close: number } | (StageTask & { plan: StagePlan; spool?: Reference })
);

export interface ReadResult {
  /** Absent at the end. */
  batch?: Batch;
  /** Since the last result. */
  ignored: Ignored;
  damage?: Damage;
}

export type ThreadResult = Partial<ReadResult & StageResult>;

/** A Buffer arrives in another thread as a plain array of bytes. */
export const revive = (batch: Batch): Batch => ({ ...batch, bytes: Buffer.from(batch.bytes.buffer) });

const spoolLike = (first: Reference) => (): Reference => ({ ...first, path: `${first.path}-${randomUUID()}` });

const MAX_SPARES = 16;

export function startShardService(_: unknown, { signal }: WorkerContext): Service<ThreadTask, ThreadResult> {
  // What a user's module prints must not get into an archive on stdout.
  process.stdout.write = process.stderr.write.bind(process.stderr);
  const spares: ArrayBuffer[] = [];
  const readers = new Map<number, { reader: ShardReader; next(): Promise<ReadResult> }>();
  let runStages: ReturnType<typeof stageRunner> | undefined;

  function open(id: number, { shard, skipsDamage, spool, ...settings }: Opening): void {
    const ignored = noneIgnored();
    let damage: Damage | undefined;
    const onDamage = skipsDamage ? (found: Damage): void => void (damage = found) : undefined;
    const reader = new ShardReader(shard, {
      ...settings,
      ignored,
      onDamage,
      spool: spool && spoolLike(spool),
      spares,
      signal,
    });
    const batches = reader[Symbol.asyncIterator]();
    const next = async (): Promise<ReadResult> => {
      const { value } = (await batches.next()) as { value?: Batch };
      const result = { batch: value, ignored: { ...ignored }, damage: value ? undefined : damage };
      Object.assign(ignored, noneIgnored());
      return result;
    };
    readers.set(id, { reader, next });
  }

  async function run(task: ThreadTask): Promise<ThreadResult> {
    if (task.spare && spares.length < MAX_SPARES) spares.push(task.spare);
    if ('read' in task) {
      if (task.opening) open(task.read, task.opening);
      return readers.get(task.read)?.next() ?? Promise.reject(new Error('a thread ended unexpectedly'));
    }
    if ('close' in task) {
      await readers.get(task.close)?.reader.close();
      readers.delete(task.close);
      return {};
    }
    runStages ??= stageRunner(task.plan, spares);
    return runStages({ ...task, batch: revive(task.batch) }, spoolLike(task.spool!));
  }

  return { run, transferListOf: ({ batch }) => (batch ? [batch.bytes.buffer as ArrayBuffer] : []) };
}
