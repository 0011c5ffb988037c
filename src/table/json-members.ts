// Cuts a JSON array or object into its members, as its bytes arrive. It only follows quotes and brackets, and leaves the
// members to `JSON.parse`: streaming parsers refuse the NaN that Python writes, and cannot go on after a bad row.

const [QUOTE, BACKSLASH, COMMA, OPEN_LIST, CLOSE_LIST, OPEN_OBJECT, CLOSE_OBJECT] = Buffer.from('"\\,[]{}');
const BOM = Buffer.from('\uFEFF');
const SPACE = 32;

export class MemberSplitter {
  /** The closing brackets that are due. */
  private readonly open: number[] = [];
  private readonly pieces: Buffer[] = [];
  private keptBytes = 0;
  private count = 0;
  private isInString = false;
  private isEscaped = false;
  private hasEnded = false;

  constructor(private readonly maxMemberBytes: number) {}

  /** Gives the members that end in this chunk. They are valid as long as the chunk is. */
  push(chunk: Buffer): Buffer[] {
    const { open } = this;
    const members: Buffer[] = [];
    let start = 0;
    for (let at = 0; at < chunk.length; at++) {
      const byte = chunk[at];
      if (this.isInString) {
        // Without this, one lost quote would turn the rest of the file inside out.
        if (byte === 10) this.refuse('has a quote that is not closed on its line');
        this.isInString = this.isEscaped || byte !== QUOTE;
        this.isEscaped = !this.isEscaped && byte === BACKSLASH;
      } else if (byte <= SPACE) continue;
      else if (this.hasEnded) throw new Error('it has more text after the end of its JSON');
      else if (byte === OPEN_LIST || byte === OPEN_OBJECT) {
        if (open.push(byte === OPEN_LIST ? CLOSE_LIST : CLOSE_OBJECT) === 1) start = at + 1;
        if (open.length > 1000) this.refuse('nests more than 1,000 deep');
      } else if (open.length === 0) {
        if (!BOM.includes(byte)) throw new Error('it is not JSON');
      } else if (byte === QUOTE) this.isInString = true;
      else if (byte === CLOSE_LIST || byte === CLOSE_OBJECT) {
        if (open.pop() !== byte) this.refuse('has brackets that do not match');
        this.hasEnded = open.length === 0;
        if (!this.hasEnded) continue;
        const last = this.take(chunk.subarray(start, at));
        if (last.some((each) => each > SPACE)) members.push(last);
      } else if (byte === COMMA && open.length === 1) {
        members.push(this.take(chunk.subarray(start, at)));
        start = at + 1;
      }
    }
    if (open.length > 0) {
      this.pieces.push(Buffer.from(chunk.subarray(start)));
      this.keptBytes += chunk.length - start;
      if (this.keptBytes > this.maxMemberBytes) this.refuse(`is longer than ${this.maxMemberBytes >> 20} MiB`);
    }
    return members;
  }

  finish(): void {
    if (!this.hasEnded) throw new Error(`its JSON is cut short, in member ${this.count + 1}`);
  }

  private take(end: Buffer): Buffer {
    this.count++;
    this.keptBytes = 0;
    return this.pieces.length === 0 ? end : Buffer.concat([...this.pieces.splice(0), end]);
  }

  private refuse(cause: string): never {
    throw new Error(`member ${this.count + 1} of its JSON ${cause}`);
  }
}
