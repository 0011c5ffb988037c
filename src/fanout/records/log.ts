// The files in the job folder's `made`, which say what each output was made from. A line is one record, and a name's
// last record holds. Each writer appends to a file of its own, numbered after all that it has seen, so the order needs
// no clock and does not depend on the split into tasks.
import * as fs from 'node:fs';
import { join } from 'node:path';
import { errorCode } from '../../io/errors.js';
import { flushToDisk, listFolder, rename } from '../../io/fs/files.js';
import { linesOf } from '../../table/json-lines.js';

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

const folderOf = (jobFolder: string): string => join(jobFolder, 'made');
const filesOf = (jobFolder: string): string[] =>
  listFolder(folderOf(jobFolder))
    .filter((name) => /^\d+-/.test(name))
    .sort();

function nextPath(jobFolder: string, writer: string): string {
  const number = parseInt(filesOf(jobFolder).at(-1) ?? '0') + 1;
  return join(folderOf(jobFolder), `${String(number).padStart(9, '0')}-${writer}`);
}

export const countRecordFiles = (jobFolder: string): number => filesOf(jobFolder).length;

export const wasCompacted = (jobFolder: string): boolean => filesOf(jobFolder).some((name) => name.endsWith(COMPACTED));

/** Visits the records in order. If a compaction removes a file meanwhile, it starts again, which gives the same last records. */
export async function readRecords(
  jobFolder: string,
  visit: (record: OutputRecord) => void,
  signal?: AbortSignal,
): Promise<void> {
  const files = filesOf(jobFolder);
  try {
    for (const file of files)
      for await (const lines of linesOf(fs.createReadStream(join(folderOf(jobFolder), file)))) {
        signal?.throwIfAborted();
        for (const text of lines) {
          const found = RECORD.exec(text.toString());
          if (found) visit({ mark: found[1] as Mark, line: found[2], command: found[3], name: found[4] });
        }
      }
  } catch (error) {
    if (errorCode(error) !== 'ENOENT' || filesOf(jobFolder)[0] === files[0]) throw error;
    await readRecords(jobFolder, visit, signal);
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

/** Replaces all files with one that holds the records which `keeps` picks. Nobody else may be writing. */
export async function compactRecords(
  jobFolder: string,
  keeps: (record: OutputRecord) => boolean,
  assertClaim: () => void,
): Promise<void> {
  const older = filesOf(jobFolder);
  const writer = new RecordWriter(jobFolder, COMPACTED, join(folderOf(jobFolder), '.building'));
  fs.mkdirSync(folderOf(jobFolder), { recursive: true });
  fs.writeFileSync(writer.path, '');
  await readRecords(jobFolder, (record) => keeps(record) && writer.add(record));
  writer.flush();
  assertClaim();
  rename(writer.path, nextPath(jobFolder, COMPACTED));
  flushToDisk(folderOf(jobFolder));
  for (const name of older) fs.rmSync(join(folderOf(jobFolder), name), { force: true });
}
