// Decides which columns have a value for each range of a row.
import { listIn } from '../../table/python-list.js';
import { isEmpty } from './cells.js';

/** A list may be as long as its row's ranges by chance, as a size is. So one cell that does not fit settles its column. */
export class ListColumns {
  private readonly whole = new Set<string>();
  private readonly dealt = new Set<string>();

  /** The cell's value for each of its row's `ranges`, or undefined if all get the whole cell. */
  deal(name: string, cell: unknown, ranges: number): unknown[] | undefined {
    if (isEmpty(cell) || this.whole.has(name)) return undefined;
    const list = listIn(cell);
    const fits = list?.length === ranges;
    (fits ? this.dealt : this.whole).add(name);
    return fits ? list : undefined;
  }

  /** A column that was dealt out before a later row showed that it must not be. The rows so far count as not given. */
  startOver(): string | undefined {
    const mistaken = [...this.dealt].find((name) => this.whole.has(name));
    if (mistaken !== undefined) this.dealt.clear();
    return mistaken;
  }
}
