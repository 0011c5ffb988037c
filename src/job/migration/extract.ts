// What format 2 changes in the items and records of `frames` and `clips`.
import type { Item, Plan } from '../types.js';

type Json = Record<string, unknown>;

/** `item` has its `version` already. */
export function convertExtractItem(_: Plan, item: Item): Item {
  return item;
}

/** `record` is a line of a journal, or a file in `parts/`. */
export function convertExtractResult(_: Plan, record: Json): Json {
  return record;
}
