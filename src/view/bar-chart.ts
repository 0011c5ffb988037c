import { COLOURS, Drawing } from './canvas.js';

/** Bars that share a scale. */
export interface BarGroup {
  title: string;
  bars: { name: string; value: number; label: string; isOurs: boolean }[];
}

const WIDTH = 820;
const MARGIN = 20;
const NAME_WIDTH = 230;
const LABEL_WIDTH = 170;
const ROW = 22;
const HEADING = 38;

export async function plotBars(path: string, title: string, groups: readonly BarGroup[]): Promise<void> {
  const height = groups.reduce((sum, { bars }) => sum + HEADING + ROW * bars.length, 3 * MARGIN);
  const drawing = new Drawing(WIDTH, height, 2);
  drawing.text(title, MARGIN, MARGIN + 4, { size: 15, isBold: true, maxWidth: WIDTH - 2 * MARGIN });
  let y = 2 * MARGIN;
  for (const group of groups) {
    drawing.text(group.title, MARGIN, (y += HEADING) - 14, { isBold: true });
    const longest = Math.max(...group.bars.map(({ value }) => value)) || 1;
    for (const { name, value, label, isOurs } of group.bars) {
      const length = Math.max(1, ((WIDTH - MARGIN - NAME_WIDTH - LABEL_WIDTH) * value) / longest);
      drawing.text(name, MARGIN + NAME_WIDTH - 10, y + ROW / 2, { align: 'right', maxWidth: NAME_WIDTH - 10 });
      drawing.box(MARGIN + NAME_WIDTH, y + 3, length, ROW - 6, isOurs ? COLOURS.ours : COLOURS.peer);
      drawing.text(label, MARGIN + NAME_WIDTH + length + 8, y + ROW / 2, { colour: COLOURS.faint });
      y += ROW;
    }
  }
  await drawing.save(path);
}
