import assert from 'node:assert/strict';
import { existsSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { test } from 'node:test';
import { pathToFileURL } from 'node:url';
import { startPool } from '../../dist/src/io/pool.js';
import { newFolder } from '../helpers/run.js';

test('a pool that closes at once lets its thread finish loading, and starts no task', async (t) => {
  const folder = newFolder();
  writeFileSync(
    join(folder, 'entry.mjs'),
    `import { writeFileSync } from 'node:fs';
    import { serve } from ${JSON.stringify(new URL('../../dist/src/io/serve.js', import.meta.url))};
    writeFileSync(new URL('loaded', import.meta.url), '');
    export default serve(() => ({ run: async () => writeFileSync(new URL('ran', import.meta.url), '') }));`,
  );
  t.mock.method(Date, 'now', () => 0); // the wait has a limit, which a busy machine could reach
  const pool = startPool(pathToFileURL(join(folder, 'entry.mjs')), 1, {});
  await Promise.all([assert.rejects(pool.run('task')), pool.close()]);
  assert.deepEqual([existsSync(join(folder, 'loaded')), existsSync(join(folder, 'ran'))], [true, false]);
});
