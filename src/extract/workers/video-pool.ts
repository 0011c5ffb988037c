// Workers that decode videos, whatever they make of them. A long video is shared among them.
import { createReadStream, createWriteStream } from 'node:fs';
import { dirname } from 'node:path';
import { pipeline } from 'node:stream/promises';
import pLimit from 'p-limit';
import { mapLimited, usableCores } from '../../io/concurrency.js';
import type { Control } from '../../io/control.js';
import { FaultError } from '../../io/faults.js';
import { removeTree } from '../../io/fs/files.js';
import type { WorkerPool } from '../../io/pool/pool.js';
import { chooseDecoder, decoderPool } from '../../video/choose.js';
import { DEFAULT_STALL_SECONDS } from '../../video/decoder-options.js';
import type { Division } from '../../video/prune/divide.js';
import type { Selection } from '../../video/select/selection.js';
import type { ExtractTuning } from '../settings.js';
import { Prefetcher } from '../sources/prefetcher.js';
import { ScratchRoom, SMALL_AHEAD } from '../sources/scratch-room.js';
import type { FetchedVideo } from '../sources/stream.js';
import type { Video } from '../sources/video.js';

/** The smallest part of a video: about a second of work, or a tenth of that if workers would otherwise be idle. */
const MIN_PART_PIXELS = { busy: 5e8, idle: 5e7 };
/** Parts of equal size take unequal time, so there are enough for a quick worker to take more. */
const PARTS_PER_WORKER = 8;

interface VideoWork {
  entry: URL;
  /** What the workers' service starts with, besides the decoder. */
  settings: object;
  /** Without a `selection`, remote videos are fetched whole. */
  fetching: { keepTree: boolean; takesSidecars: boolean; selection?: Selection };
  /** How many there are to do. */
  videos: number;
}

export interface VideoPool<Service> {
  workers: number;
  /** How many videos to have under way, so that no worker waits for the network. */
  inFlight: number;
  calls: WorkerPool<Service>;
  division: Division;
  /** Copies go beside `scratch`, unless there is a --tmp-dir. */
  openPrefetcher(scratch: string): Prefetcher;
  /** Fetches a video that is no stream, if need be, for the length of `action`. */
  withFetched<T>(video: Video, scratch: string, action: (fetched: FetchedVideo) => Promise<T>): Promise<T>;
  /** Calls `decode` when it is the video's turn, and then releases its copy. It throws why a video could not be fetched. */
  inTurn<T>(fetched: FetchedVideo, signal: AbortSignal | undefined, decode: () => Promise<T>): Promise<T>;
  close(): Promise<void>;
}

/**
 * Gives what `extract` makes of each part, or undefined if one says that the video must be redone whole. With a `spool`,
 * each part gets a file of its own, and those are joined there.
 */
export async function runParts<Part, Made>(
  parts: readonly Part[],
  workers: number,
  spool: string | undefined,
  extract: (part: Part, file: string | undefined) => Promise<Made | null>,
): Promise<Made[] | undefined> {
  const later = spool === undefined ? [] : parts.slice(1).map((_, index) => `${spool}.${index + 1}`);
  try {
    const outcomes = await mapLimited(parts, workers, (part, index) => extract(part, later[index - 1] ?? spool));
    if (outcomes.includes(null)) return undefined;
    for (const path of later)
      await pipeline(createReadStream(path, { highWaterMark: 1 << 20 }), createWriteStream(spool!, { flags: 'a' }));
    return outcomes as Made[];
  } finally {
    for (const path of later) await removeTree(path);
  }
}

export async function startVideoPool<Service>(
  { entry, settings, fetching, videos }: VideoWork,
  tuning: Pick<ExtractTuning, 'workers' | 'stallTimeout' | 'decoder' | 'ffmpeg' | 'tmpDir'>,
  control: Control,
): Promise<VideoPool<Service>> {
  const decoding = { stallSeconds: tuning.stallTimeout ?? DEFAULT_STALL_SECONDS, decoder: await chooseDecoder(tuning) };
  const workers = tuning.workers ?? usableCores();
  const size = { most: workers, atOnce: Math.min(workers, Math.max(2, videos)), signal: control.signal };
  const calls = await decoderPool<Service>(entry, { ...settings, ...decoding }, size).start();
  const maxParts = videos < workers || workers > 1 ? PARTS_PER_WORKER * workers : 1;
  // The pool queues calls. This limits the videos under way, so that the parts of one go before the next video.
  const videoSlots = pLimit(workers);
  const prefetchSettings = { ...control, ...fetching, room: new ScratchRoom(workers), workers };
  const openPrefetcher = (scratch: string): Prefetcher =>
    new Prefetcher(tuning.tmpDir ?? dirname(scratch), prefetchSettings);
  return {
    workers,
    inFlight: workers + SMALL_AHEAD,
    calls,
    division: { maxParts, minPixels: MIN_PART_PIXELS[videos < workers ? 'idle' : 'busy'] },
    openPrefetcher,
    async withFetched(video, scratch, action) {
      const prefetcher = video.data.kind === 'remote' ? openPrefetcher(scratch) : undefined;
      try {
        return await action(prefetcher ? await prefetcher.fetch({ video }) : { video });
      } finally {
        await prefetcher?.close();
      }
    },
    async inTurn({ video, copy, error }, signal, decode) {
      if (error) throw error;
      if (video.data.kind === 'unreadable')
        throw new FaultError({ blame: 'input', message: video.data.damage, isTransient: video.data.isTransient });
      return videoSlots(() => {
        signal?.throwIfAborted();
        return decode();
      }).finally(() => copy?.release());
    },
    close: () => calls.close().finally(() => prefetchSettings.room.archives.close()),
  };
}
