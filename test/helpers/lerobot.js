// LeRobot datasets, by way of test/lerobot/peer.py.
import assert from 'node:assert/strict';
import { execFileSync } from 'node:child_process';
import { cpSync, readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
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
