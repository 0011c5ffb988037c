import assert from 'node:assert/strict';
import { test } from 'node:test';
import { setImmediate } from 'node:timers/promises';
import { Flusher } from '../../dist/src/io/bytes/sink.js';

test('a flush that fails beside the writing fails the file, though later ones would succeed', async () => {
  let flushes = 0;
  const flush = () => (++flushes === 2 ? Promise.reject(new Error('EIO')) : Promise.resolve());
  const flusher = new Flusher({ datasync: flush, sync: flush });
  for (let i = 0; i < 4; i++) {
    flusher.onWritten(2 ** 30);
    await setImmediate();
  }
  await assert.rejects(flusher.finish(), /EIO/);
});
