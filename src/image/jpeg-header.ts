// Tells from a JPEG's header whether its pixels can be taken as they are stored.
import type { Size } from './geometry.js';

const BASELINE = 0xc0;
const PROGRESSIVE = 0xc2;
const SCAN = 0xda;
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
