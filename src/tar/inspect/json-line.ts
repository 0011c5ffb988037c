// A sample as a line of JSON, which `fanout` takes for an entry.
import { isUtf8 } from 'node:buffer';
import type { ListedSample } from '../../options/commands/inspect.js';

/** A JSON field is put in as it is written, so that its long numbers keep every digit. */
function jsonValue(field: string, data: Buffer | undefined): string {
  if (data === undefined) return 'null';
  if (!isUtf8(data)) return JSON.stringify({ base64: data.toString('base64') });
  const text = data.toString();
  try {
    if (/(^|\.)json$/i.test(field) && JSON.parse(text) !== undefined) return text.replace(/\s*[\r\n]\s*/g, '');
  } catch {
    // Not JSON after all, so it is shown as text.
  }
  return JSON.stringify(text);
}

export function jsonLine({ key, source, fields, hash }: ListedSample, wanted: readonly string[] | undefined): string {
  if (!wanted) {
    const sizes = [...fields].map(([field, { bytes }]) => [field, bytes] as const);
    return JSON.stringify({ __key__: key, source, bytes: Object.fromEntries(sizes), __hash__: hash });
  }
  const values = wanted.map(
    (field) => `,${JSON.stringify(field)}:${jsonValue(field, fields.get(field.toLowerCase())?.data)}`,
  );
  return `{"__key__":${JSON.stringify(key)}${values.join('')},"__hash__":"${hash}"}`;
}
