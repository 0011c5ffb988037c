// A manifest's video that is a member of an archive: how it is looked at, and how its bytes are reached.
import { createReadStream } from 'node:fs';
import { hasChildren } from '../../io/locations/hub.js';
import { chunksOf, untilAborted } from '../../io/bytes/chunks.js';
import { currentCall } from '../../io/call.js';
import { badInput } from '../../io/faults.js';
import { locate } from '../../io/locations/index.js';
import type { Location } from '../../io/locations/location.js';
import type { ArchiveCopies, ArchiveCopy } from './archive-copies.js';
import { indexInPlace } from './member-index.js';
import { memberOf } from './member-names.js';
import { archiveOf, lookAtVideo, type MemberVideo, UNREADABLE, type Video } from './video.js';

/** How many remote archives are listed before their turn, since each header takes a request. */
const ARCHIVES_AHEAD = 7;

const newLooks = (): Map<string, Promise<Video>> => new Map();
const newListings = (): Map<string, Promise<Set<string> | undefined>> => new Map();

/** The names of the objects that start with the archive's and `#`, and perhaps more. Undefined if that cannot be listed. */
function namesakesOf(archive: Location): Promise<Set<string> | undefined> {
  const listings = currentCall().once(newListings);
  const folder = locate(archive.folder!);
  const id = archive.name;
  const list = async (): Promise<Set<string> | undefined> =>
    hasChildren(folder) ? new Set(await folder.children(`${archive.fileName}#`)) : undefined;
  if (!listings.has(id))
    listings.set(
      id,
      list().catch(() => undefined),
    );
  return listings.get(id)!;
}

/** One listing saves a request for each member. */
async function mayBeObject(archive: Location, member: string): Promise<boolean> {
  if (!archive.isRemote || !archive.canList) return false;
  return (await namesakesOf(archive))?.has(`${archive.fileName}#${member.split('/')[0]}`) ?? true;
}

/** A remote archive is asked once, even if it is missing, and however many of its members are looked at together. */
function lookAtArchive({ name, isRemote }: Location): Promise<Video> {
  const looks = currentCall().once(newLooks);
  if (isRemote && !looks.has(name)) looks.set(name, lookAtVideo(name, name));
  return looks.get(name) ?? lookAtVideo(name, name);
}

/** `lookAtVideo`, for a manifest's name. A member has its archive's version, and no archive is read. */
export async function lookAtListed(id: string, name: string): Promise<Video> {
  const found = memberOf(name);
  if (!found) return lookAtVideo(id, name);
  const location = locate(found.archive);
  if (await mayBeObject(location, found.member)) {
    const whole = await lookAtVideo(id, name);
    if (whole.version !== UNREADABLE) return whole;
  }
  const { source, version, cost } = await lookAtArchive(location);
  const data = { kind: 'member', name: found.archive, member: found.member, archiveBytes: cost } as const;
  return { id, source: `${source}#${found.member}`, version, cost: 0, data };
}

/** A member that is read in place, or the bytes to make its copy from. */
export type Reached =
  | { video: Video }
  | {
      size: number;
      chunks(): AsyncIterable<Buffer>;
      /** Whether the bytes can be had only until the next member is reached. */
      isFleeting: boolean;
    };

/** Reaches the members among some videos, one after the other. The caller must close it. */
export class MemberReader {
  private copy: ArchiveCopy | undefined;
  /** One member of each remote archive whose turn is yet to come, in their order. */
  private readonly coming: MemberVideo[];

  constructor(
    members: readonly MemberVideo[],
    private readonly copies: ArchiveCopies,
    private readonly folder: string,
    private readonly signal: AbortSignal,
  ) {
    this.coming = members.filter(
      ({ data }, i) => data.name !== members[i - 1]?.data.name && locate(data.name).isRemote,
    );
  }

  async reach(video: MemberVideo): Promise<Reached> {
    const archive = archiveOf(video);
    const location = locate(archive.name);
    if (this.coming[0] === video) {
      this.coming.shift();
      for (const next of this.coming.slice(0, ARCHIVES_AHEAD)) indexInPlace(archiveOf(next)).catch(() => undefined); // thrown in its turn
    }
    // Opening a folder or a named pipe would hide the cause, or never end.
    if (video.version === UNREADABLE && !location.isRemote && !(await location.info()))
      throw badInput('its archive is not a file');
    const index = await untilAborted(indexInPlace(archive), this.signal);
    if (!index) return this.fromCopy(video);
    const { offset, size } = index.find(video.data.member);
    if (location.path !== undefined)
      return { video: { ...video, data: { kind: 'span', span: { path: location.path, offset, size } } } };
    const { signal } = this;
    async function* chunks(): AsyncGenerator<Buffer> {
      if (size === 0) return;
      const source = await location.open(archive.version, { start: offset, end: offset + size });
      yield* chunksOf({ ...source, read: () => untilAborted(source.read(), signal) });
    }
    return { size, chunks, isFleeting: false };
  }

  async close(): Promise<void> {
    if (this.copy) await this.copies.giveBack(this.copy);
  }

  private async fromCopy(video: MemberVideo): Promise<Reached> {
    const copy = this.copies.take(archiveOf(video), this.folder);
    await this.close();
    this.copy = copy;
    const { offset, size } = (await untilAborted(copy.index, this.signal)).find(video.data.member);
    async function* chunks(): AsyncGenerator<Buffer> {
      if (size > 0)
        yield* createReadStream(copy.path, { start: offset, end: offset + size - 1, highWaterMark: 1 << 20 });
    }
    return { size, chunks, isFleeting: true };
  }
}
