// The header of a NumPy array file.
import { badInput } from '../../io/faults.js';

export interface ArrayFacts {
  dtype: string;
  shape: number[];
}

const MAGIC = '\x93NUMPY';
const MAX_HEADER_BYTES = 1 << 20;
const KINDS: Record<string, string | undefined> = { i: 'int', u: 'uint', f: 'float', c: 'complex' };

/** The length of the whole header, from its first 12 bytes. */
export function npyHeaderBytes(head: Buffer): number {
  if (head.length < 12 || head.toString('latin1', 0, 6) !== MAGIC)
    throw badInput('it does not start like a NumPy array');
  const length = head[6] === 1 ? 10 + head.readUInt16LE(8) : 12 + head.readUInt32LE(8);
  if (length > MAX_HEADER_BYTES) throw badInput('its header is longer than 1 MiB');
  return length;
}

/** Undefined for pickled objects, whose size only Python knows. */
function itemBytes(descr: string): number | undefined {
  let bytes = 0;
  // One type, or each of a structured type's fields, which follow their names. Padding is listed as fields too.
  for (const [, kind, size, shape = ''] of descr.matchAll(
    /(?:^|, )'[<>|=]([a-zA-Z])(\d*)(?:\[\w+\])?'(?:, \(([\d, ]+)\))?/g,
  )) {
    if (kind === 'O') return undefined;
    bytes += Number(size) * (kind === 'U' ? 4 : 1) * readShape(shape).reduce((a, b) => a * b, 1);
  }
  return /\], \(\d/.test(descr) ? undefined : bytes;
}

const readShape = (text: string): number[] => text.match(/\d+/g)?.map(Number) ?? [];

function dtypeName(descr: string): string {
  const [, kind, size] = /^'[<|=]([a-zA-Z])(\d*)'$/.exec(descr) ?? [];
  if (KINDS[kind]) return KINDS[kind] + 8 * Number(size);
  return kind === 'b' ? 'bool' : kind === 'O' ? 'object' : descr.startsWith('[') ? 'structured' : descr.slice(1, -1);
}

/** Throws unless the header is whole and accounts for `totalBytes`. */
export function readNpyHeader(header: Buffer, totalBytes: number): ArrayFacts {
  const length = npyHeaderBytes(header);
  if (header.length < length) throw badInput('it is cut short inside its header');
  const text = header.toString('latin1', 10, length);
  const descr = /'descr': *('[^']*'|\[.*\])/.exec(text)?.[1];
  const dimensions = /'shape': *\(([\d, L]*)\)/.exec(text)?.[1];
  if (descr === undefined || dimensions === undefined) throw badInput('its header is malformed');
  const shape = readShape(dimensions);
  const item = itemBytes(descr);
  const expected = length + (item === undefined ? 1 : item * shape.reduce((a, b) => a * b, 1));
  if (!(totalBytes >= expected))
    throw badInput(`it is cut short: its shape needs ${expected} bytes, and it has ${totalBytes}`);
  return { dtype: dtypeName(descr), shape };
}
