// What the tests of probe and shots share.
import assert from 'node:assert/strict';
import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import { makeClip } from '../helpers/clips.js';
import { newFolder } from '../helpers/run.js';

/** A folder with `in/NAME` for each name, whose clips have 20, 21, ... frames. */
export function project(...names) {
  const cwd = newFolder();
  for (const [i, name] of names.entries()) makeClip(join(cwd, 'in', name), '-c:v libx264', { frames: 20 + i });
  return { cwd, inputs: [join(cwd, 'in')], at: (name) => join(cwd, name) };
}

export const parseRows = (text) =>
  text
    .split('\n')
    .filter(Boolean)
    .map((line) => JSON.parse(line));
export const rowsIn = (path) => parseRows(readFileSync(path, 'utf8'));

export async function done(call) {
  const report = await call;
  assert.deepEqual([report.failures, report.ok], [[], true]);
  return report;
}

export const assertRefused = (call, message) => assert.rejects(call, { name: 'RefusedError', message });
