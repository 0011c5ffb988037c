// Has threads lay out and write archives of frames or clips. The main thread only tells them where each video's spool is.
import { MessageChannel, type MessagePort } from 'node:worker_threads';
import type { Control } from '../../io/control.js';
import { attempt } from '../../io/errors.js';
import { ignoreInputFault } from '../../io/faults.js';
import { statIfExists } from '../../io/fs/files.js';
import { locate } from '../../io/locations/index.js';
import { takeLeastBusy } from '../../io/pool/least-busy.js';
import { WorkerPool } from '../../io/pool/pool.js';
import type { Batch } from '../../tar/batch/batch.js';
import { buildShards, type BuiltShard, type ShardOrder } from '../../tar/output/build.js';
import type { Output } from '../../tar/output/names.js';
import { writeSingle } from '../../tar/output/single.js';
import type { MeasuredShard } from '../../tar/output/written.js';
import { layOut, type LayoutSettings, type Spooled } from '../outputs/layout.js';
import { recover, type RecoveryOrder, type Taken } from '../outputs/recovery.js';
import { type ExtractSettings, productOf } from '../settings.js';
import type { ArchiveService, Load, SingleOrder } from './archive-service.js';
import { removeSpools } from './spool.js';

const ENTRY = new URL('../../../workers/archives.js', import.meta.url);
/** A load is full at either of these. Two at most wait for each archive, in spools. */
const LOAD_BYTES = 16 << 20;
const LOAD_VIDEOS = 16;
/** The main thread keeps up with this many workers. */
const FEW_WORKERS = 2;
/** A thread needs a twentieth of the workers' time for small images, and twice that if it hashes them for an index. */
const WORKERS_PER_THREAD = { plain: 12, indexed: 6 };
const MAX_THREADS = 16;
/** More than there can be archives under way. One that had to wait could hold up the videos of those before it. */
const ARCHIVES_PER_THREAD = 10_000;

/** A video on its way to an archive. */
export interface Gathered {
  spooled: Spooled;
  /** The size of the images, files and sounds in its samples. */
  bytes: number;
  /** The files that go when the next video is asked for, unless they are taken out of this list. */
  leftovers: string[];
}

type Videos = AsyncIterable<Gathered>;

const layoutOf = (settings: ExtractSettings): LayoutSettings => ({
  settings,
  hasMeta: productOf(settings).takesSidecars,
});

function layOutHere(videos: Videos, settings: ExtractSettings): AsyncGenerator<Batch> {
  async function* spooled(): AsyncGenerator<Spooled> {
    for await (const video of videos) yield video.spooled;
  }
  return layOut(spooled(), layoutOf(settings));
}

/** The caller must close it. */
export class ArchiveWriters {
  /** How many threads keep up with the workers. They start when they are needed. */
  readonly threads: number;
  /** Each thread is a pool of its own, since one pool would fill its first thread before it started another. */
  private readonly started: { pool: WorkerPool<ArchiveService>; load: number }[] = [];
  /** The size of all archives so far. Until they would fill a load, a thread would cost more than it saves. */
  private bytes = 0;
  private readonly signal: AbortSignal | undefined;

  constructor(
    private readonly settings: ExtractSettings,
    private readonly workers: number,
    private readonly control: Control,
  ) {
    this.signal = control.signal;
    const needed = Math.ceil(workers / WORKERS_PER_THREAD[settings.index ? 'indexed' : 'plain']);
    this.threads = workers > FEW_WORKERS ? Math.min(MAX_THREADS, needed) : 0;
  }

  buildShards(videos: Videos, order: ShardOrder): Promise<BuiltShard[]> {
    const here: Writing<BuiltShard[]>['here'] = (samples) => buildShards(samples, order, { signal: this.signal });
    return this.write(videos, order.output, {
      here,
      there: (port) => this.onThread((pool) => pool.callTransferring([port], 'buildShards', port, order)),
    });
  }

