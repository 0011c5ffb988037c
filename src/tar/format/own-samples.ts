// How to tell the samples that `frames` and `clips` wrote.

/** Keys that together mark a frame, a clip of images, and an MP4 clip. */
const MARKS = [
  ['frame', 'timestamp'],
  ['frames', 'timestamps'],
  ['start_frame', 'has_sound'],
];

/** False spares the parsing. */
export const mayNameVideo = (json: Buffer): boolean => json.includes('"timestamp') || json.includes('"has_sound"');

/** Undefined for any other JSON. */
export function videoInJson(parsed: unknown): string | undefined {
  const json = parsed as Record<string, unknown> | null | undefined;
  if (typeof json?.video !== 'string') return undefined;
  return MARKS.some((keys) => keys.every((key) => key in json)) ? json.video : undefined;
}

/** A packed frame tree has no JSON: a sample is one image, named by its video and a number padded to five digits. */
export const isNamedLikeFrame = (key: string, fields: readonly string[]): boolean =>
  fields.length === 1 &&
  /^(jpg|png|webp)$/.test(fields[0]) &&
  /^(?:\.\/)?(?!\.\/).+\/(?:\d{5}|[1-9]\d{5,7})$/s.test(key);
