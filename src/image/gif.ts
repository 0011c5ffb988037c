// What sharp does not do for GIF: see a cut one, and keep a palette's indexes.
import { greyRamp, type Raster } from './raster.js';

const Block = { Extension: 0x21, Frame: 0x2c, Trailer: 0x3b };
const GRAPHIC_CONTROL = 0xf9;
const CLEAR = 256;
const END = 257;

const paletteBytes = (flags = 0): number => (flags & 0x80 ? 6 << (flags & 7) : 0);

/** Where each block starts. The last is the trailer, unless the file is cut. */
function blocksOf(gif: Buffer): number[] {
  const starts: number[] = [];
  let at = 13 + paletteBytes(gif[10]);
  while (gif[at] === Block.Extension || gif[at] === Block.Frame) {
    starts.push(at);
    at += gif[at] === Block.Extension ? 2 : 11 + paletteBytes(gif[at + 9]);
    // Runs of data, each after its length, up to an empty one.
    while (gif[at]) at += gif[at] + 1;
    at++;
  }
  return [...starts, at];
}

/** sharp gives the frames of a cut GIF without a complaint, so we look for its trailer. */
export const isWholeGif = (gif: Buffer): boolean => gif[blocksOf(gif).at(-1)!] === Block.Trailer;

function compress(indexes: Buffer): Buffer {
  const bytes: number[] = [];
  const codes = new Map<number, number>();
  let [pending, pendingBits, prefix] = [0, 0, indexes[0]];
  const put = (code: number, lastCode = END + codes.size): void => {
    pending |= code << pendingBits;
    for (pendingBits += 32 - Math.clz32(lastCode); pendingBits >= 8; pendingBits -= 8, pending >>= 8)
      bytes.push(pending & 0xff);
  };
  put(CLEAR);
  for (let i = 1; i < indexes.length; i++) {
    const text = (prefix << 8) | indexes[i];
    const known = codes.get(text);
    if (known === undefined) {
      put(prefix);
      codes.set(text, END + 1 + codes.size);
      if (END + codes.size === 4095) {
        put(CLEAR);
        codes.clear();
      }
    }
    prefix = known ?? indexes[i];
  }
  put(prefix);
  put(END, END + codes.size + 1);
  bytes.push(pending);
  return Buffer.from(bytes);
}

/** For a GIF of one frame: a copy whose colours are its indexes, and the way to write others with its palette. */
export function openGif(gif: Buffer): { plain: Buffer; write: (raster: Raster) => Buffer } {
  const blocks = blocksOf(gif);
  const frame = blocks.find((at) => gif[at] === Block.Frame)!;
  const control = blocks.find((at) => at < frame && gif[at + 1] === GRAPHIC_CONTROL);
  const [start, flags] = paletteBytes(gif[frame + 9]) ? [frame + 10, gif[frame + 9]] : [13, gif[10]];
  const palette = greyRamp(256);
  const plain = Buffer.from(gif);
  palette.copy(plain, start, 0, paletteBytes(flags));
  gif.copy(palette, 0, start, start + paletteBytes(flags));
  // That makes no index transparent.
  if (control) plain[control + 3] = 0;
  const write = ({ width, height, data }: Raster): Buffer => {
    const size = [width & 0xff, width >> 8, height & 0xff, height >> 8];
    const parts = [Buffer.from('GIF89a'), Buffer.from([...size, 0xf7, 0, 0]), palette] as Buffer[];
    if (control) parts.push(gif.subarray(control, control + 8));
    parts.push(Buffer.from([Block.Frame, 0, 0, 0, 0, ...size, 0, 8]));
    const codes = compress(data);
    for (let at = 0; at < codes.length; at += 255)
      parts.push(Buffer.of(Math.min(255, codes.length - at)), codes.subarray(at, at + 255));
    return Buffer.concat([...parts, Buffer.of(0, Block.Trailer)]);
  };
  return { plain, write };
}
