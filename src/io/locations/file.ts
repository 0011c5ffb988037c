// Local files and folders.
import * as fs from 'node:fs';
import { access, readdir, stat } from 'node:fs/promises';
import { basename, dirname, join, resolve } from 'node:path';
import { type ByteSource, fromStream } from '../bytes/chunks.js';
import { openRegularFile } from '../bytes/file-source.js';
import { ifExists, ignoreMissing } from '../errors.js';
import { concerning, rejectAsInput } from '../faults.js';
import { fileVersion, flushToDisk, inheritMode, removeTree, rename, statIfExists } from '../fs/files.js';
import { flushEntries } from '../fs/flush.js';
import { type Accept, findFiles } from '../fs/find.js';
import { type ByteSink, openPlainFile } from '../bytes/sink.js';
import { ownTemporary } from '../fs/temp-folder.js';
import { type Found, Location, type LocationInfo, type Place, type PublishSettings } from './location.js';

const READABLE_BY_ALL = 0o444;

/** An unreadable file has a version of its own, so that a job tries it again once it becomes readable. */
async function versionOf(path: string, stats: fs.Stats): Promise<string> {
  const isReadable =
    (stats.mode & READABLE_BY_ALL) === READABLE_BY_ALL ||
    (await access(path, fs.constants.R_OK).catch(() => false)) !== false;
  return isReadable ? fileVersion(stats) : `${fileVersion(stats)}!`;
}

async function createFile(name: string, flush: boolean, beforeCommit?: () => void): Promise<ByteSink> {
  const older = statIfExists(name);
  if (older && !older.isFile()) return openPlainFile(name);
  const path = older ? fs.realpathSync(name) : name;
  fs.mkdirSync(dirname(path), { recursive: true });
  const temporary = ownTemporary(dirname(path), basename(path));
  const file = await openPlainFile(temporary, flush);
  inheritMode(temporary, older);
  return {
    ...file,
    async commit(): Promise<void> {
      await file.commit();
      beforeCommit?.();
      rename(temporary, path);
      if (flush) flushToDisk(dirname(path));
    },
    async abort(): Promise<void> {
      await file.abort();
      fs.rmSync(temporary, { force: true });
    },
  };
}

const isTaken = (path: string): boolean => ifExists(() => fs.lstatSync(path, { throwIfNoEntry: false })) !== undefined;

export class FileLocation extends Location implements Place {
  readonly scheme = 'file';
  override readonly path: string;

  constructor(
    readonly label: string,
    private readonly cwd = '',
    readonly isOwn?: (child: string) => boolean,
  ) {
    super();
    this.path = resolve(cwd, label);
  }

  get name(): string {
    return this.path;
  }

  override async list(accept: Accept): Promise<Found[]> {
    const input = fs.existsSync(this.path) ? this.label : this.label.replace(/^file:(\/\/)?/, '');
    const files = await findFiles(input, this.cwd, accept);
    return files.map(({ path, treePath }) => ({ location: new FileLocation(path, this.cwd), treePath }));
  }

  override async info(): Promise<LocationInfo | undefined> {
    const stats = await stat(this.path).catch(rejectAsInput);
    return stats.isFile() ? { size: stats.size, version: await versionOf(this.path, stats) } : undefined;
  }

  async open(version?: string): Promise<ByteSource> {
    const stats = await stat(this.path).catch(rejectAsInput);
    return stats.isFile() ? openRegularFile(this.path, version) : fromStream(fs.createReadStream(this.path));
  }

  override create(fsync = false, beforeCommit?: () => void): Promise<ByteSink> {
    return createFile(this.path, fsync, beforeCommit).catch((error: unknown) => {
      throw concerning(`cannot write ${this.label}`, error);
    });
  }

  exists(): Promise<boolean> {
    return Promise.resolve(isTaken(this.path));
  }

  async children(prefix = ''): Promise<string[]> {
    return (await readdir(this.path).catch(ignoreMissing))?.filter((name) => name.startsWith(prefix)) ?? [];
  }

  remove(): Promise<void> {
    return Promise.resolve(fs.rmSync(this.path, { force: true }));
  }

  async publish(built: string, record: () => void, { fsync }: PublishSettings): Promise<void> {
    const { path, isOwn } = this;
    const present = isOwn && statIfExists(path)?.isDirectory() ? fs.readdirSync(path) : [];
    const holdsOthers = present.some((name) => !isOwn!(name));
    // One rename replaces a file, so that no moment has neither. A folder must be moved away first.
    const replaces = isTaken(path);
    const isInTheWay = replaces && [path, built].some((one) => statIfExists(one)?.isDirectory());
    const aside = isInTheWay && !holdsOthers ? `${built}.old` : undefined;
    if (holdsOthers) this.publishAmongOthers(built, present);
    else {
      fs.mkdirSync(dirname(path), { recursive: true });
      inheritMode(built, statIfExists(path));
      if (aside) rename(path, aside);
      rename(built, path);
    }
    // If a power cut undid the rename and not the record, that would vouch for the older result. A missing one is seen.
    if (!replaces) record();
    if (fsync) await flushEntries(holdsOthers ? path : dirname(path));
    if (replaces) record();
    if (aside) await removeTree(aside);
  }

  /** The folder stays, with the files that are not ours, and ours are exchanged one by one. */
  private publishAmongOthers(built: string, present: readonly string[]): void {
    const names = new Set(fs.readdirSync(built));
    for (const name of present) if (this.isOwn!(name) && !names.has(name)) fs.rmSync(join(this.path, name));
    for (const name of names) rename(join(built, name), join(this.path, name));
    fs.rmdirSync(built);
  }
}
