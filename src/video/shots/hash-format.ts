// What a shot's hash holds, and its text. Tables keep hashes, so any change to what the bytes mean needs a new VERSION.

const VERSION = 'A';

/** The look, which comes first: a bit for each of the mean picture's lowest frequencies. */
export const LOOK_BYTES = 48;

/** The course of a moving shot: CHANNELS numbers of 4 bits at each of SAMPLES even steps through it. */
export const COURSE = 48;
export const CHANNELS = 6;
export const SAMPLES = 32;

/** A still has no course. Its room goes to bits of higher frequencies, a thumbnail, and a checksum of the window. */
export const DETAIL = 48;
export const DETAIL_BYTES = 32;
/** The low 4 bits of each spot: only pictures that are alike get this far, and their high bits would agree. */
export const THUMBNAIL = 80;
export const THUMBNAIL_SIZE = { width: 14, height: 9 };
export const FRAMING = 143;
/** A flat still has only its Cb and Cr, which are 0 if unknown. */
export const COLOUR = 48;

export const DURATION = 144;
export const BRIGHTNESS = 146;
export const CONTRAST = 147;
/** The size of the course's largest number, or 0 for a still. */
export const SWING = 148;
export const HASH_BYTES = 149;

/** The hash of a still or a slide show goes on: with a 1, and a byte for each spot of a finer thumbnail. */
export const HAS_FINE = HASH_BYTES;
export const FINE = HAS_FINE + 1;
export const FINE_SIZE = { width: 24, height: 14 };
export const FINE_BYTES = FINE_SIZE.width * FINE_SIZE.height;
/** This many of its steps make one of the first thumbnail. */
export const FINE_STEPS = 16;
export const MOST_BYTES = FINE + FINE_BYTES;

/** Sizes are stored as logarithms, in sixteenths of a doubling, from 1/256 of a grey level. */
export const sizeToByte = (size: number): number => Math.max(1, Math.min(255, Math.round(16 * Math.log2(size) + 128)));
const SIZES = Float64Array.from({ length: 256 }, (_, byte) => 2 ** ((byte - 128) / 16));
export const byteToSize = (byte: number): number => SIZES[byte];

/** Under this stored contrast, half a grey level, a still is one flat colour. */
export const FLAT = sizeToByte(0.5);

export const secondsToCode = (seconds: number): number =>
  Math.max(0, Math.min(65535, Math.round(2048 * (Math.log2(seconds) + 10))));
export const codeToSeconds = (code: number): number => Math.exp(Math.LN2 * (code / 2048 - 10));

/** What the course's 4 bits stand for, as a share of the swing. Steps are finer near 0, where most numbers are. */
export const LEVELS = Float32Array.from({ length: 16 }, (_, code) => {
  const even = (code - 7.5) / 7.5;
  return 0.5 * even * (1 + Math.abs(even));
});

/** The width in seconds of the logistic curve that a sample averages over. It hides the frame rate. */
export const blurOf = (duration: number): number => Math.max((0.35 * duration) / SAMPLES, 0.06);

/** A fixed, random-looking 32-bit number for each index. */
export function scramble(index: number): number {
  let mixed = Math.imul(index + 1, 0x9e3779b1);
  mixed = Math.imul(mixed ^ (mixed >>> 15), 0x85ebca6b);
  mixed = Math.imul(mixed ^ (mixed >>> 13), 0xc2b2ae35);
  return (mixed ^ (mixed >>> 16)) >>> 0;
}
export const signOf = (index: number): number => (scramble(index) & 1 ? -1 : 1);

export const hashText = (bytes: Buffer): string => VERSION + bytes.toString('base64url');

export const lengthOf = (bytes: Uint8Array, offset = 0): number =>
  bytes[offset + HAS_FINE] === 1 ? MOST_BYTES : HASH_BYTES;

const SHAPE = new RegExp(`^${VERSION}[\\w-]+$`);

/** Writes the bytes of `text` into `into`, which has room for MOST_BYTES from `offset`. Gives their number. */
export function parseHash(text: string, into: Buffer, offset: number): number {
  if (SHAPE.test(text)) {
    into[offset + HAS_FINE] = 0;
    into.write(text.slice(1), offset, MOST_BYTES, 'base64url');
    const length = lengthOf(into, offset);
    if (text.length === 1 + Math.ceil((length * 4) / 3)) return length;
  }
  const shown = JSON.stringify(text.length > 24 ? `${text.slice(0, 24)}...` : text);
  throw new Error(
    /^[B-Z][\w-]{100,}$/.test(text)
      ? `the hash ${shown} is from a newer shardmill: upgrade, or make the table again with this one`
      : `${shown} is not the hash of a shot`,
  );
}
