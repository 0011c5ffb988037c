// From the videos' entries to the rows of the table, block by block.
import { yieldToEventLoop } from '../../io/concurrency.js';
import type { Control } from '../../io/control.js';
import { countOf } from '../../io/counts.js';
import { concerning } from '../../io/faults.js';
import { compileRowFilter } from '../../table/expression.js';
import type { Cells } from '../../table/writer.js';
import type { Entry, Findings } from './findings.js';
import type { Shape, Subject } from './subject.js';

const ROWS_PER_BLOCK = 1024;
const EXAMPLES = 10;

export interface Counts {
  rows: number;
  /** The rows that each of these options left out. */
  dropped: { minSeconds: number; where: number };
  /** The sound videos in which no shot was found, as in one that is all fade, and the first few of them. */
  withoutShots: { count: number; examples: string[] };
}

const newCounts = (): Counts => ({
  rows: 0,
  dropped: { minSeconds: 0, where: 0 },
  withoutShots: { count: 0, examples: [] },
});

export const filterOf = ({ columns }: Subject, { where }: Shape): ((row: Cells) => boolean) | undefined =>
  where === undefined ? undefined : compileRowFilter(where, Object.keys(columns));

export class TableRows {
  private readonly counts: Counts = newCounts();
  private readonly summing: ReturnType<Subject['startSummary']>;
  private readonly holds: ReturnType<typeof filterOf>;

  constructor(
    private readonly subject: Subject,
    private readonly findings: Findings,
    private readonly shape: Shape,
    private readonly control: Control,
  ) {
    this.summing = subject.startSummary();
    this.holds = filterOf(subject, shape);
  }

  /** The entries come in groups, in the table's order. It fails if the filters leave no row. */
  async *from(groups: AsyncIterable<Entry[]> | Iterable<Entry[]>): AsyncGenerator<Cells[]> {
    const { subject, shape, control, counts } = this;
    if (subject.relate) {
      const entries: Entry[] = [];
      for await (const group of groups) for (const entry of group) entries.push(entry);
      const relations = await subject.relate(this.longEnough(entries, newCounts()), shape, control);
      yield* this.chosen(entries, (row) => relations.complete(row));
    } else for await (const group of groups) yield* this.chosen(group);
    const { minSeconds, where } = counts.dropped;
    const causes = Object.entries({ '--min-seconds': minSeconds, '--where': where })
      .filter(([, rows]) => rows > 0)
      .map(([flag, rows]) => `${flag} dropped ${countOf(rows, 'rows')}`);
    if (counts.rows === 0 && causes.length > 0) throw new Error(`no row is left: ${causes.join(', and ')}`);
  }

  summary(): Counts {
    return { ...this.counts, ...this.summing.finish() };
  }

  private async *chosen(entries: readonly Entry[], complete?: (row: Cells) => void): AsyncGenerator<Cells[]> {
    const { counts } = this;
    for await (const block of this.longEnough(entries, counts)) {
      for (const row of block) complete?.(row);
      const rows = block.filter((row) => this.isWanted(row));
      counts.rows += rows.length;
      counts.dropped.where += block.length - rows.length;
      for (const row of rows) this.summing.add(row);
      yield rows;
    }
  }

  private isWanted(row: Cells): boolean {
    try {
      return this.holds?.(row) ?? true;
    } catch (error) {
      throw concerning(`--where failed on a row of ${String(row.video)}`, error);
    }
  }

  private async *longEnough(entries: readonly Entry[], { dropped, withoutShots }: Counts): AsyncGenerator<Cells[]> {
    const { minSeconds = 0 } = this.shape;
    const block: Cells[] = [];
    for (const entry of entries) {
      const rows = this.subject.rowsOf(entry, this.findings);
      if (rows.length === 0 && entry.finding && ++withoutShots.count <= EXAMPLES)
        withoutShots.examples.push(entry.video);
      for (const row of rows)
        if (Number(row.duration) < minSeconds) dropped.minSeconds++;
        else block.push(row);
      if (block.length < ROWS_PER_BLOCK) continue;
      yield block.splice(0);
      await yieldToEventLoop(this.control.signal);
    }
    yield block;
  }
}
