// What was found in each video, kept out of the journal: that is read whole, and a million shots would not fit.
import { appendFileSync, mkdirSync, rmSync, statSync } from 'node:fs';
import { join } from 'node:path';
import { crc32 } from 'node:zlib';
import { ifExists } from '../../io/errors.js';
import { flushToDisk, listFolder, readAt, withFile } from '../../io/fs/files.js';

/** One line of JSON in a file. Its checksum shows a line that never reached the disk, so none needs a flush of its own. */
type Finding = [file: string, offset: number, size: number, crc: number];

/** One video, as the journal has it. It has a `finding` or an `error`. */
export interface Entry {
  /** As the table names it. */
  video: string;
  version: string;
  finding?: Finding;
  error?: string;
  /** Set if the error's cause may pass. */
  isTransient?: true;
  /** For a broken video, if it is known. */
  bytes?: number;
}

export class Findings {
  private readonly written = new Set<string>();

  constructor(private readonly folder: string) {}

  /** No two processes may add to one `file`. */
  add(file: string, found: object): Finding {
    const path = join(this.folder, file);
    const line = Buffer.from(`${JSON.stringify(found)}\n`);
    if (!this.written.has(path)) mkdirSync(this.folder, { recursive: true });
    this.written.add(path);
    appendFileSync(path, line);
    return [file, statSync(path).size - line.length, line.length, crc32(line)];
  }

  /** Whether the entry's finding, if it has one, is still there. */
  holds({ finding }: Entry): boolean {
    return !finding || this.lineOf(finding) !== undefined;
  }

  /** Undefined for a broken video. */
  read<Found>({ video, finding }: Entry): Found | undefined {
    const line = finding && this.lineOf(finding);
    if (finding && !line) throw new Error(`what was found in ${video} is lost; the same command looks at it again`);
    return line && (JSON.parse(line.toString()) as Found);
  }

  flush(): void {
    for (const path of this.written) ifExists(() => flushToDisk(path));
    if (this.written.size > 0) ifExists(() => flushToDisk(this.folder));
  }

  files(): string[] {
    return listFolder(this.folder);
  }

  /** Removes those of the `files` that no entry points to. */
  prune(files: readonly string[], entries: readonly Entry[]): void {
    const used = new Set(entries.map(({ finding }) => finding?.[0]));
    for (const file of files) if (!used.has(file)) rmSync(join(this.folder, file), { force: true });
  }

  private lineOf([file, offset, size, crc]: Finding): Buffer | undefined {
    const line = ifExists(() => withFile(join(this.folder, file), (fd) => readAt(fd, offset, size)));
    return line?.length === size && crc32(line) === crc ? line : undefined;
  }
}
