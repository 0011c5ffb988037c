// Local files: reading them, removing them, and writing them so that they appear whole or not at all.
import { randomBytes } from 'node:crypto';
import * as fs from 'node:fs';
import { basename, dirname, join } from 'node:path';
import { attempt, errorCode, ifExists } from '../errors.js';

/** A hidden, unused name beside `path`, and so on the same file system. */
export const temporaryName = (path: string): string =>
  join(dirname(path), `.${basename(path).slice(0, 60)}.${randomBytes(6).toString('hex')}.tmp`);

/** Some file systems cannot flush a folder. */
export function ignoreUnflushable(error: unknown): void {
  if (errorCode(error) !== 'EINVAL') throw error;
}

/** Flushes a file or a folder's entries to disk. */
export function flushToDisk(path: string): void {
  const fd = fs.openSync(path, 'r');
  try {
    fs.fsyncSync(fd);
  } catch (error) {
    ignoreUnflushable(error);
  } finally {
    fs.closeSync(fd);
  }
}

/** Renames. On NFS a retried rename can report an error though it worked, so the outcome decides. */
export function rename(from: string, to: string): void {
  try {
    fs.renameSync(from, to);
  } catch (error) {
    if (errorCode(error) !== 'ENOENT' || fs.existsSync(from) || !fs.existsSync(to)) throw error;
  }
}

/** Gives a new file or folder the mode and the group of the one that it is to replace, as far as we may. */
export function inheritMode(path: string, older: fs.Stats | undefined): void {
  try {
    if (!older || older.isDirectory() !== fs.statSync(path).isDirectory()) return;
    fs.chmodSync(path, older.mode & 0o7777);
    fs.chownSync(path, -1, older.gid);
  } catch (error) {
    if (!['EPERM', 'ENOTSUP', 'EINVAL'].includes(errorCode(error) ?? '')) throw error;
  }
}

export const statIfExists = (path: string): fs.Stats | undefined =>
  ifExists(() => fs.statSync(path, { throwIfNoEntry: false }));

/** Replaces a small file atomically, and by default flushes it to disk. Without a `mode`, it keeps the one that it had. */
export function writeDurably(
  path: string,
  content: string | Uint8Array,
  { flush = true, mode }: { flush?: boolean; mode?: fs.Mode } = {},
): void {
  const temporary = temporaryName(path);
  try {
    fs.writeFileSync(temporary, content, { flush, mode });
    if (mode === undefined) inheritMode(temporary, statIfExists(path));
    rename(temporary, path);
  } catch (error) {
    fs.rmSync(temporary, { force: true });
    throw error;
  }
  if (flush) flushToDisk(dirname(path));
}

/** The names in a folder; none if it does not exist. */
export function listFolder(path: string): string[] {
  return ifExists(() => fs.readdirSync(path)) ?? [];
}

/** Removes a file or a tree, if it exists. */
export async function removeTree(path: string): Promise<void> {
  await fs.promises.rm(path, { recursive: true, force: true, maxRetries: 3 });
}

/** Removes a folder that others may still be using, if it is empty. One that is in use or gone is no error. */
export const removeIfEmpty = (path: string): void => attempt(() => fs.rmdirSync(path));

/** The nearest of `path` and its parents that exists. */
export function nearestExisting(path: string): string {
  return fs.existsSync(path) || dirname(path) === path ? path : nearestExisting(dirname(path));
}

/** The bytes that this user may still write where `path` is, or will be. */
export function freeBytes(path: string): number {
  const { bavail, bsize } = fs.statfsSync(nearestExisting(path));
  return bavail * bsize;
}

/** Whether `path` can be written to, or made. */
export function canWrite(path: string): boolean {
  try {
    const existing = nearestExisting(path);
    fs.accessSync(existing, fs.constants.W_OK);
    return fs.statSync(existing).isDirectory();
  } catch {
    return false;
  }
}

/** Reads `length` bytes at `position`; fewer only at the end of the file. */
export function readAt(fd: number, position: number, length: number, into?: Buffer): Buffer {
  const bytes = into && into.length >= length ? into : Buffer.allocUnsafe(length);
  let filled = 0;
  while (filled < length) {
    const count = fs.readSync(fd, bytes, filled, length - filled, position + filled);
    if (count === 0) break;
    filled += count;
  }
  return bytes.subarray(0, filled);
}

let copyBlock: Buffer | undefined;

/** Appends `length` bytes of one open file to another. */
export function copyRange(from: number, position: number, length: number, to: number): void {
  copyBlock ??= Buffer.allocUnsafeSlow(1 << 20);
  for (const end = position + length; position < end;) {
    const count = fs.readSync(from, copyBlock, 0, Math.min(copyBlock.length, end - position), position);
    if (count === 0) throw new Error('an input got shorter while it was read');
    fs.writeFileSync(to, copyBlock.subarray(0, count));
    position += count;
  }
}

/** Opens a file, by default for reading, for the length of one call. */
export function withFile<T>(path: string, action: (fd: number) => T, flags = 'r'): T {
  const fd = fs.openSync(path, flags);
  try {
    return action(fd);
  } finally {
    fs.closeSync(fd);
  }
}

/** Changes whenever the file's content is likely to have changed. */
export function fileVersion(stats: fs.Stats): string {
  return `${stats.size}@${Math.floor(stats.mtimeMs)}`;
}

/** Undefined for null, and for text that is not JSON, such as a record that was cut short. */
export const parseJson = <T>(text: string): T | undefined => attempt(() => JSON.parse(text) as T | null) ?? undefined;

/** A small record of ours. One that is missing or cut gives undefined, and one that cannot be read throws. */
export const readJson = <T>(path: string): T | undefined =>
  parseJson(ifExists(() => fs.readFileSync(path, 'utf8')) ?? '');
