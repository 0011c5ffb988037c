// LeRobot datasets, by way of test/lerobot/peer.py.
import assert from 'node:assert/strict';
import { execFileSync } from 'node:child_process';
import { cpSync, readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { FaultError, faultOf } from '../../dist/src/io/faults.js';
import { WorkerPool } from '../../dist/src/io/pool/pool.js';
import { root } from '../../scripts/system.js';
import { needsAll, needsPython, needsShared, newFolder, python, shared } from './run.js';

export const fixture = (name) => shared(`data/lerobot/${name}`);
export const needsFixtures = needsAll(needsShared, needsPython);
export const DATA = 'data/chunk-000/file-000.parquet';
export const EPISODES = 'meta/episodes/chunk-000/file-000.parquet';

/** Evaluates a Python expression among the peer's functions. The arguments are `a[0]`, `a[1]` and so on. */
export function peer(expression, ...args) {
  const code = `import sys; sys.path.insert(0, sys.argv[1]); from peer import *; a = json.loads(sys.argv[2]); print(json.dumps(${expression}))`;
  return python(code, join(root, 'test/lerobot'), JSON.stringify(args));
}

/** A copy that a test may change. */
export function copyOf(name, target = join(newFolder(), 'copy')) {
  cpSync(fixture(name), target, { recursive: true, dereference: true });
  execFileSync('chmod', ['-R', 'u+w', target]);
  return target;
}

export function editInfo(dataset, change) {
  const info = JSON.parse(readFileSync(join(dataset, 'meta/info.json')));
  change(info);
  writeFileSync(join(dataset, 'meta/info.json'), JSON.stringify(info));
}

/** Deep equality, with a tolerance for numbers. */
export function assertClose(actual, expected, tolerance, path = '') {
  if (typeof expected === 'number')
    assert.ok(Math.abs(actual - expected) <= tolerance, `${path}: ${actual} is not ${expected}`);
  else if (typeof expected !== 'object' || expected === null) assert.equal(actual, expected, path);
  else {
    assert.deepEqual(Object.keys(actual ?? {}).sort(), Object.keys(expected).sort(), path);
    for (const key of Object.keys(expected)) assertClose(actual[key], expected[key], tolerance, `${path}/${key}`);
  }
}

/**
 * Has the library run LeRobot's worker steps in this process, since starting a thread costs far more than merging a
 * small dataset. Values are cloned as between threads. The command itself still starts real threads.
 */
export async function runStepsInProcess() {
  const { startLerobotService } = await import('../../dist/src/lerobot/job/service.js');
  const { callTransferring } = WorkerPool.prototype;
  WorkerPool.prototype.callTransferring = async function (buffers, name, ...args) {
    if (!this.entry.href.endsWith('/lerobot.js')) return callTransferring.call(this, buffers, name, ...args);
    const { signal = new AbortController().signal } = this.options;
    try {
      return structuredClone(await startLerobotService(undefined, { signal })[name](...structuredClone(args)));
    } catch (error) {
      signal.throwIfAborted();
      throw new FaultError(faultOf(error));
    }
  };
}

/** Calls a library function that must succeed. Gives its report, with the notices as one text. */
export async function complete(command, options) {
  const notices = [];
  const report = await command({
    output: join(newFolder(), 'out'),
    onNotice: (text) => notices.push(text),
    ...options,
  });
  assert.ok(report.ok, report.failures[0]?.cause);
  return { ...report, notices: notices.join('\n') };
}

/** Checks that a call is refused, for which the command exits with 2. */
export const assertRefused = (call, message) => assert.rejects(call, { name: 'RefusedError', message });
