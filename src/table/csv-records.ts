// Cuts CSV into records. It reads as csv-parse does with `relax_quotes` and any line ending, and is several times as fast.
import { isUtf8 } from 'node:buffer';
import { MAX_ROW_BYTES } from './row.js';

const [LINE_FEED, RETURN, QUOTE] = [0x0a, 0x0d, 0x22];
const BYTE_ORDER_MARK = '\xef\xbb\xbf';

export class UnendedRecord extends Error {}

/**
 * `strays` is undefined if the record is one line. Else it has the columns whose opening quote has no proper closing
 * one. Those cells keep their quotes.
 */
export type OnRecord = (record: string[], strays: number[] | undefined) => void;

/** Finds a character, and searches no stretch of the text twice. */
class Next {
  private found = -1;

  constructor(
    private readonly text: string,
    private readonly character: string,
  ) {}

  /** Gives the text's length if there is none. `at` must never fall. */
  from(at: number): number {
    if (this.found >= at) return this.found;
    const found = this.text.indexOf(this.character, at);
    return (this.found = found < 0 ? this.text.length : found);
  }
}

/** Whole lines. Each cell is decoded from the bytes, since a slice of their text would keep all of it in memory. */
class Lines {
  /** The start of the next record. */
  at = 0;
  private readonly next: Record<'feed' | 'return' | 'quote' | 'delimiter', Next>;

  constructor(
    private readonly bytes: Buffer,
    private readonly delimiter: string,
    isStart: boolean,
  ) {
    const text = bytes.toString('latin1');
    const next = (character: string): Next => new Next(text, character);
    this.next = { feed: next('\n'), return: next('\r'), quote: next('"'), delimiter: next(delimiter) };
    if (isStart && text.startsWith(BYTE_ORDER_MARK)) this.at = BYTE_ORDER_MARK.length;
  }

  /** Stops at a record that ends inside quotes. */
  readAll(onRecord: OnRecord): void {
    while (this.at < this.bytes.length) {
      const end = this.lineEnd(this.at);
      if (this.next.quote.from(this.at) >= end) {
        onRecord(cut(this.decode(this.at, end), this.delimiter), undefined);
        this.passLineEnd(end);
      } else if (!this.readQuoted(onRecord)) return;
    }
  }

  private readQuoted(onRecord: OnRecord): boolean {
    const { bytes, next } = this;
    const firstLineEnd = this.lineEnd(this.at);
    const record: string[] = [];
    const strays: number[] = [];
    for (let at = this.at; ;) {
      let quoted: string | undefined;
      if (bytes[at] === QUOTE) {
        let close = next.quote.from(at + 1);
        const hasPairs = bytes[close + 1] === QUOTE;
        while (bytes[close + 1] === QUOTE) close = next.quote.from(close + 2);
        if (close === bytes.length) return false;
        quoted = this.decode(at + 1, close);
        if (hasPairs) quoted = quoted.replaceAll('""', '"');
        at = close + 1;
      }
      const lineEnd = this.lineEnd(at);
      const end = Math.min(lineEnd, next.delimiter.from(at));
      const isStray = quoted !== undefined && end > at && bytes[at] !== 0;
      if (isStray) strays.push(record.length);
      record.push((isStray ? `"${quoted}"` : (quoted ?? '')) + (end > at ? this.decode(at, end) : ''));
      at = end + 1;
      if (end < lineEnd) continue;
      onRecord(record, end > firstLineEnd ? strays : undefined);
      this.passLineEnd(end);
      return true;
    }
  }

  private lineEnd(at: number): number {
    return Math.min(this.next.feed.from(at), this.next.return.from(at));
  }

  private passLineEnd(end: number): void {
    this.at = end + (this.bytes[end] === RETURN && this.bytes[end + 1] === LINE_FEED ? 2 : 1);
  }

  private decode(start: number, end: number): string {
    return this.bytes.toString(undefined, start, end);
  }
}

/** `split`, which leaves compiled code for each line. */
function cut(line: string, delimiter: string): string[] {
  const cells = [];
  let at = 0;
  for (let end; (end = line.indexOf(delimiter, at)) >= 0; at = end + 1) cells.push(line.slice(at, end));
  cells.push(line.slice(at));
  return cells;
}

export class RecordSplitter {
  private pieces: Buffer[] = [];
  private length = 0;
  /** A long record is tried again only once it has doubled, so that the time grows in line with its length. */
  private dueLength = 0;
  private isStart = true;

  /** The delimiter is one character of ASCII. */
  constructor(
    private readonly delimiter: string,
    private readonly onRecord: OnRecord,
  ) {}

  /** It keeps no part of `chunk`. */
  add(chunk: Buffer): void {
    this.length += chunk.length;
    if (this.length < this.dueLength) return void this.pieces.push(Buffer.from(chunk));
    const bytes = this.pieces.length > 0 ? Buffer.concat([...this.pieces, chunk]) : chunk;
    // A last return may be half of a line's end.
    const end = Math.max(bytes.lastIndexOf(LINE_FEED), bytes.subarray(0, -1).lastIndexOf(RETURN)) + 1;
    const rest = bytes.subarray(this.read(bytes.subarray(0, end)));
    if (rest.length > MAX_ROW_BYTES) throw new UnendedRecord();
    this.pieces = [Buffer.from(rest)];
    this.length = rest.length;
    this.dueLength = Math.min(2 * rest.length, MAX_ROW_BYTES);
  }

  end(): void {
    if (this.read(Buffer.concat(this.pieces)) < this.length) throw new UnendedRecord();
  }

  /** Gives where the first record starts that is not whole. */
  private read(bytes: Buffer): number {
    if (!isUtf8(bytes)) throw new Error('it is not UTF-8, but perhaps UTF-16 or Latin-1; save it as "CSV UTF-8"');
    const lines = new Lines(bytes, this.delimiter, this.isStart);
    lines.readAll(this.onRecord);
    this.isStart &&= lines.at === 0;
    return lines.at;
  }
}
