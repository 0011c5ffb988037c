// What a thread of archive-writers.ts does: it lays videos out as samples, and writes those to an archive.
// For a rerun, it first takes them out of the old one.
import { on, setMaxListeners } from 'node:events';
import type { MessagePort } from 'node:worker_threads';
import { inCall } from '../../io/call.js';
import { yieldToEventLoop } from '../../io/concurrency.js';
import type { WorkerContext } from '../../io/pool/serve.js';
import { buildShards, type BuiltShard, type ShardOrder } from '../../tar/output/build.js';
import type { Output } from '../../tar/output/names.js';
import { writeSingle } from '../../tar/output/single.js';
import type { MeasuredShard } from '../../tar/output/written.js';
import { layOut, type LayoutSettings, type Spooled } from '../outputs/layout.js';
import { recover, type RecoveryOrder, type Taken } from '../outputs/recovery.js';
import { removeSpools } from './spool.js';

/** A message with an archive's next videos. The thread answers once it has written them and removed the `leftovers`. */
export interface Load {
  videos: Spooled[];
  leftovers: string[];
  isLast: boolean;
}

export interface SingleOrder {
  output: Output;
  fsync?: boolean;
  isForIndex?: boolean;
}

/** The videos come through the port. After a null in place of a load, the archive is given up. */
export interface ArchiveService {
  buildShards(port: MessagePort, order: ShardOrder): Promise<BuiltShard[]>;
  writeSingle(port: MessagePort, order: SingleOrder): Promise<MeasuredShard>;
  /** Its port takes notices back. */
  recover(port: MessagePort, order: RecoveryOrder): Promise<Taken[]>;
}

async function* videosFrom(port: MessagePort, signal: AbortSignal): AsyncGenerator<Spooled> {
  for await (const [load] of on(port, 'message', { signal }) as AsyncIterable<[Load | null]>) {
    if (!load) throw new Error('the archive was given up');
    for (const video of load.videos) {
      yield video;
      await yieldToEventLoop(signal);
    }
    removeSpools(load.leftovers);
    if (load.isLast) return;
    port.postMessage(undefined);
  }
}

export function startArchiveService(settings: LayoutSettings, { signal }: WorkerContext): ArchiveService {
  setMaxListeners(0, signal); // every archive listens
  const samplesFrom = (port: MessagePort): ReturnType<typeof layOut> => layOut(videosFrom(port, signal), settings);
  return {
    buildShards: (port, order) => buildShards(samplesFrom(port), order, { signal }),
    writeSingle: (port, order) => writeSingle(samplesFrom(port), order.output, { ...order, signal }),
    recover: (port, order) =>
      inCall({ signal, onNotice: (words) => port.postMessage(words) }, () => recover(order, settings.settings, signal)),
  };
}
