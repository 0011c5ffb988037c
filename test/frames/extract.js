// Calls `frames` in this process with one worker, which costs a third of starting the command.
import assert from 'node:assert/strict';
import { frames } from '../../dist/src/index.js';

/** Paths start from `cwd`, and the output is `out` unless it is given. The report gains the `notices`. */
export async function framesIn(cwd, inputs, options) {
  const before = process.cwd();
  const notices = [];
  process.chdir(cwd);
  try {
    const report = await frames({
      inputs,
      output: 'out',
      workers: 1,
      onNotice: (text) => notices.push(text),
      ...options,
    });
    return { ...report, notices: notices.join('\n') };
  } finally {
    process.chdir(before);
  }
}

const ending =
  (isOk) =>
  async (...args) => {
    const report = await framesIn(...args);
    assert.equal(report.ok, isOk, JSON.stringify(report.failures));
    return report;
  };

export const succeedIn = ending(true);
export const failIn = ending(false);
export const refuseIn = (cwd, inputs, options, message) =>
  assert.rejects(framesIn(cwd, inputs, options), { name: 'RefusedError', message });
