// Whether an image has its format's first and last markers.

/** Some writers pad a JPEG after its last marker. */
export const TAIL_BYTES = 32;

/** `head` and `tail` are the first 12 and the last `TAIL_BYTES` bytes, as Latin-1. */
export function hasImageEnds(format: 'jpg' | 'png' | 'webp', head: string, tail: string, bytes: number): boolean {
  if (format === 'jpg') return head.startsWith('\xff\xd8\xff') && tail.includes('\xff\xd9');
  if (format === 'png') return head.startsWith('\x89PNG') && tail.includes('IEND\xae\x42\x60\x82');
  return /^RIFF....WEBP/s.test(head) && Buffer.from(head, 'latin1').readUInt32LE(4) + 8 <= bytes;
}
