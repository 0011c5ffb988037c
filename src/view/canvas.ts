// What all our pictures share. A bare machine has no fonts, and text would silently be left out, so we bring our own.
import { createRequire } from 'node:module';
import { type Canvas, createCanvas, GlobalFonts, type SKRSContext2D } from '@napi-rs/canvas';
import { writeWhole } from '../io/bytes/sink.js';
import { FileLocation } from '../io/locations/file.js';

export const COLOURS = {
  text: '#1f2328',
  faint: '#656d76',
  line: '#d8dee4',
  ours: '#0969da',
  peer: '#afb8c1',
  bad: '#cf222e',
};

const FONTS = ['DejaVuSans', 'DejaVuSans-Bold'];
let hasFonts = false;

export class Drawing {
  readonly context: SKRSContext2D;
  private readonly canvas: Canvas;

  /** `scale` is the number of pixels to each unit of length. */
  constructor(width: number, height: number, scale = 1) {
    for (const name of hasFonts ? [] : FONTS)
      GlobalFonts.registerFromPath(createRequire(import.meta.url).resolve(`dejavu-fonts-ttf/ttf/${name}.ttf`), name);
    hasFonts = true;
    this.canvas = createCanvas(Math.ceil(width * scale), Math.ceil(height * scale));
    this.context = this.canvas.getContext('2d');
    this.context.scale(scale, scale);
    this.box(0, 0, width, height, 'white');
  }

  box(x: number, y: number, width: number, height: number, colour: string): void {
    this.context.fillStyle = colour;
    this.context.fillRect(x, y, width, height);
  }

  /** One line, with its middle at `y`. What does not fit into `maxWidth` is cut from its end, or from its start. */
  text(
    words: string,
    x: number,
    y: number,
    style: {
      size?: number;
      colour?: string;
      isBold?: boolean;
      align?: 'left' | 'right' | 'center';
      maxWidth?: number;
      keepsEnd?: boolean;
    } = {},
  ): void {
    const { size = 13, colour = COLOURS.text, isBold, align = 'left', maxWidth = Infinity, keepsEnd } = style;
    const { context } = this;
    Object.assign(context, {
      font: `${size}px ${FONTS[isBold ? 1 : 0]}, sans-serif`,
      fillStyle: colour,
      textAlign: align,
      textBaseline: 'middle',
    });
    const all = Array.from((keepsEnd ? words.slice(-400) : words.slice(0, 400)).replace(/[\s\0-\x1f]+/g, ' '));
    let shown = all.join('');
    for (let kept = all.length - 1; kept > 0 && context.measureText(shown).width > maxWidth; kept--)
      shown = keepsEnd ? `…${all.slice(-kept).join('')}` : `${all.slice(0, kept).join('')}…`;
    if (shown !== '') context.fillText(shown, x, y);
  }

  /** As a PNG, which appears whole or not at all. */
  async save(path: string): Promise<void> {
    const bytes = await this.canvas.encode('png');
    await writeWhole(await new FileLocation(path).create(), bytes);
  }
}
