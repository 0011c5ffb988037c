// Takes the videos out of an input that is read from front to back: a tar archive, or one video.
import { type ByteSource, chunksOf, peek } from '../../io/bytes/chunks.js';
import { RefusedError } from '../../io/errors.js';
import { badInput, FaultError, faultOf } from '../../io/faults.js';
import { BLOCK, fromBytesText, looksLikeTar, Type } from '../../tar/format/header.js';
import { type MemberEvent, memberEvents } from '../../tar/format/members.js';
import { isDotFile } from '../../tar/format/names.js';
import { VideoFilter } from '../../video/names.js';
import type { Excerpt } from '../../video/prune/indexed.js';
import { ArchiveLinks, leadsOutside } from './links.js';
import { describeOtherKind, isNamedArchive, memberId } from './naming.js';
import { collect, SidecarFilter } from '../captions/sidecars.js';
import { StreamSidecars } from '../captions/stream-sidecars.js';
import { FILE, type Sidecar, type StreamSource, type Video } from './video.js';

/** A temporary file that holds a video. */
export interface Copy {
  path: string;
  /** Removes it, which makes room for the next. */
  release(): void;
}

/** A video that is ready for a decoder, or the reason why it is not. */
export interface FetchedVideo {
  video: Video;
  /** Absent for a video that is read in place. */
  copy?: Copy;
  /** Set if the copy holds only a part. `fetchAll` makes it whole. */
  excerpt?: Excerpt & { fetchAll: () => Promise<void> };
  error?: unknown;
  /** Set if `video` is a stream that failed, so that any videos left in it are lost. */
  isStreamFailure?: boolean;
}

export interface StreamSettings {
  keepTree: boolean;
  takesSidecars: boolean;
  /** Default: true. */
  makesSamples?: boolean;
  store(chunks: AsyncIterable<Buffer>, size: number): Promise<{ copy: Copy; version: string }>;
  onLoneVideo(): void;
  onNotice?: (message: string) => void;
}

/** The bytes that a link leads to have passed by, or are yet to come. */
const cannotFollow = (target: string): string =>
  `it is a link to ${fromBytesText(target)}, which a stream cannot follow; pack it again with "tar --dereference --hard-dereference"`;

async function* dataOf(events: AsyncIterator<MemberEvent>): AsyncGenerator<Buffer> {
  for (let next; !(next = await events.next()).done && next.value !== 'ends';)
    yield (next.value as { data: Buffer }).data;
}

async function* videosInArchive(
  stream: Video & { data: StreamSource },
  source: ByteSource,
  settings: StreamSettings,
): AsyncGenerator<FetchedVideo> {
  const { stem, extensions, allowUnterminated = false } = stream.data;
  const filter = new VideoFilter(extensions);
  const isVideo = (name: string): boolean => filter.takes(name) && !isDotFile(name);
  const videoFor = (name: string, version = '', cost = 0): Video => {
    const member = fromBytesText(name);
    const id = memberId(stem, member, settings.keepTree);
    return { id, source: `${stream.source}#${member}`, version, cost, data: FILE };
  };
  const links = new ArchiveLinks();
  const sidecarFilter = new SidecarFilter(settings.takesSidecars);
  const sidecars = new StreamSidecars(sidecarFilter);
  const events = memberEvents(
    source,
    allowUnterminated,
    ({ type, name }) => type === Type.File && (isVideo(name) || sidecarFilter.takes(name)),
  );
  try {
    for await (const event of events) {
      if (event === 'ends' || !('begins' in event)) continue;
      const { type, name, link, size } = event.begins;
      const isLink = type === Type.HardLink || type === Type.SymbolicLink;
      if (isDotFile(name) || !(isLink || type === Type.File)) continue;
      if (type === Type.SymbolicLink) links.addLink(name, link);
      else links.addFile(name);
      if (!isVideo(name)) {
        const label = videoFor(name).source;
        filter.pass(label);
        let sidecar: Sidecar | undefined;
        if (sidecarFilter.takes(name))
          sidecar = isLink ? { damage: cannotFollow(link) } : { bytes: await collect(dataOf(events)) };
        sidecars.addOther({ name, label, sidecar });
        continue;
      }
      yield* sidecars.release();
      if (isLink) yield { video: videoFor(name), error: badInput(cannotFollow(link)) };
      else {
        const { copy, version } = await settings.store(dataOf(events), size);
        sidecars.hold(name, { video: videoFor(name, version, size), copy });
        if (!settings.takesSidecars) yield* sidecars.release();
      }
    }
    yield* sidecars.release();
  } finally {
    // A video that is still held when the stream fails is not used, since its caption may be in what is lost.
    for (const { copy } of sidecars.release()) copy?.release();
  }
  for (const { name, target } of links.lostFolders(stream.source, settings.onNotice))
    if (!isVideo(name)) yield { video: videoFor(name), error: badInput(leadsOutside(target)) };
  sidecars.finish();
  for (const notice of [filter.describe(), sidecarFilter.describe(settings.makesSamples)])
    if (notice) settings.onNotice?.(notice);
}

/** Gives the stream's videos, and closes it. It never throws: a failure is the last thing that it gives. */
export async function* videosInStream(
  stream: Video & { data: StreamSource },
  opening: Promise<ByteSource>,
  settings: StreamSettings,
): AsyncGenerator<FetchedVideo> {
  const { stem, ifEmpty } = stream.data;
  let last: string | undefined;
  try {
    const [head, source] = await peek(await opening, BLOCK);
    if (!isNamedArchive(stream) && !looksLikeTar(head)) {
      const otherKind = describeOtherKind(stream.source, head);
      if (otherKind) throw badInput(otherKind);
      settings.onLoneVideo();
      const { copy, version } = await settings.store(chunksOf(source), stream.cost);
      return yield { video: { ...stream, id: stem, version, data: FILE }, copy };
    }
    for await (const fetched of videosInArchive(stream, source, settings)) {
      last = fetched.video.source.slice(stream.source.length + 1);
      yield fetched;
    }
    if (last !== undefined) return;
    if (ifEmpty === 'warn') return settings.onNotice?.(`warning: no videos found in ${stream.source}`);
    const error =
      ifEmpty === 'refuse'
        ? new RefusedError(`no videos found in ${stream.source}`)
        : new Error('no videos found in it');
    yield { video: stream, error, isStreamFailure: true };
  } catch (error) {
    const fault = faultOf(error);
    const place = last === undefined ? '' : ` (after ${last})`;
    yield { video: stream, error: new FaultError({ ...fault, message: fault.message + place }), isStreamFailure: true };
  } finally {
    await opening.then(
      (source) => source.close(),
      () => undefined,
    );
  }
}