  /** Only a plain file goes to a thread, since that could not be stopped while it waits for a reader. */
  writeSingle(videos: Videos, order: SingleOrder): Promise<MeasuredShard> {
    const location = locate(order.output.name);
    const here: Writing<MeasuredShard>['here'] = (samples) =>
      writeSingle(samples, order.output, { ...order, signal: this.signal, isEager: !location.isPlace() });
    if (location.path === undefined || statIfExists(location.path)?.isFile() === false)
      return here(layOutHere(videos, this.settings));
    return this.write(videos, order.output, {
      here,
      there: (port) => this.onThread((pool) => pool.callTransferring([port], 'writeSingle', port, order)),
    });
  }

  async recover(order: RecoveryOrder): Promise<Taken[]> {
    if (this.threads > 0) this.bytes += (await locate(order.name).info().catch(ignoreInputFault))?.size ?? 0;
    if (this.bytes < LOAD_BYTES) return recover(order, this.settings, this.signal);
    const { port1, port2 } = new MessageChannel();
    // The caller's function may throw, which must not end its process.
    port1.on('message', (words: string) => attempt(() => this.control.onNotice?.(words)));
    // It is work that no worker does, so it may have their cores.
    return this.onThread((pool) => pool.callTransferring([port2], 'recover', port2, order), this.workers).finally(() =>
      port1.close(),
    );
  }

  async close(): Promise<void> {
    await Promise.all(this.started.map(({ pool }) => pool.close()));
  }

  private async onThread<T>(call: (pool: WorkerPool<ArchiveService>) => Promise<T>, most = this.threads): Promise<T> {
    const { started, settings, signal } = this;
    const options = { most: 1, callsPerWorker: ARCHIVES_PER_THREAD, settings: layoutOf(settings), signal };
    const thread = takeLeastBusy(started, most, () => ({
      pool: new WorkerPool<ArchiveService>(ENTRY, options),
      load: 0,
    }));
    return call(thread.pool).finally(() => thread.load--);
  }

  private async write<Made>(videos: Videos, output: Output, { here, there }: Writing<Made>): Promise<Made> {
    // A thread would deflate on one core, and the main thread hands that to all.
    if (this.threads === 0 || /\.t?gz$/i.test(output.name)) return here(layOutHere(videos, this.settings));
    let load = emptyLoad();
    let loadBytes = 0;
    let feed: Feed<Made> | undefined;
    try {
      for await (const { spooled, bytes, leftovers } of videos) {
        this.bytes += bytes;
        load.leftovers.push(...leftovers.splice(0));
        loadBytes += bytes;
        if (load.videos.push(spooled) < LOAD_VIDEOS && loadBytes < LOAD_BYTES) continue;
        await (feed ??= new Feed(there)).send(load);
        [load, loadBytes] = [emptyLoad(), 0];
      }
      if (!feed && this.bytes < LOAD_BYTES) return await here(layOut(load.videos, layoutOf(this.settings)));
      await (feed ??= new Feed(there)).send({ ...load, isLast: true });
      load = emptyLoad();
      return await feed.made;
    } catch (error) {
      await feed?.giveUp();
      throw error;
    } finally {
      removeSpools(load.leftovers);
    }
  }
}

/** The two ways to write one archive. */
interface Writing<Made> {
  here: (samples: AsyncIterable<Batch>) => Promise<Made>;
  there: (port: MessagePort) => Promise<Made>;
}

const emptyLoad = (): Load => ({ videos: [], leftovers: [], isLast: false });

/** The main thread's end of one archive that a thread writes. */
class Feed<Made> {
  readonly made: Promise<Made>;
  private readonly port: MessagePort;
  private sent: { leftovers: string[]; written: Promise<unknown> } | undefined;

  constructor(start: Writing<Made>['there']) {
    const { port1, port2 } = new MessageChannel();
    this.port = port1;
    this.made = start(port2).finally(() => port1.close());
    this.made.catch(() => undefined); // thrown by the next `send`
  }

  /** Waits until the load before it is written. */
  async send(load: Load): Promise<void> {
    await this.sent?.written;
    const written = new Promise((resolve, reject) => {
      this.port.once('message', resolve);
      this.made.catch(reject);
    });
    written.catch(() => undefined);
    this.sent = { leftovers: load.leftovers, written };
    this.port.postMessage(load);
  }

  /** Once this resolves, the thread writes no more. */
  async giveUp(): Promise<void> {
    this.port.postMessage(null);
    await this.made.catch(() => undefined);
    removeSpools(this.sent?.leftovers ?? []);
  }
}
