// Sets the records against what is on disk.
import { lstat } from 'node:fs/promises';
import { FILE_CONCURRENCY, forEachLimited } from '../io/concurrency.js';
import { ignoreMissing } from '../io/errors.js';
import type { DoneRecord, Histories } from './journal.js';
import type { Item, Job, JobKind } from './types.js';

/** The record of each item that is done: recorded for the input as it is now, and with its result in place. */
export async function findDone(
  job: Job,
  kind: JobKind,
  items: readonly Item[],
  histories: Histories,
): Promise<Map<Item, DoneRecord>> {
  const done = new Map<Item, DoneRecord>();
  if (histories.size === 0) return done;
  await forEachLimited(items, FILE_CONCURRENCY, async (item) => {
    const record = histories.get(item.id)?.owner;
    if (record?.state !== 'done' || record.stamp !== item.stamp) return;
    try {
      if (await (kind.isIntact?.(job, item, record.result) ?? true)) done.set(item, record);
    } catch (error) {
      ignoreMissing(error);
    }
  });
  return done;
}

/** The items that have something at their result path. */
export async function findOccupied(job: Job, kind: JobKind, items: readonly Item[]): Promise<Item[]> {
  const occupied = new Set<Item>();
  await forEachLimited(items, FILE_CONCURRENCY, async (item) => {
    const path = kind.resultPath?.(job, item);
    if (path !== undefined && (await lstat(path).catch(ignoreMissing))) occupied.add(item);
  });
  return items.filter((item) => occupied.has(item));
}

/** Why the thing at an item's result path is not this job's to replace, or undefined if it is. */
export function findConflict(item: Item, histories: Histories): string | undefined {
  const record = histories.get(item.id)?.owner;
  if (!record) return 'this job did not write it';
  const isAnotherInput = record.source !== item.source && record.stamp !== item.stamp;
  return isAnotherInput ? `it was made from ${record.source}, not ${item.source}` : undefined;
}
