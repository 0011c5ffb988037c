// Walking a tree of folders. Links are followed, but never in a circle, and a folder that cannot be read throws.
import { type Dir, type Dirent, opendirSync, realpathSync, type Stats, statSync } from 'node:fs';
import { join } from 'node:path';
import { errorCode } from '../errors.js';

export interface FolderEntry {
  name: string;
  /** The type of the entry, or of what its link leads to. A link is dead if that cannot be reached. */
  type: 'file' | 'folder' | 'other' | 'dead link';
}

/** Orders text by UTF-16 code unit, the same in every locale. */
export function compareText(a: string, b: string): number {
  return a < b ? -1 : a > b ? 1 : 0;
}

const typeOf = (found: Dirent | Stats): FolderEntry['type'] =>
  found.isFile() ? 'file' : found.isDirectory() ? 'folder' : 'other';

function typeBehind(link: string): FolderEntry['type'] {
  try {
    return typeOf(statSync(link));
  } catch (error) {
    if (['ENOENT', 'ENOTDIR', 'ELOOP', 'EACCES'].includes(errorCode(error) ?? '')) return 'dead link';
    throw error;
  }
}

export class Folder {
  private readonly realPath: string;

  /** `prefix` is its path below the top of the walk: empty, or with a slash at its end. */
  constructor(
    readonly path: string,
    readonly prefix = '',
    private readonly parent?: Folder,
  ) {
    this.realPath = realpathSync.native(path);
  }

  /** Lists the folder in the file system's order, and in constant memory. */
  *entries(): Generator<FolderEntry> {
    let listing: Dir | undefined;
    try {
      listing = opendirSync(this.path, { bufferSize: 1024 });
      for (let found; (found = listing.readSync());) {
        const { name } = found;
        yield { name, type: found.isSymbolicLink() ? typeBehind(join(this.path, name)) : typeOf(found) };
      }
    } catch (error) {
      (error as NodeJS.ErrnoException).path ??= this.path; // some versions of Node leave it out
      throw error;
    } finally {
      listing?.closeSync();
    }
  }

  sortedEntries(): FolderEntry[] {
    return [...this.entries()].sort((a, b) => compareText(a.name, b.name));
  }

  /** Undefined for a link to this folder or to one above it. */
  enter(name: string): Folder | undefined {
    const child = new Folder(join(this.path, name), `${this.prefix}${name}/`, this);
    for (let above = child.parent; above; above = above.parent) if (above.realPath === child.realPath) return undefined;
    return child;
  }
}
