// Finds the picture inside black bars. Darkness alone is no bar: it must end in a straight edge with picture behind it.
import type { Size } from '../../image/geometry.js';
import type { Measures, Plane } from '../../image/measures.js';
import type { Rectangle } from './shot.js';

/** A pixel above this level, of 255, is no part of a bar. */
export const LIT_LEVEL = 12;
/** Some pixels inside an edge must be above this, since a dark slope crosses any one level along a straight line. */
const BRIGHT_LEVEL = 24;
/** A line is picture if this share of it is lit. Subtitles and logos in a bar light less. */
const PICTURE_SHARE = 0.4;
/** A picture fills at least this share of the frame each way, as an upright phone video does in a wide frame. */
const MIN_PICTURE = 0.25;

/** For the left, right, top and bottom: how many lines are dark. Then for each, 1 if they end in a straight edge. */
export type Edges = Uint32Array;

/** The width of each side's bar, or undefined where it is dark and shows no edge. */
export type Bars = (number | undefined)[];

/** How many pixels of each line are above a level: first the columns, then the rows. */
type Counts = [columns: Uint16Array, rows: Uint16Array];

function edgeOf(side: number, lit: Counts, bright: () => Counts): [dark: number, isStraight: number] {
  const axis = side >> 1;
  const lines = lit[axis].length;
  const at = (counts: Counts, line: number): number => counts[axis][side % 2 ? lines - 1 - line : line] ?? 0;
  // Beside bars on the other axis, only a part of each line can be lit.
  const across = lit[1 - axis];
  const isLit = (count: number): boolean => count > 0.1 * lines;
  const length = Math.max(MIN_PICTURE * across.length, across.findLastIndex(isLit) + 1 - across.findIndex(isLit));
  let dark = 0;
  while (dark < lines && at(lit, dark) <= PICTURE_SHARE * length) dark++;
  // A coder's ringing and a scaler's blur make an edge a few lines wide.
  const reach = 2 + Math.floor(lines / 400);
  const isStep = dark > 0 && at(lit, dark - 1 - reach) < 0.1 * length && at(lit, dark + reach) > PICTURE_SHARE * length;
  return [dark, Number(isStep && at(bright(), dark + reach) > 0.25 * length)];
}

/** `stored` gives a level as the plane stores it. */
export function findEdges(measures: Measures, luma: Plane, stored: (level: number) => number): number[] {
  const countAbove = (level: number): Counts => {
    const counts: Counts = [new Uint16Array(luma.width), new Uint16Array(luma.height)];
    measures.countLit(luma, stored(level), counts[1], counts[0]);
    return counts;
  };
  const lit = countAbove(LIT_LEVEL);
  let bright: Counts | undefined;
  const sides = [0, 1, 2, 3].map((side) => edgeOf(side, lit, () => (bright ??= countAbove(BRIGHT_LEVEL))));
  return [...sides.map(([dark]) => dark), ...sides.map(([, isStraight]) => isStraight)];
}

/** What the frames of one shot show of each side. */
export class BarEvidence {
  /** The lines that are dark in every frame. */
  private readonly dark = [Infinity, Infinity, Infinity, Infinity];
  /** The outermost straight edge. */
  private readonly straight = [Infinity, Infinity, Infinity, Infinity];
  /** The most that one frame lights of the width or the height. Rolling credits light it all, but not at once. */
  private span = 0;

  constructor(private readonly size: Size) {}

  add(edges: Edges): void {
    for (let side = 0; side < 4; side++) {
      this.dark[side] = Math.min(this.dark[side], edges[side]);
      if (edges[4 + side]) this.straight[side] = Math.min(this.straight[side], edges[side]);
    }
    const { width, height } = this.size;
    this.span = Math.max(this.span, 1 - (edges[0] + edges[1]) / width, 1 - (edges[2] + edges[3]) / height);
  }

  bars(): Bars {
    const { dark, straight, size } = this;
    const linesOf = (side: number): number => (side < 2 ? size.width : size.height);
    const own = dark.map((lines, side) => {
      const all = linesOf(side);
      if (lines === 0) return 0;
      if (straight[side] > lines + 2 + all / 200 || lines + dark[side ^ 1] > (1 - MIN_PICTURE) * all) return undefined;
      // A wide bar has its like on the other side. A night sky above a horizon has not.
      return lines <= 0.04 * all || dark[side ^ 1] >= lines / 2 ? straight[side] : undefined;
    });
    const both = own.map((bar, side) => bar ?? (this.allows(side, own[side ^ 1]) ? own[side ^ 1] : undefined));
    // A bright window, a screen or a title in the dark has bars all round, and is small.
    const [across, down] = [0, 2].map((side) => 1 - ((both[side] ?? 0) + (both[side + 1] ?? 0)) / linesOf(side));
    const isThing = (across < 0.9 || down < 0.9) && this.span < 0.7;
    return isThing ? both.map(() => undefined) : both;
  }

  /** Whether the side is dark enough to have a bar of this width. */
  allows(side: number, bar: number | undefined): boolean {
    return bar !== undefined && this.dark[side] >= bar - 2;
  }
}

/** Its corner and its sides are even, as 4:2:0 needs, unless it is the whole frame that way. */
export function cropInside([left = 0, right = 0, top = 0, bottom = 0]: Bars, size: Size): Rectangle {
  const span = (before: number, after: number, lines: number): [start: number, length: number] => {
    const start = before + (before % 2);
    const length = 2 * Math.floor((lines - after - start) / 2);
    return before + after === 0 || length <= 0 ? [0, lines] : [start, length];
  };
  const [[x, width], [y, height]] = [span(left, right, size.width), span(top, bottom, size.height)];
  return { x, y, width, height };
}
