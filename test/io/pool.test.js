import assert from 'node:assert/strict';
import { existsSync, readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { test } from 'node:test';
import { pathToFileURL } from 'node:url';
import { startPool } from '../../dist/src/io/pool/threads.js';
import { newFolder } from '../helpers/run.js';

/** A pool of one thread that is slow to load. It adds a character to the file `loaded` when it is through. */
function startSlowPool(lastLine = '') {
  const folder = newFolder();
  writeFileSync(
    join(folder, 'entry.mjs'),
    `import { appendFileSync } from 'node:fs';
    import { serve } from ${JSON.stringify(new URL('../../dist/src/io/pool/serve.js', import.meta.url))};
    export default serve(() => ({ run: async () => appendFileSync(new URL('ran', import.meta.url), '') }));
    Atomics.wait(new Int32Array(new SharedArrayBuffer(4)), 0, 0, 200);
    appendFileSync(new URL('loaded', import.meta.url), 'x');
    ${lastLine}`,
  );
  return {
    pool: startPool(pathToFileURL(join(folder, 'entry.mjs')), 1, {}),
    loads: () => readFileSync(join(folder, 'loaded'), { encoding: 'utf8', flag: 'a+' }).length,
    hasRun: () => existsSync(join(folder, 'ran')),
  };
}

test('a pool that closes at once lets its thread finish loading, and starts no task', async (t) => {
  t.mock.method(Date, 'now', () => 0); // the wait has a limit, which a busy machine could reach
  const { pool, loads, hasRun } = startSlowPool();
  await Promise.all([assert.rejects(pool.run('task')), pool.close()]);
  assert.deepEqual([loads(), hasRun()], [1, false]);
});

test('a pool lets the thread that replaces a dead one finish loading', async (t) => {
  t.mock.method(Date, 'now', () => 0);
  const { pool, loads } = startSlowPool('process.exit()');
  await assert.rejects(pool.run('task'), /a thread ended unexpectedly/);
  await pool.close();
  assert.equal(loads(), 2);
});

for (const [lastLine, cause] of [
  ['throw new Error("no room")', /a thread ended unexpectedly \(no room\)/],
  ['process.exit()', /a thread ended unexpectedly \(.*exited/],
])
  test(`every task fails with the cause when no thread can start: ${lastLine}`, async () => {
    const { pool } = startSlowPool(lastLine);
    for (let i = 0; i < 3; i++) await assert.rejects(pool.run('task'), cause);
    await pool.close();
  });

test('a pool whose threads could not start works again once they can', async () => {
  const { pool, hasRun } = startSlowPool(
    `import { readFileSync } from 'node:fs';
    if (readFileSync(new URL('loaded', import.meta.url)).length <= 4) throw new Error('no room');`,
  );
  let failures = 0;
  while (!hasRun() && failures < 10) await pool.run('task').catch(() => failures++);
  await pool.close();
  assert.ok(hasRun() && failures > 0);
});
