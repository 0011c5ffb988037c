// What one start of the program is to do, in files that Python's `shardmill.entries()` reads. They lie in the scratch
// folder, as the program's temporary files do, so nothing takes those for outputs and a rerun clears what a kill left.
import { existsSync, lstatSync, mkdirSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { attempt } from '../../io/errors.js';
import { readAt, removeTree, withFile } from '../../io/fs/files.js';
import { PRIVATE_MODE } from '../../job/store/format.js';
import { type Entries, entriesWhere, placeIn } from '../manifest/entries.js';
import type { Outputs } from '../outputs.js';

const VERSION = 1;
const NAMES_PER_WRITE = 4096;
const RECEIPT_BYTES = 8;

export class Handout {
  private readonly folder: string;
  /** Each entry's output, one to a line. No name holds a line break. */
  private readonly names: string;
  /** By place in `entries`: the output's ctime in nanoseconds, which the program notes once it has renamed it into place. */
  private readonly receipts: string;

  /** `lines` is a file in the scratch folder with the lines of just these entries. */
  constructor(
    private readonly outputs: Outputs,
    private readonly entries: Entries,
    private readonly lines: string,
  ) {
    this.folder = `${lines}.work`;
    this.names = join(this.folder, 'names');
    this.receipts = join(this.folder, 'receipts');
    mkdirSync(this.folder, { recursive: true });
    for (let at = 0; at < entries.length; at += NAMES_PER_WRITE) {
      const names = Array.from(entries.subarray(at, at + NAMES_PER_WRITE), outputs.nameOf);
      writeFileSync(this.names, `${names.join('\n')}\n`, { flag: at === 0 ? 'w' : 'a', mode: PRIVATE_MODE });
    }
  }

  /** The environment of the worker that takes every `step`th entry from `first`. */
  envOf(first: number, step: number): Record<string, string> {
    const { lines, names, receipts, folder: scratch, outputs } = this;
    const facts = { version: VERSION, lines, names, receipts, scratch, outputs: outputs.folder, first, step };
    return { SHARDMILL_ENTRIES: JSON.stringify(facts) };
  }

  /** Leaves out the entries whose files are as they were when the program renamed them into place. */
  withoutReceipts(some: Entries): Entries {
    if (some.length === 0 || !existsSync(this.receipts)) return some;
    return withFile(this.receipts, (fd) => entriesWhere(some, (entry) => !attempt(() => this.hasReceipt(fd, entry))));
  }

  remove(): Promise<void> {
    return removeTree(this.folder);
  }

  private hasReceipt(fd: number, entry: number): boolean {
    const place = placeIn(this.entries, entry);
    if (place < 0) return false;
    const stats = lstatSync(this.outputs.pathOf(entry), { bigint: true });
    return stats.isFile() && stats.ctimeNs === readAt(fd, place * RECEIPT_BYTES, RECEIPT_BYTES).readBigUInt64LE();
  }
}
