// What became of each item: one JSON line per event, in one file per task, so that no file has two writers.
import * as fs from 'node:fs';
import { join } from 'node:path';
import { ifExists } from '../../io/errors.js';
import { listFolder, parseJson, readAt } from '../../io/fs/files.js';

interface Entry {
  id: string;
  source: string;
  version: string;
  /** Milliseconds since 1970. */
  at: number;
}

export type DoneRecord<Result = unknown> = Entry & { state: 'done'; seconds: number; runId?: string; result: Result };

/** What is at the item's result path may be replaced, and does not count as done. Of a folder, only `files` may. */
type ReplaceRecord = Entry & { state: 'replace'; files?: string[]; result?: unknown };

export type JournalRecord = DoneRecord | ReplaceRecord | (Entry & { state: 'failed'; cause: string });

/** An item's records, folded. */
interface History {
  /** The latest record that makes the result path this job's. */
  owner?: JournalRecord;
  /** Why the latest attempt failed. */
  cause?: string;
}

export type Histories = Map<string, History>;

/** The lines of a journal in any format. One that a kill or a full disk cut is passed over, which leaves its item unfinished. */
export function readLines<Line>(path: string): Line[] {
  const bytes = ifExists(() => fs.readFileSync(path)) ?? Buffer.alloc(0);
  const lines: Line[] = [];
  for (let start = 0, end = 0; start < bytes.length; start = end + 1) {
    end = bytes.indexOf('\n', start);
    if (end < 0) end = bytes.length;
    const line = end > start ? parseJson<Line>(bytes.toString('utf8', start, end)) : undefined;
    if (line) lines.push(line);
  }
  return lines;
}

function isWhole(record: JournalRecord): boolean {
  if (typeof record.id !== 'string' || typeof record.version !== 'string' || !Number.isFinite(record.at)) return false;
  return { done: 'result' in record, failed: 'cause' in record, replace: true }[record.state];
}

export const readRecords = (path: string): JournalRecord[] => readLines<JournalRecord>(path).filter(isWhole);

export function readJournal(path: string, histories: Histories = new Map()): Histories {
  for (const record of readRecords(path)) {
    const owner = histories.get(record.id)?.owner;
    histories.set(record.id, record.state === 'failed' ? { owner, cause: record.cause } : { owner: record });
  }
  return histories;
}

/** Every journal of one generation of the plan. */
export function readAllJournals(generation: string): Histories {
  const histories: Histories = new Map();
  const folder = join(generation, 'journal');
  for (const name of listFolder(folder)) if (name.endsWith('.jsonl')) readJournal(join(folder, name), histories);
  return histories;
}

export class JournalWriter {
  private readonly fd: number;
  private mayBeTorn: boolean;

  constructor(path: string) {
    this.fd = fs.openSync(path, 'a+');
    const { size } = fs.fstatSync(this.fd);
    this.mayBeTorn = size > 0 && readAt(this.fd, size - 1, 1).toString() !== '\n';
  }

  append(record: JournalRecord): void {
    const line = `${this.mayBeTorn ? '\n' : ''}${JSON.stringify(record)}\n`;
    this.mayBeTorn = true;
    fs.writeFileSync(this.fd, line);
    this.mayBeTorn = false;
  }

  /** Flushes, since a completion marker must never be on disk before the records that it vouches for. */
  close(): void {
    try {
      fs.fsyncSync(this.fd);
    } finally {
      fs.closeSync(this.fd);
    }
  }
}

export function writeJournal(path: string, records: readonly JournalRecord[]): void {
  if (records.length === 0) return;
  const journal = new JournalWriter(path);
  try {
    for (const record of records) journal.append(record);
  } finally {
    journal.close();
  }
}
