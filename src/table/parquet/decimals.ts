// DECIMAL columns with every digit. The library would make doubles of them, and so change long ids.
import type { SchemaElement } from 'hyparquet';

function unscaled(stored: Uint8Array | number | bigint): bigint {
  if (!(stored instanceof Uint8Array)) return BigInt(stored);
  return BigInt.asIntN(8 * stored.length, BigInt(`0x0${Buffer.from(stored).toString('hex')}`));
}

/** If the column is a DECIMAL, has the library leave it as stored, and gives what reads a value: a whole one exactly. */
export function takeOverDecimal(element: SchemaElement): ((stored: unknown) => number | bigint) | undefined {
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
