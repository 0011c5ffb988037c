// Whether a wheel keeps the promise of its tag, and PyPI would take it.
import { execFile } from 'node:child_process';
import { statSync } from 'node:fs';
import { basename } from 'node:path';
import { promisify } from 'node:util';
import { wheelTool } from './tools.js';

const MOST_BYTES = 100e6;
const glibcOf = (tag) => Number(/manylinux_2_(\d+)_/.exec(tag)?.[1] ?? Infinity);

export async function auditWheel(path) {
  const name = basename(path);
  const { size } = statSync(path);
  if (size > MOST_BYTES) throw new Error(`${name} has ${size} bytes, and PyPI takes ${MOST_BYTES}`);
  // It exits with 0 whatever it finds. A library that the tag does not allow makes its verdict plain "linux".
  const { stdout } = await promisify(execFile)(wheelTool('auditwheel'), ['show', path]);
  const verdict = /consistent with the following platform tag: "(\w+)"/.exec(stdout.replace(/\s+/g, ' '))?.[1];
  if (glibcOf(verdict) > glibcOf(name))
    throw new Error(`a binary in ${name} needs more than that tag allows. auditwheel says:\n${stdout}`);
}
