// Plain copies of the archives that can be read only from front to back, while a manifest wants their members in
// another order. A copy lasts while it is in use, and the last one to be given up stays for the next group of videos.
import { rm } from 'node:fs/promises';
import { openPlainFile } from '../../io/bytes/sink.js';
import { explainFull, TempFolder } from '../../io/fs/temp-folder.js';
import { type Archive, type MemberIndex, scanWhole } from './member-index.js';

export interface ArchiveCopy {
  id: string;
  path: string;
  /** Resolves when the copy is whole. */
  index: Promise<MemberIndex>;
  users: number;
  stopping: AbortController;
}

async function fill(archive: Archive, path: string, signal: AbortSignal): Promise<MemberIndex> {
  const file = await openPlainFile(path);
  try {
    const index = await scanWhole(archive, (bytes) => file.write(bytes), signal);
    await file.commit();
    return index;
  } finally {
    await file.abort();
  }
}

/** The caller must close it. */
export class ArchiveCopies {
  private readonly copies = new Map<string, ArchiveCopy>();
  private temp: TempFolder | undefined;

  /** `folder` must last until `close`. The caller must give the copy back. */
  take(archive: Archive, folder: string): ArchiveCopy {
    const id = `${archive.name}\0${archive.version}`;
    if (!this.copies.has(id)) {
      const path = (this.temp ??= new TempFolder(folder)).newFile();
      const stopping = new AbortController();
      const index = fill(archive, path, stopping.signal).catch((error) => Promise.reject(explainFull(error, folder)));
      index.catch(() => undefined); // thrown for each member
      this.copies.set(id, { id, path, index, users: 0, stopping });
    }
    const copy = this.copies.get(id)!;
    copy.users++;
    return copy;
  }

  async giveBack(copy: ArchiveCopy): Promise<void> {
    if (--copy.users === 0) await this.remove((other) => other !== copy && other.users === 0);
  }

  async close(): Promise<void> {
    await this.remove(() => true);
    await this.temp?.remove();
  }

  private async remove(isSpare: (copy: ArchiveCopy) => boolean): Promise<void> {
    const spare = [...this.copies.values()].filter(isSpare);
    for (const { id, stopping } of spare) {
      this.copies.delete(id);
      stopping.abort();
    }
    for (const { index, path } of spare) {
      await index.catch(() => undefined);
      await rm(path, { force: true });
    }
  }
}
