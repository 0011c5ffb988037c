// Calls the library, to the end or until it is stopped.
import { fork } from 'node:child_process';
import { once } from 'node:events';
import { readFileSync } from 'node:fs';
import { list, waitFor } from '../helpers/run.js';

const shardmill = await import('../../dist/src/index.js');

/** Gives `{ report, notices }`, or `{ refusal }` with the message. */
export async function call(name, options) {
  const notices = [];
  try {
    return { report: await shardmill[name]({ ...options, onNotice: (text) => notices.push(text) }), notices };
  } catch (error) {
    if (error instanceof shardmill.RefusedError) return { refusal: error.message };
    throw error;
  }
}

export async function callAndAbort(name, options, afterMs) {
  const controller = new AbortController();
  const timer = setTimeout(() => controller.abort(), afterMs);
  try {
    await call(name, { ...options, signal: controller.signal });
  } catch (error) {
    if (error !== controller.signal.reason) throw error;
  } finally {
    clearTimeout(timer);
  }
}

/** The children of a killed run inherit this variable. */
const MARK = `SHARDMILL_TEST_VICTIM_OF=${process.pid}`;

function isMarked(pid) {
  try {
    return readFileSync(`/proc/${pid}/environ`, 'latin1').split('\0').includes(MARK);
  } catch {
    return false;
  }
}

/** The time counts from when the process has loaded the library. Its children have ended too when this returns. */
export async function callAndKill(name, options, afterMs) {
  const env = { ...process.env, SHARDMILL_TEST_VICTIM_OF: process.pid };
  const child = fork(new URL('./victim.js', import.meta.url), [name, JSON.stringify(options)], {
    env,
    execArgv: [],
    stdio: 'ignore',
  });
  let timer;
  child.once('message', () => (timer = setTimeout(() => child.kill('SIGKILL'), afterMs)));
  await once(child, 'exit');
  clearTimeout(timer);
  const children = list('/proc').filter((pid) => /^\d+$/.test(pid) && isMarked(pid));
  await waitFor("the killed run's children to end", () => !children.some(isMarked));
}
