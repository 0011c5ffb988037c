// The files in the job folder's `made`, which say what each output was made from. A line is one record, and a name's
// last record holds. Each writer appends to a file of its own, numbered after all that it has seen, so the order needs
// no clock and does not depend on the split into tasks.
import * as fs from 'node:fs';
import { join } from 'node:path';
import { yieldToEventLoop } from '../../io/concurrency.js';
import { errorCode } from '../../io/errors.js';
import { flushToDisk, listFolder, rename } from '../../io/fs/files.js';

export const MARKS = { made: '+', started: '?', replaced: '!', forgotten: '-' } as const;
export type Mark = (typeof MARKS)[keyof typeof MARKS];

export interface OutputRecord {
  mark: Mark;
  /** Relative to the output folder. */
  name: string;
  /** For `made`: the hashes of the manifest line and of the command, 12 hex digits each. */
  line?: string;
  command?: string;
}

/** No name holds `//`, so it shows that a record was written to its end. */
const RECORD = /^([-+?!]) (?:(?<=\+ )(\w{12}) (\w{12}) )?([^\0]+)\/\/$/;
const COMPACTED = 'all';
const WRITE_CHARACTERS = 1 << 16;
const READ_BYTES = 1 << 16;

const folderOf = (jobFolder: string): string => join(jobFolder, 'made');
const filesOf = (jobFolder: string, writer?: string): string[] =>
  listFolder(folderOf(jobFolder))
    .filter((name) => /^\d+-/.test(name) && (writer === undefined || name.endsWith(`-${writer}`)))
    .sort();

function nextPath(jobFolder: string, writer: string): string {
  const number = parseInt(filesOf(jobFolder).at(-1) ?? '0') + 1;
  return join(folderOf(jobFolder), `${String(number).padStart(9, '0')}-${writer}`);
}

export const countRecordFiles = (jobFolder: string, writer?: string): number => filesOf(jobFolder, writer).length;

export const wasCompacted = (jobFolder: string): boolean => filesOf(jobFolder).some((name) => name.endsWith(COMPACTED));

/** One block serves the whole file. A line that outgrows it is no record, since no path is that long. */
async function readFile(path: string, visit: (record: OutputRecord) => void, signal?: AbortSignal): Promise<void> {
  const block = Buffer.allocUnsafeSlow(READ_BYTES);
  const fd = fs.openSync(path, 'r');
  try {
    for (let at = 0, length; (length = fs.readSync(fd, block, 0, READ_BYTES, at)) > 0;) {
      const end = block.lastIndexOf(10, length - 1) + 1 || length;
      for (const line of block.toString('utf8', 0, end).split('\n')) {
        const found = RECORD.exec(line);
        if (found) visit({ mark: found[1] as Mark, line: found[2], command: found[3], name: found[4] });
      }
      at += end;
      await yieldToEventLoop(signal);
    }
  } finally {
    fs.closeSync(fd);
  }
}

/**
 * Visits the records in order: all, or one writer's. If a compaction removes a file meanwhile, it starts again, which
 * gives the same last records.
 */
export async function readRecords(
  jobFolder: string,
  visit: (record: OutputRecord) => void,
  signal?: AbortSignal,
  writer?: string,
): Promise<void> {
  for (const file of filesOf(jobFolder, writer))
    try {
      await readFile(join(folderOf(jobFolder), file), visit, signal);
    } catch (error) {
      if (errorCode(error) !== 'ENOENT' || filesOf(jobFolder).includes(file)) throw error;
      return readRecords(jobFolder, visit, signal, writer);
    }
}

/** Appends to one file, which is made at the first record. */
export class RecordWriter {
  private text = '';
  private isNew = true;
  private isFlushed = true;
  readonly path: string;

  constructor(
    private readonly jobFolder: string,
    writer: string,
    path = nextPath(jobFolder, writer),
  ) {
    this.path = path;
  }

  add({ mark, name, line, command }: OutputRecord): void {
    this.text += line === undefined ? `${mark} ${name}//\n` : `${mark} ${line} ${command} ${name}//\n`;
    if (this.text.length > WRITE_CHARACTERS) this.write();
  }

  write(): void {
    if (this.text === '') return;
    fs.mkdirSync(folderOf(this.jobFolder), { recursive: true });
    fs.appendFileSync(this.path, this.text);
    this.text = '';
    this.isFlushed = false;
  }

  flush(): void {
    this.write();
    if (this.isFlushed) return;
    for (const path of this.isNew ? [this.path, folderOf(this.jobFolder), this.jobFolder] : [this.path])
      flushToDisk(path);
    this.isNew = false;
    this.isFlushed = true;
  }
}

/**
 * Replaces all files, or those of `node`, with one that holds what `rewrite` gives for each record. Nobody else may be
 * writing to them. With no `rewrite`, no record stays.
 */
export async function compactRecords(
  jobFolder: string,
  node: string | undefined,
  rewrite: ((record: OutputRecord) => OutputRecord | undefined) | undefined,
  assertClaim: () => void,
): Promise<void> {
  const older = filesOf(jobFolder, node);
  const name = node ?? COMPACTED;
  const writer = new RecordWriter(jobFolder, name, join(folderOf(jobFolder), `.building-${name}`));
  fs.mkdirSync(folderOf(jobFolder), { recursive: true });
  fs.writeFileSync(writer.path, '');
  const visit = (record: OutputRecord): void => {
    const kept = rewrite?.(record);
    if (kept) writer.add(kept);
  };
  if (rewrite) await readRecords(jobFolder, visit, undefined, node);
  writer.flush();
  assertClaim();
  rename(writer.path, nextPath(jobFolder, name));
  flushToDisk(folderOf(jobFolder));
  for (const file of older) fs.rmSync(join(folderOf(jobFolder), file), { force: true });
}
