// Reads shards on threads, where that pays. A stream or a download is scanned where it arrives.
import { untilAborted } from '../../io/bytes/chunks.js';
import { compressionOf } from '../../io/bytes/decompress.js';
import { withRanges } from '../../io/bytes/ranges.js';
import { MIN_CORES_TO_SPREAD } from '../../io/concurrency.js';
import { ignoreInputFault } from '../../io/faults.js';
import { locate } from '../../io/locations/index.js';
import type { Batch } from '../batch/batch.js';
import { addIgnored } from '../batch/grouper.js';
import { type BatchSource, type OpenShard, type ReadSettings, type Shard, ShardReader } from '../batch/reader.js';
import { type Opening, type ReadResult, revive } from './service.js';
import type { Thread, Threads } from './threads.js';

/** The least input that is worth a thread, since less is read before one has started. */
const MIN_THREAD_BYTES = 24 << 20;
const COMPRESSED_WEIGHT = 4;
const BATCHES_AHEAD = 2;

let readers = 0;

class ThreadReader implements BatchSource {
  private readonly id = readers++;
  private readonly asked: Promise<ReadResult>[] = [];
  private closing: Promise<unknown> | undefined;

  constructor(
    private readonly thread: Thread,
    private readonly shard: Shard,
    private readonly settings: ReadSettings,
    isCompressed: boolean,
  ) {
    const { addsSource, allowUnterminated, onDamage } = settings;
    const spool = isCompressed ? settings.spool?.() : undefined;
    const opening = { shard, addsSource, allowUnterminated, skipsDamage: onDamage !== undefined, spool };
    for (let i = 0; i < BATCHES_AHEAD; i++) this.ask(i === 0 ? { opening } : {});
  }

  private ask(given: { opening?: Opening; spare?: ArrayBuffer }): void {
    const result = this.thread.callTransferring(given.spare ? [given.spare] : [], 'read', this.id, given);
    result.catch(() => undefined); // thrown when it is waited for
    this.asked.push(result);
  }

  async *[Symbol.asyncIterator](): AsyncGenerator<Batch> {
    const { signal, ignored, onShard, onDamage } = this.settings;
    onShard?.(this.shard.index);
    try {
      for (;;) {
        const result = await untilAborted(this.asked.shift()!, signal);
        if (ignored) addIgnored(ignored, result.ignored);
        if (!result.batch) return result.damage && onDamage!(result.damage);
        yield revive(result.batch);
        this.ask({ spare: result.batch.bytes.buffer as ArrayBuffer });
      }
    } finally {
      await this.close();
    }
  }

  async close(): Promise<void> {
    if (!this.closing) this.thread.load--;
    await (this.closing ??= this.thread.call('closeShard', this.id).catch(() => undefined));
  }
}

/** A shard's size and whether it is compressed, or undefined if it is not a regular file. */
function lookAt({ name, version }: Shard): { size: number; isCompressed: boolean } | undefined {
  const { path } = locate(name);
  if (path === undefined || version === undefined || /^\/(dev|proc)\//.test(path)) return undefined;
  try {
    return withRanges({ path }, (bytes) => ({
      size: bytes.size,
      isCompressed: compressionOf(bytes.read(0, 16)) !== undefined,
    }));
  } catch (error) {
    return ignoreInputFault(error); // reading it will say what is wrong
  }
}

export function shardOpener(settings: ReadSettings, threads: Threads): OpenShard {
  let bytes = 0;
  return (shard) => {
    const file = threads.most > 1 ? lookAt(shard) : undefined;
    bytes += (file?.size ?? 0) * (file?.isCompressed ? COMPRESSED_WEIGHT : 1);
    const pays = file && (file.isCompressed || threads.most >= MIN_CORES_TO_SPREAD) && bytes >= MIN_THREAD_BYTES;
    if (!pays) return new ShardReader(shard, settings);
    return new ThreadReader(threads.take(), shard, settings, file.isCompressed);
  };
}
