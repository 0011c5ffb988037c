// Brings files to the disk beside the work, so that they survive a power cut.
//
// An fsync for each of thousands of images costs a commit of the file system's journal each. So trees wait for a group,
// and a large group is flushed by one `sync -f`, which covers the whole file system.
import { statSync } from 'node:fs';
import { open, readdir } from 'node:fs/promises';
import { join } from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import { FILE_CONCURRENCY, forEachLimited } from '../concurrency.js';
import { ignoreMissing } from '../errors.js';
import { groupBy } from '../lists.js';
import { runProgram } from '../process/child.js';
import { ignoreUnflushable } from './files.js';

/** Up to this many files are flushed one by one, which does not wait for what other programs have written. */
const FEW_FILES = 64;
/** The pause after a `sync` is this share of the time since the first, so that a short run ends at once. */
const PAUSE_SHARE = 0.03;
const SHORTEST_PAUSE_MS = 100;
const LONGEST_PAUSE_MS = 1000;
/** A group of this many does not wait for more, since its callers keep only so many results in flight. */
const FULL_GROUP = 32;

/** `flushToDisk` on a thread of the pool. */
export async function flushToDiskAsync(path: string): Promise<void> {
  const handle = await open(path, 'r');
  await handle
    .sync()
    .catch(ignoreUnflushable)
    .finally(() => handle.close());
}

let lastSync = -Infinity;
/** The files that were lately found in folders. Small folders that follow each other quickly count as one large group. */
let recent = { files: 0, at: -Infinity };

/** A path that has gone meanwhile is passed over, so that it does not fail the others of its group. */
async function flushNow(paths: readonly string[]): Promise<void> {
  const statOf = (path: string): ReturnType<typeof statSync> => statSync(path, { throwIfNoEntry: false });
  const filesIn = async (path: string): Promise<string[]> => {
    const below = statOf(path)?.isDirectory() ? await readdir(path, { recursive: true }).catch(ignoreMissing) : [];
    return [path, ...(below ?? []).map((name) => join(path, name))];
  };
  for (const own of groupBy(paths, (path) => statOf(path)?.dev).values()) {
    const files: string[][] = [];
    const before = performance.now() - recent.at < 2 * SHORTEST_PAUSE_MS ? recent.files : 0;
    let count = 0;
    while (count <= FEW_FILES && files.length < own.length)
      count += (files[files.length] = await filesIn(own[files.length])).length;
    const inFolders = count - files.length;
    if (inFolders > 0) recent = { files: before + inFolders, at: performance.now() };
    const isMany = count > FEW_FILES || (inFolders > 0 && recent.files > FEW_FILES);
    if (isMany && process.platform === 'linux' && !(await runProgram('sync', ['-f', own[0]])).failure) {
      lastSync = performance.now();
      continue;
    }
    for (const path of own.slice(files.length)) files.push(await filesIn(path));
    await forEachLimited(files.flat(), FILE_CONCURRENCY, (path) => flushToDiskAsync(path).catch(ignoreMissing));
  }
}

let waiting: { paths: Set<string>; hurry: AbortController; flushed: Promise<void> } | undefined;
let previous: Promise<unknown> = Promise.resolve();
let busySince = 0;

async function flushGroup(paths: Set<string>, after: Promise<unknown>, hurry: AbortSignal): Promise<void> {
  await after;
  if (performance.now() - lastSync > 4 * LONGEST_PAUSE_MS) busySince = performance.now();
  const pauseMs = Math.min(
    LONGEST_PAUSE_MS,
    Math.max(SHORTEST_PAUSE_MS, PAUSE_SHARE * (performance.now() - busySince)),
  );
  await sleep(Math.max(0, lastSync + pauseMs - performance.now()), undefined, { signal: hurry }).catch(() => undefined);
  waiting = undefined;
  await flushNow([...paths]);
}

/** Resolves when these files, and all that is below these folders, are on the disk. `isLast` says that no more will join. */
export function flushInGroup(paths: readonly string[], isLast = false): Promise<void> {
  if (!waiting) {
    const group = new Set<string>();
    const hurry = new AbortController();
    waiting = { paths: group, hurry, flushed: flushGroup(group, previous, hurry.signal) };
    previous = waiting.flushed.catch(() => undefined);
  }
  for (const path of paths) waiting.paths.add(path);
  if (isLast || waiting.paths.size >= FULL_GROUP) waiting.hurry.abort();
  return waiting.flushed;
}

const folderFlushes = new Map<string, Promise<void>>();

/** Flushes a folder's entries. The renames of one turn of the event loop share a flush. */
export function flushEntries(folder: string): Promise<void> {
  if (!folderFlushes.has(folder)) {
    const flushed = sleep(0).then(() => (folderFlushes.delete(folder), flushToDiskAsync(folder)));
    folderFlushes.set(folder, flushed);
  }
  return folderFlushes.get(folder)!;
}
