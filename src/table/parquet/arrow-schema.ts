// The Arrow schema in a parquet footer. The library trusts the length of each list in it, and would spin on a damaged
// one, so they are checked first. The layout is that of FlatBuffers, with the slots of Arrow's Message.fbs and Schema.fbs.
import { type Field, tableFromIPC, Type } from '@uwdata/flechette';
import { callLibrary, damage } from './damage.js';

export const ARROW_SCHEMA_KEY = 'ARROW:schema';

const MESSAGE = { header: 2 };
const SCHEMA = { fields: 1, metadata: 2 };
const FIELD = { typeId: 2, type: 3, children: 5, metadata: 6 };
const UNION = { typeIds: 1 };

/** Throws a RangeError if a list or an offset leads outside `bytes`. */
function checkLists(bytes: Buffer): void {
  const follow = (at: number): number => at + bytes.readUInt32LE(at);
  const slotOf = (table: number, slot: number): number | undefined => {
    const slots = table - bytes.readInt32LE(table);
    const offset = 4 + 2 * slot < bytes.readUInt16LE(slots) ? bytes.readUInt16LE(slots + 4 + 2 * slot) : 0;
    return offset === 0 ? undefined : table + offset;
  };
  let room = bytes.length;
  const listOf = (table: number, slot: number): number[] => {
    const at = slotOf(table, slot);
    const length = at === undefined ? 0 : bytes.readUInt32LE(follow(at));
    if ((room -= 4 * length) < 0) throw new RangeError('a list is longer than its Arrow schema');
    return Array.from({ length }, (_, i) => follow(at!) + 4 + 4 * i);
  };
  const checkField = (field: number): void => {
    listOf(field, FIELD.metadata);
    if (bytes[slotOf(field, FIELD.typeId)!] === Type.Union) listOf(follow(slotOf(field, FIELD.type)!), UNION.typeIds);
    listOf(field, FIELD.children).map(follow).forEach(checkField);
  };
  // Old writers put no marker before the message's length.
  const message = follow(bytes.readInt32LE(0) === -1 ? 8 : 4);
  const schema = follow(slotOf(message, MESSAGE.header)!);
  listOf(schema, SCHEMA.metadata);
  listOf(schema, SCHEMA.fields).map(follow).forEach(checkField);
}

export function readArrowFields(base64: string): Field[] {
  const bytes = Buffer.from(base64, 'base64');
  try {
    checkLists(bytes);
  } catch (error) {
    throw error instanceof RangeError ? damage('its Arrow schema points beyond its end') : error;
  }
  return callLibrary(() => tableFromIPC(Uint8Array.from(bytes))).schema.fields ?? [];
}
