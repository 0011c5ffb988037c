// A JPEG's header: whether its pixels can be taken as they are stored, and its harmless flaws.
import type { Size } from './geometry.js';

const BASELINE = 0xc0;
const PROGRESSIVE = 0xc2;
const SCAN = 0xda;
const JFIF = 0xe0;
const EXIF = 0xe1;
const PROFILE = 0xe2;

/** The size of an upright sRGB JPEG with three channels. Undefined for all else. */
export function plainJpegSize(bytes: Buffer): Size | undefined {
  if (bytes[0] !== 0xff || bytes[1] !== 0xd8) return undefined;
  let size: Size | undefined;
  try {
    for (let at = 2; bytes[at] === 0xff;) {
      const marker = bytes[at + 1]!;
      if (marker === SCAN) return size?.width && size.height ? size : undefined;
      if (marker < BASELINE || marker === 0xff) return undefined;
      const end = at + 2 + bytes.readUInt16BE(at + 2);
      const body = bytes.subarray(at + 4, end);
      if (marker <= PROGRESSIVE && body[5] === 3) size = { width: body.readUInt16BE(3), height: body.readUInt16BE(1) };
      if (marker === EXIF && body.toString('latin1', 0, 4) === 'Exif' && !isUpright(body.subarray(6))) return undefined;
      if (marker === PROFILE && body.toString('latin1', 0, 11) === 'ICC_PROFILE' && !isSrgb(body.subarray(14)))
        return undefined;
      at = end;
    }
  } catch (error) {
    // A length or an offset points outside the file.
    if (!(error instanceof RangeError)) throw error;
  }
  return undefined;
}

/**
 * Mends the flaws about which libjpeg warns although they change no pixel: bytes between the header's segments, an
 * unknown JFIF version, and a sequential scan's unused numbers. Any warning that is left then means damage.
 * Gives `bytes` itself if it has none of them.
 */
export function mendJpegHeader(bytes: Buffer): Buffer {
  if (bytes[0] !== 0xff || bytes[1] !== 0xd8) return bytes;
  const parts = [bytes.subarray(0, 2)];
  let isSequential = false;
  for (let at = 2; at + 4 <= bytes.length;) {
    const marker = bytes[at + 1];
    if (bytes[at] !== 0xff || marker === 0 || marker === 0xff) {
      at++;
      continue;
    }
    const segment = Buffer.from(bytes.subarray(at, at + 2 + bytes.readUInt16BE(at + 2)));
    parts.push(segment);
    at += segment.length;
    if (marker === BASELINE || marker === BASELINE + 1) isSequential = true;
    if (marker === JFIF && segment.toString('latin1', 4, 9) === 'JFIF\0') segment[9] = 1;
    if (marker !== SCAN) continue;
    if (isSequential && segment.length >= 10) segment.set([0, 63, 0], segment.length - 3);
    const header = Buffer.concat(parts);
    return header.equals(bytes.subarray(0, at)) ? bytes : Buffer.concat([header, bytes.subarray(at)]);
  }
  return bytes;
}

function isUpright(tiff: Buffer): boolean {
  const read = (at: number, length: number): number =>
    tiff[0] === 0x49 ? tiff.readUIntLE(at, length) : tiff.readUIntBE(at, length);
  const directory = read(4, 4);
  for (let left = read(directory, 2), at = directory + 2; left > 0; left--, at += 12)
    if (read(at, 2) === 0x112) return read(at + 8, 2) === 1;
  return true;
}

/** By the profile's description, which is in ASCII or UTF-16. */
function isSrgb(profile: Buffer): boolean {
  for (let left = profile.readUInt32BE(128), at = 132; left > 0; left--, at += 12) {
    if (profile.readUInt32BE(at) !== 0x64_65_73_63) continue; // "desc"
    const start = profile.readUInt32BE(at + 4);
    const text = profile.toString('latin1', start, start + profile.readUInt32BE(at + 8)).replaceAll('\0', '');
    return /sRGB (IEC61966-2[.-]1|built-in)/.test(text) && !/linear/i.test(text);
  }
  return false;
}
