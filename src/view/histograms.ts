// Small charts side by side: how a number is distributed, or which values are commonest.
import { formatCount } from '../io/counts.js';
import { COLOURS, Drawing } from './canvas.js';
import { formatScore } from './format.js';

interface Histogram {
  /** The least value, the three quartiles and the greatest. */
  quartiles: readonly number[];
  histogram: { from: number; to: number; counts: readonly number[] };
}
type Frequencies = readonly { value: string; count: number }[];

export type Panel = { title: string } & ({ distribution: Histogram } | { frequencies: Frequencies });

const PANEL = { width: 400, height: 230 };
const MARGIN = 20;
const CHART = { left: 50, top: 36, width: 320, height: 150 };
const FAINT = { size: 11, colour: COLOURS.faint };
const ROWS = 10;

/** A step of 1, 2 or 5 times a power of ten that cuts the range into at most six. */
function roundStep(range: number): number {
  const power = 10 ** Math.floor(Math.log10(range / 6));
  return [1, 2, 5, 10].map((factor) => factor * power).find((step) => range / step <= 6)!;
}

function drawHistogram(drawing: Drawing, { quartiles, histogram: { from, to, counts } }: Histogram): void {
  const { left, top, width, height } = CHART;
  const bottom = top + height;
  const xOf = (value: number): number => left + (width * (value - from)) / (to - from);
  const most = Math.max(...counts);
  const bin = width / counts.length;
  for (const [i, count] of counts.entries()) {
    const tall = count && Math.max(1, (height * count) / most);
    drawing.box(left + i * bin, bottom - tall, bin - 1, tall, COLOURS.ours);
  }
  drawing.box(left, bottom, width, 1, COLOURS.peer);
  drawing.text(formatCount(most), left - 6, top + 4, { ...FAINT, align: 'right' });
  const step = roundStep(to - from);
  for (let tick = Math.ceil(from / step); tick * step <= to; tick++) {
    drawing.box(xOf(tick * step), bottom, 1, 4, COLOURS.peer);
    drawing.text(formatScore(tick * step), xOf(tick * step), bottom + 13, { ...FAINT, align: 'center' });
  }
  const [, low, median, high, greatest] = quartiles.map(formatScore);
  const tail = quartiles[4] > to ? `; the last bar reaches ${greatest}` : '';
  drawing.text(`quartiles ${low}, ${median}, ${high}${tail}`, left, bottom + 30, FAINT);
}

function drawFrequencies(drawing: Drawing, frequencies: Frequencies): void {
  const [left, width, row] = [130, 190, 18];
  const most = Math.max(1, ...frequencies.map(({ count }) => count));
  for (const [i, { value, count }] of frequencies.slice(0, ROWS).entries()) {
    const y = CHART.top + i * row;
    const length = count && Math.max(1, (width * count) / most);
    drawing.text(value, left - 8, y + row / 2, { size: 12, align: 'right', maxWidth: left - 8 });
    drawing.box(left, y + 2, length, row - 4, COLOURS.ours);
    drawing.text(formatCount(count), left + length + 6, y + row / 2, FAINT);
  }
}

export async function plotPanels(path: string, title: string, panels: readonly Panel[]): Promise<void> {
  const width = 2 * PANEL.width + 2 * MARGIN;
  const drawing = new Drawing(width, Math.ceil(panels.length / 2) * PANEL.height + 3 * MARGIN, 2);
  drawing.text(title, MARGIN, MARGIN + 4, { size: 15, isBold: true, maxWidth: width - 2 * MARGIN });
  for (const [i, panel] of panels.entries()) {
    drawing.context.save();
    drawing.context.translate(MARGIN + (i % 2) * PANEL.width, 2 * MARGIN + Math.floor(i / 2) * PANEL.height);
    drawing.text(panel.title, 0, 18, { isBold: true });
    if ('distribution' in panel) drawHistogram(drawing, panel.distribution);
    else drawFrequencies(drawing, panel.frequencies);
    drawing.context.restore();
  }
  await drawing.save(path);
}
