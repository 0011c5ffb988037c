// Gives each shot its crop. A shot that is too dark to show the edges of its bars takes them from a shot beside it.
import { BarEvidence, type Bars, cropInside, LIT_LEVEL } from './bars.js';
import type { Rectangle } from './shot.js';
import type { Sketches } from './sketches.js';
import type { Stretch } from './timeline.js';

/** A rectangle of the picture, in cells of the sketches. They need not be whole. */
export function inCells({ x, y, width, height }: Rectangle, { size, grid }: Sketches): Rectangle {
  const [across, down] = [grid.width / size.width, grid.height / size.height];
  return { x: x * across, y: y * down, width: width * across, height: height * down };
}

function isBlackOutside(sketches: Sketches, frame: number, bars: Bars): boolean {
  const { x, y, width, height } = inCells(cropInside(bars, sketches.size), sketches);
  const { data, stride } = sketches.at(frame).luma;
  return data.every((level, i) => {
    const [column, row] = [i % stride, Math.floor(i / stride)];
    return level <= LIT_LEVEL / 3 || (column + 2 > x && column - 1 < x + width && row + 2 > y && row - 1 < y + height);
  });
}

export function findCrops(sketches: Sketches, shots: readonly Stretch[]): Rectangle[] {
  const evidence = shots.map(({ start, end }) => {
    const own = new BarEvidence(sketches.size);
    for (let frame = start; frame < end; frame++) if (sketches.at(frame).hasDetail) own.add(sketches.at(frame).edges);
    return own;
  });
  const all = evidence.map((own) => own.bars());
  const borrow = (shot: number, other: Bars | undefined): void => {
    if (!other || !all[shot].includes(undefined)) return;
    const bars = all[shot].map(
      (bar, side) => bar ?? (evidence[shot].allows(side, other[side]) ? other[side] : undefined),
    );
    const borrowed = bars.map((bar, side) => (all[shot][side] === undefined ? bar : 0));
    const { start, end } = shots[shot];
    if ([start, (start + end) >> 1, end - 1].every((frame) => isBlackOutside(sketches, frame, borrowed)))
      all[shot] = bars;
  };
  for (let shot = 0; shot < shots.length; shot++) borrow(shot, all[shot - 1]);
  for (let shot = shots.length - 1; shot >= 0; shot--) borrow(shot, all[shot + 1]);
  return all.map((bars) => cropInside(bars, sketches.size));
}
