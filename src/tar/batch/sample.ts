// A sample as users' programs see it.
import { toBytesText } from '../format/header.js';
import { belongsToSample, keyLength } from '../format/names.js';

export interface Sample<Data = Buffer> {
  key: string;
  /** The data by extension, such as `jpg` or `seg.png`. Reading gives the extensions in lower case. */
  fields: Record<string, Data>;
}

/** Gives the fields as bytes, and throws if a reader would get another key or field from a member's name. */
export function checkSample(sample: Sample<Uint8Array | string>): [field: string, data: Buffer][] {
  if (typeof sample?.key !== 'string' || typeof sample.fields !== 'object' || !sample.fields)
    throw new Error('a sample must be an object with a key, which is text, and fields');
  const { key, fields } = sample;
  const names = Object.keys(fields);
  if (names.length === 0) throw new Error(`the sample "${key}" has no fields`);
  if (new Set(names.map((field) => field.toLowerCase())).size < names.length)
    throw new Error(`the sample "${key}" has fields that differ only in case`);
  return Object.entries(fields).map(([field, value]) => {
    const name = toBytesText(`${key}.${field}`);
    if (field === '' || name.includes('\0') || keyLength(name) !== toBytesText(key).length || !belongsToSample(name))
      throw new Error(
        `a reader would not take "${key}.${field}" for the field "${field}" of "${key}"; a key has no dot after its last slash`,
      );
    if (typeof value === 'string') return [field, Buffer.from(value)];
    if (!(value instanceof Uint8Array)) throw new Error(`${key}.${field} must be bytes or text`);
    return [field, Buffer.from(value.buffer, value.byteOffset, value.length)];
  });
}
