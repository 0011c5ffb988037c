// Checks many outputs: on threads if they are enough to pay for starting those.
import pLimit from 'p-limit';
import { yieldToEventLoop, forEachLimited, usableCores } from '../../io/concurrency.js';
import type { Control } from '../../io/control.js';
import type { Service } from '../../io/pool/serve.js';
import type { Entries } from '../manifest/entries.js';
import { checkOutput, type CheckSettings, type Verdict } from './output-check.js';

const BATCH = 500;
const MIN_FILES_FOR_THREADS = 10_000;
const MAX_THREADS = 16;

export function startCheckService(settings: CheckSettings, signal?: AbortSignal): Service<string[], Verdict[]> {
  return {
    async run(paths): Promise<Verdict[]> {
      const verdicts: Verdict[] = [];
      await forEachLimited(paths, settings.check || settings.deep ? usableCores() : 1, async (path, i) => {
        verdicts[i] = await checkOutput(path, settings, signal);
      });
      return verdicts;
    },
  };
}

/** One threaded check at a time: each starts a thread for every core. */
const threaded = pLimit(1);

/** Calls `onVerdict` for each entry, in no fixed order. */
export function checkEntries(...args: Parameters<typeof checkAll>): Promise<void> {
  return args[0].length < MIN_FILES_FOR_THREADS ? checkAll(...args) : threaded(() => checkAll(...args));
}

async function checkAll(
  entries: Entries,
  pathOf: (entry: number) => string,
  settings: CheckSettings,
  control: Control,
  onVerdict: (entry: number, verdict: Verdict) => void,
): Promise<void> {
  const threads = entries.length < MIN_FILES_FOR_THREADS || settings.check ? 1 : Math.min(MAX_THREADS, usableCores());
  const service: Service<string[], Verdict[]> & { close?(): Promise<void> } =
    threads === 1
      ? startCheckService(settings, control.signal)
      : (await import('../../io/pool/threads.js')).startPool<string[], Verdict[]>(
          new URL('../../../workers/check.js', import.meta.url),
          threads,
          settings,
          control.signal,
        );
  const starts = Array.from({ length: Math.ceil(entries.length / BATCH) }, (_, i) => i * BATCH);
  let done = 0;
  await forEachLimited(starts, threads === 1 ? 1 : 2 * threads, async (start) => {
    await yieldToEventLoop(control.signal);
    const batch = entries.subarray(start, start + BATCH);
    for (const [i, verdict] of (await service.run(Array.from(batch, pathOf))).entries()) onVerdict(batch[i], verdict);
    done += batch.length;
    control.onProgress?.({ unit: 'files checked', done, failed: 0, total: entries.length });
  }).finally(() => service.close?.());
}
