import { type Image, loadImage } from '@napi-rs/canvas';
import { COLOURS, Drawing } from './canvas.js';

interface Cell {
  image: Buffer | null;
  label: string;
  caption?: string;
  /** In shares of the picture's width and height. */
  outline?: { x: number; y: number; width: number; height: number };
}

export interface SheetContent {
  source: string;
  summary: string;
  rows: { heading?: string; facts?: string[]; error?: string; cells: Cell[] }[];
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
const FACT_CHARACTERS = 180;
/** Stands out against black bars, and against most footage. */
const OUTLINE = '#ffd400';

/** Two lines at most. The second is cut when it is drawn. */
function wrap(text = '', characters = CAPTION_CHARACTERS, between = ' '): string[] {
  const border = text.length > characters ? text.lastIndexOf(between, characters) : -1;
  return (border > 0 ? [text.slice(0, border), text.slice(border + between.length)] : [text]).filter(Boolean);
}

/** The cell with its picture, and the size at which that is drawn. */
async function load(cell: Cell): Promise<Cell & { picture: Image | null; size: [width: number, height: number] }> {
  const picture = cell.image && (await loadImage(cell.image));
  const scale = picture ? Math.min(CELL_WIDTH / picture.width, MAX_HEIGHT / picture.height) : 0;
  return { ...cell, picture, size: picture ? [picture.width * scale, picture.height * scale] : [0, 0] };
}

export async function drawSheet({ source, summary, rows }: SheetContent, path: string): Promise<void> {
  const lines = [];
  for (const { heading, facts, error, cells } of rows) {
    for (let first = 0; first === 0 || first < cells.length; first += COLUMNS) {
      const own = await Promise.all(cells.slice(first, first + COLUMNS).map(load));
      const notes = [
        ...wrap(facts?.join('  ·  '), FACT_CHARACTERS, '  ·  ').map((words) => ({ words, colour: COLOURS.text })),
        ...wrap(error, FACT_CHARACTERS).map((words) => ({ words, colour: COLOURS.bad })),
      ];
      const pictureHeight = Math.max(0, ...own.map(({ size }) => size[1])) || (error ? 0 : EMPTY_HEIGHT);
      const top = first === 0 && heading !== undefined ? HEADING + LINE * notes.length : 0;
      const textLines = Math.max(0, ...own.map(({ caption }) => 1 + wrap(caption).length));
      const height = Math.ceil(top + pictureHeight + LINE * textLines + GAP + 4);
      lines.push({ heading, notes, keepsEnd: facts !== undefined, top, own, pictureHeight, height });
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
  for (const { heading, notes, keepsEnd, top, own, pictureHeight, height } of lines) {
    if (top > 0) drawing.text(heading!, MARGIN, y + HEADING / 2, { isBold: true, maxWidth, keepsEnd });
    for (const [i, { words, colour }] of top > 0 ? notes.entries() : [])
      drawing.text(words, MARGIN, y + HEADING + 4 + i * LINE, { colour, maxWidth });
    for (const [column, { picture, size, label, caption, outline }] of own.entries()) {
      const x = MARGIN + column * (CELL_WIDTH + GAP);
      if (picture) drawing.context.drawImage(picture, x, y + top, ...size);
      else {
        drawing.box(x, y + top, CELL_WIDTH, pictureHeight, COLOURS.line);
        drawing.text('no readable picture', x + CELL_WIDTH / 2, y + top + pictureHeight / 2, {
          align: 'center',
          colour: COLOURS.faint,
        });
      }
      if (picture && outline) {
        const [across, down] = size;
        Object.assign(drawing.context, { strokeStyle: OUTLINE, lineWidth: 1.5 });
        drawing.context.strokeRect(
          x + outline.x * across,
          y + top + outline.y * down,
          outline.width * across,
          outline.height * down,
        );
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
