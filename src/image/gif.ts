// Tells a whole GIF from a cut one, of which sharp gives the frames that are there without a complaint.
const EXTENSION = 0x21;
const FRAME = 0x2c;
const TRAILER = 0x3b;

const paletteBytes = (flags = 0): number => (flags & 0x80 ? 6 << (flags & 7) : 0);

export function isWholeGif(gif: Buffer): boolean {
  let at = 13 + paletteBytes(gif[10]);
  while (gif[at] === EXTENSION || gif[at] === FRAME) {
    at += gif[at] === EXTENSION ? 2 : 11 + paletteBytes(gif[at + 9]);
    // Runs of data, each after its length, up to an empty one.
    while (gif[at]) at += gif[at]! + 1;
    at++;
  }
  return gif[at] === TRAILER;
}
