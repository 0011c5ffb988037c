// Where the files of a plain tar file are, found by reading its headers alone.
import { type Span, withRanges } from '../../io/bytes/ranges.js';
import { BLOCK, fromBytesText, Type } from './header.js';
import { ArchiveError, type Entry, Scanner } from './scanner.js';

const nothing = (): void => undefined;

export class MemberSpans {
  /** The target of each symbolic link so far. */
  readonly symbolicLinks = new Map<string, string>();
  /** The latest file of each name so far. A hard link has its target's span. */
  private readonly spans = new Map<string, Span>();
  private readonly scanner: Scanner;

  constructor(
    private readonly path: string,
    private readonly onFile?: (name: string, span: Span) => void,
    allowUnterminated = true,
  ) {
    this.scanner = new Scanner(
      { begin: (entry) => this.add(entry), data: nothing, end: nothing, endArchive: nothing },
      allowUnterminated,
    );
  }

  /** The data that a hard link stands for. Links must be asked for in the order of the archive. */
  resolve(link: Entry): Span {
    this.scanTo(link.dataOffset - BLOCK);
    return this.targetOf(link);
  }

  /** Reads to the end, and throws if the archive is not whole. */
  scanAll(): void {
    this.scanTo(Infinity);
    this.scanner.finish();
  }

  private targetOf({ name, link, dataOffset }: Entry): Span {
    const span = this.spans.get(link);
    if (span) return span;
    throw new ArchiveError(
      `${fromBytesText(name)} is a hard link to ${fromBytesText(link)}, which is not in the archive`,
      dataOffset - BLOCK,
    );
  }

  private scanTo(offset: number): void {
    const { scanner } = this;
    withRanges({ path: this.path }, (bytes) => {
      const { size } = bytes;
      while (scanner.offset < Math.min(offset, size)) {
        if (scanner.offset + scanner.skippable > size) throw new ArchiveError('it is cut short inside a member', size);
        if (scanner.skippable > 0) scanner.skip();
        else scanner.push(bytes.read(scanner.offset, BLOCK));
      }
    });
  }

  private add(entry: Entry): boolean {
    const span =
      entry.type === Type.File
        ? { path: this.path, offset: entry.dataOffset, size: entry.size }
        : this.spans.get(entry.link);
    if (entry.type === Type.SymbolicLink) this.symbolicLinks.set(entry.name, entry.link);
    if (entry.type === Type.HardLink && this.onFile) this.targetOf(entry);
    if (span && (entry.type === Type.File || entry.type === Type.HardLink)) {
      this.spans.set(entry.name, span);
      this.onFile?.(entry.name, span);
    }
    return false;
  }
}
