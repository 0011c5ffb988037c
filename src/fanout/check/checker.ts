// Checks many outputs, on threads if there are enough files to pay for starting them.
import pLimit from 'p-limit';
import { forEachLimited, mapLimited, usableCores, yieldToEventLoop } from '../../io/concurrency.js';
import type { Control } from '../../io/control.js';
import { WorkerPool } from '../../io/pool/pool.js';
import type { Entries } from '../manifest/entries.js';
import { checkOutput, type CheckSettings, type Verdict } from './output-check.js';

const ENTRY = new URL('../../../workers/check.js', import.meta.url);
const BATCH = 500;
const MIN_FILES_FOR_THREADS = 10_000;
const MAX_THREADS = 16;

export type OnVerdict = (entry: number, verdict: Verdict) => void;

export function checkPaths(
  paths: readonly string[],
  settings: CheckSettings,
  signal?: AbortSignal,
): Promise<Verdict[]> {
  const atOnce = settings.check || settings.deep ? usableCores() : 1;
  return mapLimited(paths, atOnce, (path) => checkOutput(path, settings, signal));
}

/** Only one pool runs at a time, since each has a thread for every core. */
const threaded = pLimit(1);

/** Calls `onVerdict` for each entry, in no fixed order. */
export function checkEntries(...args: Parameters<typeof checkAll>): Promise<void> {
  return args[0].length < MIN_FILES_FOR_THREADS ? checkAll(...args) : threaded(() => checkAll(...args));
}

async function checkAll(
  entries: Entries,
  pathOf: (entry: number) => string,
  settings: CheckSettings,
  { signal, onProgress }: Control,
  onVerdict: OnVerdict,
): Promise<void> {
  const threads = entries.length < MIN_FILES_FOR_THREADS || settings.check ? 1 : Math.min(MAX_THREADS, usableCores());
  const pool =
    threads > 1 ? new WorkerPool<{ checkPaths: typeof checkPaths }>(ENTRY, { most: threads, signal }) : undefined;
  const starts = Array.from({ length: Math.ceil(entries.length / BATCH) }, (_, i) => i * BATCH);
  let done = 0;
  await forEachLimited(starts, pool ? 2 * threads : 1, async (start) => {
    await yieldToEventLoop(signal);
    const batch = entries.subarray(start, start + BATCH);
    const paths = Array.from(batch, pathOf);
    const verdicts = await (pool?.call('checkPaths', paths, settings) ?? checkPaths(paths, settings, signal));
    for (const [i, verdict] of verdicts.entries()) onVerdict(batch[i], verdict);
    done += batch.length;
    onProgress?.({ unit: 'files checked', done, failed: 0, total: entries.length });
  }).finally(() => pool?.close());
}
