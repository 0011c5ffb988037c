// Looks at each shard apart, as `verify` and `index` do.
import { wholeNumber } from '../../io/checks.js';
import { mapLimited, usableCores } from '../../io/concurrency.js';
import type { Control } from '../../io/control.js';
import { describeError } from '../../io/errors.js';
import type { Failure } from '../../job/types.js';
import type { Shard } from '../../tar/reader.js';

/** The results of the shards for which `look` succeeded, in order, and the others' causes. */
export async function lookAtEach<Result>(
  shards: readonly Shard[],
  options: Control & { workers?: number },
  look: (shard: Shard) => Promise<Result>,
): Promise<{ results: Result[]; failures: Failure[] }> {
  const failures: Failure[] = [];
  let done = 0;
  const results = await mapLimited(
    shards,
    wholeNumber('--workers', options.workers, 1, 1024) ?? 2 * usableCores(),
    async (shard) => {
      try {
        const result = await look(shard);
        done++;
        return [result];
      } catch (error) {
        options.signal?.throwIfAborted();
        failures.push({ source: shard.label, cause: describeError(error) });
        return [];
      } finally {
        options.onProgress?.({ unit: 'shards', done, failed: failures.length, total: shards.length });
      }
    },
  );
  return { results: results.flat(), failures };
}
