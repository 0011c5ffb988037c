// A manifest for worker.py, and the command lines that run it.
import * as fs from 'node:fs';
import { join } from 'node:path';
import { peerPython } from '../../scripts/peers.js';
import { root } from '../../scripts/system.js';
import { newFolder } from '../helpers/run.js';

export const words = (text) => text.split(' ');
export const PROGRAM = [peerPython, '-S', join(root, 'test/fanout/worker.py')];
export const CHUNKED = [...PROGRAM, ...words('--jsonl_path {chunk_manifest} --output_dir {output_dir}')];
export const fanout = (flags, command) => [
  ...words(`fanout --manifest m.jsonl --output-dir out --stagger 0 --json ${flags}`.trim()),
  '--',
  ...command,
];

export function workspace(count, special = {}) {
  const cwd = newFolder();
  fs.writeFileSync(
    join(cwd, 'm.jsonl'),
    Array.from({ length: count }, (_, id) => `${JSON.stringify({ id, ...special[id] })}\n`).join(''),
  );
  fs.writeFileSync(join(cwd, 'events.jsonl'), '');
  const events = (field) =>
    fs
      .readFileSync(join(cwd, 'events.jsonl'), 'utf8')
      .split('\n')
      .slice(0, -1)
      .map((line) => JSON.parse(line))
      .filter((event) => field in event);
  return { cwd, events };
}
