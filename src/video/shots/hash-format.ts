// What a shot's hash holds, and its text. Tables keep hashes, so any change to what the bytes mean needs a new VERSION.

const VERSION = 'A';

/** The course is how the picture changes: CHANNELS numbers at each of SAMPLES even steps through the shot. */
export const CHANNELS = 6;
export const SAMPLES = 32;

/** Offsets of the parts. */
export const LOOK = 0; // a bit for each of the mean picture's lowest frequencies
export const COURSE = 48; // 4 bits a number. A still has the bits of higher frequencies here
export const DURATION = 144; // 2 bytes
export const BRIGHTNESS = 146;
export const CONTRAST = 147;
export const SWING = 148; // the size of the course's largest number, or 0 for a still
export const HASH_BYTES = 149;

/** Sizes are stored as logarithms, in sixteenths of a doubling, from 1/256 of a grey level. */
export const sizeToByte = (size: number): number => Math.max(1, Math.min(255, Math.round(16 * Math.log2(size) + 128)));
export const byteToSize = (byte: number): number => 2 ** ((byte - 128) / 16);

export const secondsToCode = (seconds: number): number =>
  Math.max(0, Math.min(65535, Math.round(2048 * (Math.log2(seconds) + 10))));
export const codeToSeconds = (code: number): number => 2 ** (code / 2048 - 10);

/** What the course's 4 bits stand for, as a share of the swing. Steps are finer near 0, where most numbers are. */
export const LEVELS = Float32Array.from({ length: 16 }, (_, code) => {
  const even = (code - 7.5) / 7.5;
  return 0.5 * even * (1 + Math.abs(even));
});

export const hashText = (bytes: Buffer): string => VERSION + bytes.toString('base64url');

const SHAPE = new RegExp(`^${VERSION}[\\w-]{${Math.ceil((HASH_BYTES * 4) / 3)}}$`);

/** Writes the HASH_BYTES of `text` into `into`, from `offset`. */
export function parseHash(text: string, into: Buffer, offset: number): void {
  if (SHAPE.test(text)) {
    into.write(text.slice(1), offset, HASH_BYTES, 'base64url');
    return;
  }
  const shown = JSON.stringify(text.length > 24 ? `${text.slice(0, 24)}...` : text);
  throw new Error(
    /^[B-Z][\w-]{100,}$/.test(text)
      ? `the hash ${shown} is from a newer shardmill: upgrade, or make the table again with this one`
      : `${shown} is not the hash of a shot`,
  );
}
