// Brings videos to the local disk shortly before they are decoded: remote files, and the videos in a stream or an archive.
import { setMaxListeners } from 'node:events';
import { rmSync } from 'node:fs';
import { crc32 } from 'node:zlib';
import { type ByteSource, chunksOf, untilAborted } from '../../io/bytes/chunks.js';
import { mapAhead } from '../../io/concurrency.js';
import { decompress } from '../../io/bytes/decompress.js';
import { locate } from '../../io/locations/index.js';
import { openPlainFile } from '../../io/bytes/sink.js';
import { explainFull, TempFolder } from '../../io/fs/temp-folder.js';
import type { Selection } from '../../video/select/selection.js';
import { fetchExcerpt, mayNeedOnlyPart } from './excerpt.js';
import { MemberReader } from './members.js';
import { type ScratchRoom, SMALL_AHEAD } from './scratch-room.js';
import { type Copy, type FetchedVideo, type StreamSettings, videosInStream } from './stream.js';
import { fileOf, isMember, isStream, type MemberVideo, selectionFor, UNREADABLE, type Video } from './video.js';

/** How many streams that each hold one video are started before their turn. */
const STREAMS_AHEAD = 7;

interface PrefetchSettings extends Omit<StreamSettings, 'store' | 'onLoneVideo'> {
  room: ScratchRoom;
  workers: number;
  /** Absent if every video is needed whole. */
  selection?: Selection;
  signal?: AbortSignal;
}

type Next = FetchedVideo | { fetching: Promise<FetchedVideo> };

/** Writes a file. Gives its content's version, which holds its checksum only with `sums`. */
export async function writeCopy(path: string, chunks: AsyncIterable<Buffer>, sums: boolean): Promise<string> {
  const file = await openPlainFile(path);
  let size = 0;
  let crc = 0;
  try {
    for await (const chunk of chunks) {
      await file.write(chunk);
      size += chunk.length;
      if (sums) crc = crc32(chunk, crc);
    }
    await file.commit();
    return `${size}-${crc}`;
  } finally {
    await file.abort();
  }
}

/** The caller must close it. */
export class Prefetcher {
  private readonly stopping = new AbortController();
  readonly signal: AbortSignal = this.stopping.signal;
  private readonly temp: TempFolder;
  private readonly releases = new Set<() => void>();
  private readonly sources = new Set<ByteSource>();

  constructor(
    private readonly folder: string,
    private readonly settings: PrefetchSettings,
  ) {
    this.temp = new TempFolder(folder);
    setMaxListeners(0, this.signal);
    settings.signal?.addEventListener('abort', this.stop);
  }

  readonly stop = (): void => this.stopping.abort(this.settings.signal?.reason ?? new Error('it is no longer needed'));

  /** The videos in order, with each stream's in its place. `lasting` is a scratch folder that outlasts the room. */
  async *fetchInOrder(videos: readonly Video[], lasting = this.folder): AsyncGenerator<FetchedVideo> {
    const { room, workers } = this.settings;
    const members = new MemberReader(videos.filter(isMember), room.archives, lasting, this.signal);
    const fetch = async (next: Next): Promise<FetchedVideo> => ('fetching' in next ? next.fetching : this.fetch(next));
    try {
      yield* mapAhead(this.expand(videos, members), workers + SMALL_AHEAD, fetch, this.stop);
    } finally {
      await members.close();
    }
  }

  /** Downloads a remote video. A local one comes back as it is. */
  async fetch(next: FetchedVideo): Promise<FetchedVideo> {
    const { video } = next;
    if (video.data.kind !== 'remote') return next;
    const { name } = video.data;
    const selection = this.settings.selection && selectionFor(video, this.settings.selection);
    return this.newCopy(video.cost, async (path) => {
      const fetchAll = async (): Promise<void> => {
        await writeCopy(path, chunksOf(await this.open(name, video.version)), false);
      };
      const isPart = selection && mayNeedOnlyPart(video, selection);
      const excerpt = isPart ? await fetchExcerpt(locate(name), video, path, selection, this.signal) : undefined;
      if (!excerpt) await fetchAll();
      return { video, excerpt: excerpt && { ...excerpt, fetchAll } };
    }).catch((error: unknown) => ({ video, error }));
  }

  async close(): Promise<void> {
    this.stop();
    this.settings.signal?.removeEventListener('abort', this.stop);
    await Promise.all([...this.sources].map((source) => source.close()));
    for (const release of this.releases) release();
    await this.temp.remove();
  }

  /** Room is asked for in the order of the videos, or later ones could hold all of it while they wait for their turn. */
  private async startMember(video: MemberVideo, members: MemberReader): Promise<Next> {
    const reached = await members.reach(video);
    if ('video' in reached) return reached;
    const fetching = this.newCopy(reached.size, async (path) => {
      await writeCopy(path, reached.chunks(), false);
      return { video };
    }).catch((error: unknown) => ({ video, error }));
    return reached.isFleeting ? fetching : { fetching };
  }

  private async *expand(videos: readonly Video[], members: MemberReader): AsyncGenerator<Next> {
    const opened = new Map<Video, Promise<ByteSource>>();
    const open = (video: Video): Promise<ByteSource> => {
      if (!opened.has(video)) opened.set(video, this.open(fileOf(video), video.version));
      opened.get(video)!.catch(() => undefined); // thrown when it is this stream's turn
      return opened.get(video)!;
    };
    for (const [index, video] of videos.entries()) {
      if (!isStream(video)) {
        yield isMember(video)
          ? await this.startMember(video, members).catch((error: unknown) => ({ video, error }))
          : { video };
        continue;
      }
      yield* videosInStream(video, open(video), {
        ...this.settings,
        store: (chunks, size) => this.newCopy(size, async (path) => ({ version: await writeCopy(path, chunks, true) })),
        // Streams are opened early only after a lone video: behind an archive, they could wait for hours.
        onLoneVideo(): void {
          for (const next of videos.slice(index + 1, index + 1 + STREAMS_AHEAD)) if (isStream(next)) void open(next);
        },
      });
      opened.delete(video);
    }
  }

  private async open(name: string, version: string): Promise<ByteSource> {
    const raw = await locate(name).open(version && version !== UNREADABLE ? version : undefined);
    let inner = raw;
    const source: ByteSource = {
      read: () => untilAborted(inner.read(), this.signal),
      close: async (): Promise<void> => {
        this.sources.delete(source);
        await inner.close();
      },
    };
    this.sources.add(source);
    try {
      inner = (await untilAborted(decompress(raw), this.signal)).source;
      return source;
    } catch (error) {
      await source.close();
      throw error;
    }
  }

  /** Waits for room, and has `fill` write the copy. */
  private async newCopy<T>(size: number, fill: (path: string) => Promise<T>): Promise<T & { copy: Copy }> {
    let free: (() => void) | undefined;
    let path: string | undefined;
    const release = (): void => {
      if (!this.releases.delete(release)) return;
      if (path) rmSync(path, { force: true });
      free!();
    };
    try {
      free = await this.settings.room.take(this.folder, size, this.signal);
      this.releases.add(release);
      path = this.temp.newFile();
      return { ...(await fill(path)), copy: { path, release } };
    } catch (error) {
      release();
      throw explainFull(error, this.folder);
    }
  }
}
