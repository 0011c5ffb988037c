import { type Image, loadImage } from '@napi-rs/canvas';
import { COLOURS, Drawing } from './canvas.js';

interface Cell {
  image: Buffer | null;
  label: string;
  caption?: string;
}

export interface SheetContent {
  source: string;
  summary: string;
  rows: { heading?: string; cells: Cell[] }[];
}

const COLUMNS = 6;
const CELL_WIDTH = 220;
const GAP = 10;
const MARGIN = 16;
const LINE = 17;
const HEADING = 28;
const WIDTH = 2 * MARGIN + COLUMNS * CELL_WIDTH + (COLUMNS - 1) * GAP;
const MAX_HEIGHT = 200;
const EMPTY_HEIGHT = 60;
const CAPTION_CHARACTERS = 30;

/** Two lines at most. The second is cut when it is drawn. */
function wrap(caption = ''): string[] {
  const border = caption.length > CAPTION_CHARACTERS ? caption.lastIndexOf(' ', CAPTION_CHARACTERS) : -1;
  return (border > 0 ? [caption.slice(0, border), caption.slice(border + 1)] : [caption]).filter(Boolean);
}

/** The cell with its picture, and the size at which that is drawn. */
async function load(cell: Cell): Promise<Cell & { picture: Image | null; size: [width: number, height: number] }> {
  const picture = cell.image && (await loadImage(cell.image));
  const scale = picture ? Math.min(CELL_WIDTH / picture.width, MAX_HEIGHT / picture.height) : 0;
  return { ...cell, picture, size: picture ? [picture.width * scale, picture.height * scale] : [0, 0] };
}

export async function drawSheet({ source, summary, rows }: SheetContent, path: string): Promise<void> {
  const lines = [];
  for (const { heading, cells } of rows) {
    for (let first = 0; first === 0 || first < cells.length; first += COLUMNS) {
      const own = await Promise.all(cells.slice(first, first + COLUMNS).map(load));
      const pictureHeight = Math.max(0, ...own.map(({ size }) => size[1])) || EMPTY_HEIGHT;
      const top = first === 0 && heading !== undefined ? HEADING : 0;
      const textLines = 1 + Math.max(0, ...own.map(({ caption }) => wrap(caption).length));
      const height = Math.ceil(top + pictureHeight + LINE * textLines + GAP + 4);
      lines.push({ heading, top, own, pictureHeight, height });
    }
  }
  let y = MARGIN + 2 * LINE + GAP;
  const drawing = new Drawing(
    WIDTH,
    lines.reduce((sum, { height }) => sum + height, y + MARGIN - GAP),
  );
  const maxWidth = WIDTH - 2 * MARGIN;
  drawing.text(source, MARGIN, MARGIN + 6, { size: 16, isBold: true, maxWidth, keepsEnd: true });
  drawing.text(summary, MARGIN, MARGIN + 10 + LINE, { colour: COLOURS.faint });
  for (const { heading, top, own, pictureHeight, height } of lines) {
    if (top > 0) drawing.text(heading!, MARGIN, y + top / 2, { isBold: true, maxWidth });
    for (const [column, { picture, size, label, caption }] of own.entries()) {
      const x = MARGIN + column * (CELL_WIDTH + GAP);
      if (picture) drawing.context.drawImage(picture, x, y + top, ...size);
      else {
        drawing.box(x, y + top, CELL_WIDTH, pictureHeight, COLOURS.line);
        drawing.text('no readable picture', x + CELL_WIDTH / 2, y + top + pictureHeight / 2, {
          align: 'center',
          colour: COLOURS.faint,
        });
      }
      const baseline = y + top + pictureHeight + 3 + LINE / 2;
      drawing.text(label, x, baseline, { size: 12, maxWidth: CELL_WIDTH, keepsEnd: true });
      for (const [i, words] of wrap(caption).entries())
        drawing.text(words, x, baseline + (i + 1) * LINE, { size: 12, colour: COLOURS.faint, maxWidth: CELL_WIDTH });
    }
    y += height;
  }
  await drawing.save(path);
}
