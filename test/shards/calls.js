// Calls the library in this process, which costs far less than a launch. The tests of a file run one at a time.
import assert from 'node:assert/strict';
import { PassThrough } from 'node:stream';
import { buffer } from 'node:stream/consumers';
import { cat, RefusedError } from '../../dist/src/index.js';

/** For `assert.rejects`: the error that the command line turns into exit 2. */
export const refusal = (message) => (error) => {
  assert.ok(error instanceof RefusedError, error);
  assert.match(error.message, message);
  return true;
};

export async function inFolder(cwd, call) {
  const before = process.cwd();
  process.chdir(cwd);
  try {
    return await call();
  } finally {
    process.chdir(before);
  }
}

/** The report of `cat`, with its first failure's `cause`. Without an output, `archive` has the bytes. */
export async function catIn(cwd, inputs, options) {
  const stream = new PassThrough();
  const reading = buffer(stream).catch(() => undefined);
  const report = await inFolder(cwd, () => cat({ inputs, output: stream, ...options })).finally(() => stream.end());
  return { ...report, archive: await reading, cause: report.failures[0]?.cause };
}
