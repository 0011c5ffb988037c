// Makes every input something that can be read at any offset. A stream or a compressed archive is copied to disk
// first. Videos are a tenth the size of their frames, and this way all names are known, and checked, before any work.
import { mkdirSync, rmSync, statSync } from 'node:fs';
import { basename, join } from 'node:path';
import { crc32 } from 'node:zlib';
import { untilAborted } from '../../io/chunks.js';
import { compressionOf, decompress } from '../../io/decompress.js';
import { describeError, RefusedError } from '../../io/errors.js';
import { fileStamp, readAt, rename, withFile } from '../../io/files.js';
import { openPlainFile, ownTemporary } from '../../io/sink.js';
import { isFileName, openSource } from '../../io/source.js';
import { BLOCK, checksumHolds, fromBytesText, sumBlock } from '../../tar/header.js';
import { Listing, type Span } from '../../tar/listing.js';
import { isDotFile, isShardName } from '../../tar/names.js';
import { ArchiveError } from '../../tar/scanner.js';
import { isVideoName } from '../../video/names.js';

export interface StagingSettings {
  /** Where copies go. It may refuse. */
  folder(input: string): string;
  allowUnterminated: boolean;
  signal: AbortSignal | undefined;
}

/** What one input that is not plainly a video file holds. */
export interface Opened {
  /** `member` is absent if the input is itself the video. */
  videos: { member?: string; span: Span; stamp: string }[];
  /** Why there may be more. */
  damage?: string;
}

function headOf(path: string): Buffer {
  return withFile(path, (fd) => readAt(fd, 0, BLOCK));
}

function looksLikeTar(head: Buffer): boolean {
  return head.length === BLOCK && checksumHolds(head, 0, sumBlock(new DataView(head.buffer, head.byteOffset), 0));
}

/** The copy is named for its content, so a rerun makes the same plan. */
async function copyToDisk(
  name: string,
  folder: string,
  signal: AbortSignal | undefined,
): Promise<{ path: string; damage?: string }> {
  mkdirSync(folder, { recursive: true });
  const temporary = ownTemporary(folder, 'copy');
  const [file, raw] = [await openPlainFile(temporary), await openSource(name)];
  const opening = decompress(raw);
  let [size, crc, damage] = [0, 0, undefined as string | undefined];
  const read = (): Promise<Buffer | undefined> =>
    opening.then(({ source }) => source.read()).catch((error: unknown) => void (damage = describeError(error)));
  try {
    for (let chunk; (chunk = await untilAborted(read(), signal));) {
      await file.write(chunk);
      [size, crc] = [size + chunk.length, crc32(chunk, crc)];
    }
    await file.commit();
    const path = join(folder, `${size}-${crc}`);
    // Another run may be reading the same copy, and would take a new file for a change.
    if (statSync(path, { throwIfNoEntry: false })?.size !== size) rename(temporary, path);
    return { path, damage };
  } finally {
    await Promise.all([
      file.abort(),
      raw.close(),
      opening.then(
        ({ source }) => source.close(),
        () => undefined,
      ),
    ]);
    rmSync(temporary, { force: true });
  }
}

async function open(name: string, label: string, settings: StagingSettings): Promise<Opened> {
  const isInPlace = isFileName(name) && statSync(name).isFile() && !compressionOf(headOf(name));
  const { path, damage } = isInPlace
    ? { path: name, damage: undefined }
    : await copyToDisk(name, settings.folder(label), settings.signal);
  const stats = statSync(path);
  const stamp = isInPlace ? fileStamp(stats) : basename(path);
  if (!isShardName(label) && !looksLikeTar(headOf(path))) {
    return damage ? { videos: [], damage } : { videos: [{ span: { path, offset: 0, size: stats.size }, stamp }] };
  }
  const videos: Opened['videos'] = [];
  const listing = new Listing(
    path,
    (member, span) => {
      const isWhole = span.offset + span.size <= stats.size;
      if (isWhole && isVideoName(member) && !isDotFile(member))
        videos.push({ member: fromBytesText(member), span, stamp });
    },
    settings.allowUnterminated,
  );
  try {
    listing.scanAll();
    return { videos, damage };
  } catch (error) {
    if (!(error instanceof ArchiveError)) throw error;
    return {
      videos,
      damage: `${damage ?? error.message} (at byte ${error.offset}, after ${videos.at(-1)?.member ?? 'no whole video'})`,
    };
  }
}

export async function openInput(name: string, label: string, settings: StagingSettings): Promise<Opened> {
  try {
    return await open(name, label, settings);
  } catch (error) {
    settings.signal?.throwIfAborted();
    if (error instanceof RefusedError) throw error;
    const { code, path } = error as NodeJS.ErrnoException;
    if (code === 'ENOENT' && path !== name)
      throw new RefusedError(`another run on this output has removed the copy of ${label}; run the command again`);
    return { videos: [], damage: describeError(error) };
  }
}
