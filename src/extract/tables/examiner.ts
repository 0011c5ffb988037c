// Has the workers look at the videos of one input, and stores what they find.
import pLimit from 'p-limit';
import { mapAhead } from '../../io/concurrency.js';
import type { Control } from '../../io/control.js';
import { concerning, faultOf } from '../../io/faults.js';
import { compareText } from '../../io/fs/folders.js';
import { secondsSince } from '../../job/run/report.js';
import type { FetchedVideo } from '../sources/stream.js';
import { isStream, type Video } from '../sources/video.js';
import { bytesOf } from '../workers/bytes.js';
import { TABLES_WORKER } from '../workers/entry.js';
import type { TablesService } from '../workers/tables-service.js';
import { startVideoPool, type VideoPool } from '../workers/video-pool.js';
import type { Entry, Findings } from './findings.js';
import { publicNameOf } from './names.js';
import type { Subject, TableSettings, TableTuning } from './subject.js';

const STREAMS_AT_ONCE = 8;

export interface Examination extends Control {
  subject: Subject;
  settings: TableSettings;
  tuning: TableTuning;
  findings: Findings;
  /** How many inputs there are. */
  inputs: number;
  onVideo?: (isBroken: boolean) => void;
}

interface Place {
  /** An unused path. Any path that starts with it is free too. */
  scratch: string;
  /** The file for the findings. */
  file: string;
  /** What earlier runs found in this input. A video that has not changed since is not decoded. */
  earlier?: readonly Entry[];
}

/** The extractor's advice is for `frames`, whose flags these commands lack. */
const withoutAdvice = (message: string): string =>
  message.replace(/ \(--allow-damaged [^)]*\)/, '').replace(/^none of its frames is selected.*/, 'it has no frames');

/** The caller must close it. */
export class Examiner {
  private readonly streamSlots = pLimit(STREAMS_AT_ONCE);

  private constructor(
    private readonly work: Examination,
    readonly pool: VideoPool<TablesService>,
  ) {}

  static async start(work: Examination): Promise<Examiner> {
    const { signal, onNotice, tuning, inputs: videos } = work;
    work.subject.onStart?.(work);
    const fetching = { keepTree: false, takesSidecars: false, makesSamples: false };
    const poolWork = { entry: TABLES_WORKER, settings: {}, fetching, videos };
    return new Examiner(work, await startVideoPool(poolWork, tuning, { signal, onNotice }));
  }

  /** A broken video is an entry, and a fault of the machine is thrown. `seconds` leaves out the wait for a worker. */
  async examine(input: Video, place: Place): Promise<{ entries: Entry[]; seconds: number }> {
    const known = new Map(place.earlier?.map((entry) => [entry.video, entry]));
    let started: number | undefined;
    const look = async (fetched: FetchedVideo, scratch: string, signal?: AbortSignal): Promise<Entry> => {
      const { video, copy } = fetched;
      const name = publicNameOf(input) + video.source.slice(input.source.length);
      const entry = { video: name, version: video.version };
      const older = known.get(name);
      const { subject, settings, findings } = this.work;
      try {
        if (!fetched.error && video.version && older?.version === video.version && findings.holds(older)) return older;
        const found = await this.pool.inTurn(fetched, signal, () => {
          started ??= performance.now();
          return subject.examine(this.pool, bytesOf({ video, copy: copy?.path }), scratch, settings);
        });
        return { ...entry, finding: findings.add(place.file, found) };
      } catch (error) {
        signal?.throwIfAborted();
        const { blame, message, isTransient } = faultOf(error);
        // A server that is down says nothing about its videos.
        const isBroken = blame === 'input' && (!isTransient || this.work.tuning.onError === 'skip');
        if (!isBroken) throw video.source === input.source ? error : concerning(name, error);
        return { ...entry, error: withoutAdvice(message), isTransient, bytes: video.cost || undefined };
      } finally {
        copy?.release();
      }
    };
    const entries = isStream(input)
      ? await this.streamSlots(() => this.readStream(input, place.scratch, look))
      : [
          this.count(
            await this.pool.withFetched(input, place.scratch, (one) => look(one, place.scratch, this.work.signal)),
          ),
        ];
    return { entries, seconds: secondsSince(started ?? performance.now()) };
  }

  private async readStream(
    stream: Video,
    scratch: string,
    look: (fetched: FetchedVideo, scratch: string, signal: AbortSignal) => Promise<Entry>,
  ): Promise<Entry[]> {
    const prefetcher = this.pool.openPrefetcher(scratch);
    const entries = new Map<string, Entry>();
    let count = 0;
    const lookAtNext = (fetched: FetchedVideo): Promise<Entry> =>
      look(fetched, `${scratch}-${count++}`, prefetcher.signal);
    try {
      const fetching = prefetcher.fetchInOrder([stream]);
      for await (const entry of mapAhead(fetching, 3 * this.pool.workers, lookAtNext, prefetcher.stop)) {
        const { video, version } = entry;
        const twice = { video, version, error: 'the archive holds several videos of this name' };
        entries.set(video, this.count(entries.has(video) ? twice : entry));
      }
    } finally {
      await prefetcher.close();
    }
    return [...entries.values()].sort((a, b) => compareText(a.video, b.video));
  }

  private count(entry: Entry): Entry {
    this.work.onVideo?.(entry.error !== undefined);
    return entry;
  }
}
