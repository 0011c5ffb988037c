// Where the members of a tar archive are, for a manifest that names them one by one.
import { normalize } from 'node:path';
import { buffer } from 'node:stream/consumers';
import { type ByteSource, chunksOf } from '../../io/bytes/chunks.js';
import { compressionOf, decompress } from '../../io/bytes/decompress.js';
import { openRanges, type Span } from '../../io/bytes/ranges.js';
import { currentCall } from '../../io/call.js';
import { yieldToEventLoop } from '../../io/concurrency.js';
import { badInput, faultOf } from '../../io/faults.js';
import { locate } from '../../io/locations/index.js';
import { BLOCK, fromBytesText, toBytesText, Type } from '../../tar/format/header.js';
import { ArchiveError, type Entry, Scanner } from '../../tar/format/scanner.js';
import { ArchiveLinks, leadsOutside } from './links.js';

export interface Archive {
  name: string;
  /** Undefined if it has none. */
  version: string | undefined;
  size: number;
}

type Place = Omit<Span, 'path'>;

/** How many archives' indexes a call keeps. Videos come in the order of their names, so only neighbours are needed. */
const KEPT_INDEXES = 64;
/** The first look reaches over a header and its sidecars. Each later one doubles while members are small. */
const LOOK_BYTES = 16 << 10;
const MAX_LOOK_BYTES = { disk: LOOK_BYTES, network: 8 << 20 };
/** Reading this much takes no longer than a request does. */
const SMALL_BYTES = 1 << 20;
const LOOKS_PER_TURN = 256;

const nothing = (): void => undefined;

export class MemberIndex {
  readonly scanner = new Scanner(
    { begin: (entry) => this.add(entry), data: nothing, end: nothing, endArchive: nothing },
    true,
  );
  private readonly places = new Map<string, Place>();
  private readonly targets = new Map<string, string>();
  private readonly links = new ArchiveLinks();
  private size = 0;
  private damage: string | undefined;

  /** `scan` feeds the scanner, after which `size` is the archive's. The members before any damage can still be found. */
  async fill(scan: () => Promise<void>, size: () => number): Promise<this> {
    try {
      await scan();
      this.scanner.finish();
    } catch (error) {
      if (!(error instanceof ArchiveError)) throw error;
      this.damage = `${error.message} (at byte ${error.offset})`;
    }
    this.size = size();
    return this;
  }

  /** Of several members with one name it gives the last, as tar does. */
  find(member: string): Place {
    const name = normalize(toBytesText(member));
    const place = this.places.get(this.links.follow(name) ?? '');
    if (place && place.offset + place.size <= this.size) return place;
    if (this.damage) throw badInput(`its archive cannot be read that far: ${this.damage}`);
    const target = this.targets.get(name);
    throw badInput(target ? leadsOutside(target) : `its archive has no member ${fromBytesText(name)}`, 'ENOENT');
  }

  private add({ type, name, link, dataOffset: offset, size }: Entry): boolean {
    const place = type === Type.HardLink ? this.places.get(normalize(link)) : type === Type.File && { offset, size };
    if (place) this.places.set(normalize(name), place);
    if (type === Type.SymbolicLink) {
      this.links.addLink(name, link);
      this.targets.set(normalize(name), link);
    }
    return false;
  }
}

type ReadAt = (start: number, length: number) => Buffer | Promise<Buffer>;

function scanHeaders(read: ReadAt, head: Buffer, size: number, most: number): Promise<MemberIndex> {
  const index = new MemberIndex();
  const { scanner } = index;
  const scan = async (): Promise<void> => {
    scanner.push(head);
    for (let length = LOOK_BYTES, looks = 1; scanner.offset < size; looks++) {
      const { skippable } = scanner;
      if (scanner.offset + skippable > size) throw new ArchiveError('it is cut short inside a member', size);
      if (skippable > 0) scanner.skip();
      length = skippable < SMALL_BYTES ? Math.min(most, 2 * length) : LOOK_BYTES;
      if (scanner.offset === size) return;
      const bytes = await read(scanner.offset, length);
      if (bytes.length === 0) return;
      scanner.push(bytes);
      if (looks % LOOKS_PER_TURN === 0) await yieldToEventLoop(currentCall().control.signal);
    }
  };
  return index.fill(scan, () => size);
}

async function scanInPlace({ name, version, size }: Archive): Promise<MemberIndex | undefined> {
  const location = locate(name);
  if (location.path !== undefined) {
    const file = openRanges({ path: location.path });
    try {
      const head = file.read(0, BLOCK);
      const read: ReadAt = (start, length) => file.read(start, length);
      return compressionOf(head) ? undefined : await scanHeaders(read, head, file.size, MAX_LOOK_BYTES.disk);
    } finally {
      file.close();
    }
  }
  if (version === undefined || size === 0) return undefined;
  const read = async (start: number, length: number): Promise<Buffer> =>
    buffer(chunksOf(await location.open(version, { start, end: Math.min(size, start + length) })));
  // A server may be unable to send parts.
  const head = await read(0, LOOK_BYTES).catch((error: unknown) => {
    const { blame, isTransient } = faultOf(error);
    if (blame !== 'input' || isTransient) throw error;
    return undefined;
  });
  return !head || compressionOf(head) ? undefined : scanHeaders(read, head, size, MAX_LOOK_BYTES.network);
}

/**
 * Reads an archive from front to back, and gives its plain bytes to `keep`. A fault in its compression fails all its
 * members, since only the checksum at its end vouches for them.
 */
export async function scanWhole(
  { name, version }: Archive,
  keep?: (bytes: Buffer) => Promise<void>,
  signal = currentCall().control.signal,
): Promise<MemberIndex> {
  const raw = await locate(name).open(version);
  let source: ByteSource = raw;
  const stop = (): void => void source.close();
  signal?.addEventListener('abort', stop);
  try {
    ({ source } = await decompress(raw));
    const index = new MemberIndex();
    let size = 0;
    let damage: unknown;
    const scan = async (): Promise<void> => {
      for (let chunk; (chunk = await source.read()); size += chunk.length) {
        signal?.throwIfAborted();
        await keep?.(chunk);
        try {
          if (!damage) index.scanner.push(chunk);
        } catch (error) {
          damage = error;
        }
      }
      if (damage) throw damage;
    };
    return await index.fill(scan, () => size);
  } finally {
    signal?.removeEventListener('abort', stop);
    await Promise.all([source.close(), raw.close()]);
  }
}

const newIndexes = (): Map<string, Promise<MemberIndex | undefined>> => new Map();

/** A failure is kept too, so that it is not met again for each member. */
function once(scan: (archive: Archive) => Promise<MemberIndex | undefined>, archive: Archive): ReturnType<typeof scan> {
  const indexes = currentCall().once(newIndexes);
  const id = [scan.name, archive.name, archive.version].join('\0');
  const index = indexes.get(id) ?? scan(archive);
  indexes.delete(id);
  indexes.set(id, index);
  if (indexes.size > KEPT_INDEXES) indexes.delete(indexes.keys().next().value!);
  return index;
}

/** From its headers alone. Undefined if the archive can be read only from front to back. */
export const indexInPlace = (archive: Archive): Promise<MemberIndex | undefined> => once(scanInPlace, archive);

export const indexOf = async (archive: Archive): Promise<MemberIndex> =>
  (await indexInPlace(archive)) ?? (await once(scanWhole, archive))!;
