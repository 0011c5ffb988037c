// The shots that were chosen of each video, in one file. It has a line for each video, then an index in the order of
// their names' hashes, then a summary, and last that one's length. So a task reads only the lines of its own videos.
import { hash } from 'node:crypto';
import { chmodSync, closeSync, fstatSync, openSync } from 'node:fs';
import { BufferedWriter } from '../../io/bytes/buffered-writer.js';
import { openPlainFile } from '../../io/bytes/sink.js';
import { ifExists } from '../../io/errors.js';
import { parseJson, readAt } from '../../io/fs/files.js';
import { PRIVATE_MODE } from '../../job/store/format.js';
import type { Annotation } from '../sources/video.js';
import type { ShotCounts } from '../report.js';
import type { ShotRow } from '../tables/shot-table.js';

const FORMAT = 1;
/** An entry of the index is the hashes of a name and of a choice, and the line's offset and size, each this wide. */
const FIELD = 16;
const ENTRY = 4 * FIELD;

/** Its `id` is its clip's key. */
export type Row = Omit<ShotRow, 'video'>;

/** What becomes of one video. */
export interface Choice {
  /** Its id. */
  video: string;
  rows: Row[];
  /** What its sidecars say, and a hash of their versions. */
  annotation?: Annotation;
  sidecars?: string;
  /** Under --label-from-folder. */
  className?: string;
  /** Why it gives no clips. */
  failure?: { damage: string; isTransient?: true };
  /** Clips in the output that are no longer chosen. They stay if the video goes before they do. */
  spare: Row[];
}

export interface Summary {
  /** That of the table's item. */
  version: string;
  runId?: string;
  counts: ShotCounts;
  filteredRows: number;
  /** Whether a video is broken, and whether a next look may find something else though no version has changed. */
  hasBroken: boolean;
  isPassing: boolean;
}

const hashOf = (text: string): string => hash('sha256', text).slice(0, FIELD);
const field = (number: number): string => String(number).padStart(FIELD);

/** The caller must commit or abort it. */
export class ChoiceWriter {
  private readonly entries: string[] = [];

  private constructor(private readonly writer: BufferedWriter) {}

  static async open(path: string, fsync: boolean): Promise<ChoiceWriter> {
    const sink = await openPlainFile(path, fsync);
    chmodSync(path, PRIVATE_MODE);
    return new ChoiceWriter(new BufferedWriter(sink));
  }

  async add(choice: Choice): Promise<void> {
    const line = Buffer.from(`${JSON.stringify(choice)}\n`);
    const stamp = hashOf(JSON.stringify([choice.rows, choice.annotation, choice.failure]));
    this.entries.push(hashOf(choice.video) + stamp + field(this.writer.length) + field(line.length));
    await this.writer.write(line);
  }

  async commit(summary: Summary): Promise<void> {
    for (const entry of this.entries.sort()) await this.writer.write(Buffer.from(entry));
    const text = Buffer.from(`\n${JSON.stringify({ format: FORMAT, videos: this.entries.length, ...summary })}\n`);
    await this.writer.write(Buffer.concat([text, Buffer.from(field(text.length))]));
    await this.writer.commit();
  }

  abort(): Promise<void> {
    return this.writer.abort();
  }
}

/** The caller must close it. */
export class ChoiceFile {
  private constructor(
    private readonly fd: number,
    private readonly indexEnd: number,
    readonly summary: Summary & { videos: number },
  ) {}

  /** Undefined if it is missing, cut, or of another format. */
  static open(path: string): ChoiceFile | undefined {
    const fd = ifExists(() => openSync(path, 'r'));
    if (fd === undefined) return undefined;
    const end = fstatSync(fd).size - FIELD;
    const size = end > 0 ? Number(readAt(fd, end, FIELD).toString()) : 0;
    const text = size > 0 && size <= end ? readAt(fd, end - size, size).toString() : '';
    const summary = parseJson<Summary & { format: number; videos: number }>(text);
    if (summary?.format === FORMAT) return new ChoiceFile(fd, end - size, summary);
    closeSync(fd);
    return undefined;
  }

  /** A hash of all that a video's samples take from here. */
  stampOf(id: string): string | undefined {
    return this.entryOf(id)?.slice(FIELD, 2 * FIELD);
  }

  read(id: string): Choice | undefined {
    const entry = this.entryOf(id);
    return entry === undefined ? undefined : this.lineOf(entry);
  }

  *videos(): Generator<string> {
    for (let place = 0; place < this.summary.videos; place++) {
      const choice = this.lineOf(this.entryAt(place));
      if (choice) yield choice.video;
    }
  }

  close(): void {
    closeSync(this.fd);
  }

  private entryAt(place: number): string {
    return readAt(this.fd, this.indexEnd - (this.summary.videos - place) * ENTRY, ENTRY).toString();
  }

  private lineOf(entry: string): Choice | undefined {
    const [offset, size] = [entry.slice(2 * FIELD, 3 * FIELD), entry.slice(3 * FIELD)].map(Number);
    return parseJson<Choice>(readAt(this.fd, offset, size).toString());
  }

  private entryOf(id: string): string | undefined {
    const wanted = hashOf(id);
    for (let low = 0, high = this.summary.videos; low < high;) {
      const middle = (low + high) >>> 1;
      const entry = this.entryAt(middle);
      if (entry.startsWith(wanted)) return entry;
      if (entry < wanted) low = middle + 1;
      else high = middle;
    }
    return undefined;
  }
}
