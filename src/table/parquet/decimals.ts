// DECIMAL columns with every digit. The library would make doubles of them, and so change long ids.
import type { SchemaElement, SchemaTree } from 'hyparquet';

export type Convert = (stored: unknown) => unknown;

function unscaled(stored: Uint8Array | number | bigint): bigint {
  if (!(stored instanceof Uint8Array)) return BigInt(stored);
  return BigInt.asIntN(8 * stored.length, BigInt(`0x0${Buffer.from(stored).toString('hex')}`));
}

/** If the column is a DECIMAL, has the library leave it as stored, and gives what reads a value: a whole one exactly. */
function takeOverDecimal(element: SchemaElement): Convert | undefined {
  const { converted_type: converted, logical_type: logical } = element;
  if (converted !== 'DECIMAL' && logical?.type !== 'DECIMAL') return undefined;
  const scale = (logical?.type === 'DECIMAL' ? logical.scale : element.scale) ?? 0;
  if (!(scale >= 0 && scale <= 1000)) throw new Error(`its column "${element.name}" has a scale of ${scale}`);
  const unit = 10n ** BigInt(scale);
  element.converted_type = element.logical_type = undefined;
  return (stored) => {
    const digits = unscaled(stored as Uint8Array);
    if (digits % unit !== 0n) return Number(`${digits}e-${scale}`);
    const whole = digits / unit;
    return Number.isSafeInteger(Number(whole)) ? Number(whole) : whole;
  };
}

const mapFields = (cell: unknown, convertOf: (name: string) => Convert | undefined): unknown =>
  Object.fromEntries(Object.entries(cell as object).map(([name, each]) => [name, convertOf(name)?.(each) ?? each]));

/** What converts one value of this type, which is neither null nor a list. */
function takeOverValue({ element, children }: SchemaTree): Convert | undefined {
  if (children.length === 0) return takeOverDecimal(element);
  if (element.logical_type?.type === 'VARIANT') return undefined;
  const inner = children[0].children;
  if (element.converted_type === 'LIST' && inner.length <= 1) return takeOverDecimals(inner.at(0) ?? children[0]);
  if (element.converted_type === 'MAP' && inner.length === 2) {
    const convert = takeOverDecimals(inner[1]);
    return convert && ((cell) => mapFields(cell, () => convert));
  }
  const fields = new Map(children.map((child) => [child.element.name, takeOverDecimals(child)]));
  return [...fields.values()].some(Boolean) ? (cell) => mapFields(cell, (name) => fields.get(name)) : undefined;
}

/** Takes over all the decimals of a column, however deep in lists, maps and structs. Undefined if it has none. */
export function takeOverDecimals(column: SchemaTree): Convert | undefined {
  const convert = takeOverValue(column);
  if (!convert) return undefined;
  const each: Convert = (cell) =>
    cell === undefined || cell === null ? null : Array.isArray(cell) ? cell.map(each) : convert(cell);
  return each;
}
