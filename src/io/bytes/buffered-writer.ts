import { untilAborted } from './chunks.js';
import type { ByteSink } from './sink.js';

const BLOCK_BYTES = 1 << 20;
const spareBlocks: Buffer[] = [];

/** Bytes that stay as they are for as long as someone holds them. */
export interface Loan {
  readonly bytes: Buffer;
  hold(): void;
  letGo(): void;
}

/** Gathers small pieces into blocks of one size, whatever the pieces. One block fills while the other is written. */
export class BufferedWriter {
  /** How many bytes have been taken so far. */
  length = 0;
  private blocks = [0, 1].map(() => spareBlocks.pop() ?? Buffer.allocUnsafeSlow(BLOCK_BYTES));
  private filled = 0;
  /** What comes before the block's bytes, and is written from where it lies. */
  private readonly loans: Loan[] = [];
  private loanedBytes = 0;
  private writing: Promise<void> = Promise.resolve();

  constructor(
    private readonly sink: ByteSink,
    private readonly signal?: AbortSignal,
  ) {}

  /** Takes the bytes if that needs no waiting. */
  tryWrite(bytes: Buffer, start: number, end: number): boolean {
    if (this.filled + end - start > BLOCK_BYTES) return false;
    this.filled += bytes.copy(this.blocks[0], this.filled, start, end);
    this.length += end - start;
    return true;
  }

  async write(bytes: Buffer, start = 0, end = bytes.length): Promise<void> {
    while (!this.tryWrite(bytes, start, end)) {
      this.tryWrite(bytes, start, (start += BLOCK_BYTES - this.filled));
      await this.flush();
    }
  }

  /** Takes the bytes if that needs no waiting, and without a copy if the sink allows. */
  tryBorrow(loan: Loan): boolean {
    const { bytes } = loan;
    if (!this.sink.writev) return this.tryWrite(bytes, 0, bytes.length);
    if (this.filled > 0 || this.loanedBytes >= BLOCK_BYTES) return false;
    loan.hold();
    this.loans.push(loan);
    this.loanedBytes += bytes.length;
    this.length += bytes.length;
    return true;
  }

  async borrow(loan: Loan): Promise<void> {
    if (!this.sink.writev) return this.write(loan.bytes);
    while (!this.tryBorrow(loan)) await this.flush();
  }

  async commit(): Promise<void> {
    await this.flush();
    await untilAborted(this.writing, this.signal);
    await untilAborted(this.sink.commit(), this.signal);
    if (spareBlocks.length < 4) spareBlocks.push(...this.blocks.splice(0));
  }

  abort(): Promise<void> {
    return this.sink.abort();
  }

  /** Hands on what has been gathered. */
  async flush(): Promise<void> {
    if (this.filled + this.loanedBytes === 0) return;
    await untilAborted(this.writing, this.signal);
    const block = this.blocks[0].subarray(0, this.filled);
    this.writing = this.loans.length > 0 ? this.writeLoans(this.loans.splice(0), block) : this.sink.write(block);
    this.writing.catch(() => undefined); // thrown by the next flush
    this.blocks.reverse();
    this.filled = this.loanedBytes = 0;
  }

  private async writeLoans(loans: Loan[], block: Buffer): Promise<void> {
    const pieces = loans.map(({ bytes }) => bytes);
    if (block.length > 0) pieces.push(block);
    await this.sink.writev!(pieces);
    for (const loan of loans) loan.letGo();
  }
}
