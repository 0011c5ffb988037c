import assert from 'node:assert/strict';
import { existsSync, readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { test } from 'node:test';
import { pathToFileURL } from 'node:url';
import { WorkerPool } from '../../dist/src/io/pool/pool.js';
import { newFolder } from '../helpers/run.js';

const SERVE = JSON.stringify(new URL('../../dist/src/io/pool/serve.js', import.meta.url));

/** A pool of one thread that is slow to load. It adds a character to the file `loaded` when it is through. */
function startSlowPool(lastLine = '') {
  const folder = newFolder();
  writeFileSync(
    join(folder, 'entry.mjs'),
    `import { appendFileSync } from 'node:fs';
    import { serve } from ${SERVE};
    export default serve(() => ({ run: async () => appendFileSync(new URL('ran', import.meta.url), '') }));
    Atomics.wait(new Int32Array(new SharedArrayBuffer(4)), 0, 0, 200);
    appendFileSync(new URL('loaded', import.meta.url), 'x');
    ${lastLine}`,
  );
  return {
    pool: new WorkerPool(pathToFileURL(join(folder, 'entry.mjs')), { most: 1 }),
    loads: () => readFileSync(join(folder, 'loaded'), { encoding: 'utf8', flag: 'a+' }).length,
    hasRun: () => existsSync(join(folder, 'ran')),
  };
}

test('a pool that closes at once lets its thread finish loading, and starts no task', async (t) => {
  t.mock.method(Date, 'now', () => 0); // the wait has a limit, which a busy machine could reach
  const { pool, loads, hasRun } = startSlowPool();
  await pool.start();
  await Promise.all([assert.rejects(pool.call('run')), pool.close()]);
  assert.deepEqual([loads(), hasRun()], [1, false]);
});

test('a pool lets the thread that replaces a dead one finish loading', async (t) => {
  t.mock.method(Date, 'now', () => 0);
  const { pool, loads } = startSlowPool('process.exit()');
  await assert.rejects(pool.call('run'), /a thread ended unexpectedly/);
  await pool.close();
  assert.equal(loads(), 2);
});

for (const [lastLine, cause] of [
  ['throw new Error("no room")', /a thread ended unexpectedly \(no room\)/],
  ['process.exit()', /a thread ended unexpectedly \(.*exited/],
])
  test(`every task fails with the cause when no thread can start: ${lastLine}`, async () => {
    const { pool } = startSlowPool(lastLine);
    for (let i = 0; i < 3; i++) await assert.rejects(pool.call('run'), cause);
    await pool.close();
  });

test('a pool whose threads could not start works again once they can', async () => {
  const { pool, hasRun } = startSlowPool(
    `import { readFileSync } from 'node:fs';
    if (readFileSync(new URL('loaded', import.meta.url)).length <= 4) throw new Error('no room');`,
  );
  let failures = 0;
  while (!hasRun() && failures < 10) await pool.call('run').catch(() => failures++);
  await pool.close();
  assert.ok(hasRun() && failures > 0);
});

function startNamedPool(options) {
  const entry = join(newFolder(), 'entry.mjs');
  writeFileSync(
    entry,
    `import { serve } from ${SERVE};
    let running = 0;
    const start = (settings, { signal }) => ({
      async add(a, b) {
        running++;
        await new Promise((resolve) => setTimeout(resolve, 5));
        return [a + b + settings.offset, running--];
      },
      fail: () => Promise.reject(Object.assign(new Error('no'), { code: 'ENOSPC' })),
      wait: () => new Promise((resolve) => signal.addEventListener('abort', () => resolve([]))),
      echo: (bytes) => bytes,
    });
    export default serve(start, (result) => (result.buffer ? [result.buffer] : []));`,
  );
  return new WorkerPool(pathToFileURL(entry), { most: 1, settings: { offset: 100, stallSeconds: 60 }, ...options });
}

for (const transport of ['threads', 'helpers'])
  test(`a pool of ${transport} calls by name, queues, keeps an error's code, and aborts`, async () => {
    const stopping = new AbortController();
    const pool = startNamedPool({ transport, signal: stopping.signal });
    const sums = await Promise.all([1, 2, 3].map((n) => pool.call('add', n, 10)));
    assert.deepEqual(sums.flat(), [111, 1, 112, 1, 113, 1]);
    await assert.rejects(pool.call('fail'), { code: 'ENOSPC', message: 'no' });
    const runningAndQueued = [pool.call('wait'), pool.call('wait')];
    setTimeout(() => stopping.abort(new Error('enough')), 50);
    await Promise.all(runningAndQueued.map((call) => assert.rejects(call, /enough/)));
    await assert.rejects(pool.call('add', 1, 2), /enough/);
    await pool.close();
  });

test('buffers change owner, and a closed pool takes no call', async () => {
  const pool = startNamedPool();
  const bytes = Uint8Array.of(1, 2, 3);
  assert.deepEqual(await pool.callTransferring([bytes.buffer], 'echo', bytes), Uint8Array.of(1, 2, 3));
  assert.equal(bytes.length, 0);
  await pool.close();
  await assert.rejects(pool.call('add', 1, 2), /the pool is closed/);
});
