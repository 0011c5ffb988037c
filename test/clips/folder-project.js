// A project with two videos, whose manifest goes to a folder of clips.
import assert from 'node:assert/strict';
import { readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { clips } from '../../dist/src/index.js';
import { makeClip } from '../helpers/clips.js';
import { newFolder } from '../helpers/run.js';

export const parseLines = (text) =>
  String(text)
    .trim()
    .split('\n')
    .map((line) => JSON.parse(line));

export function project() {
  const cwd = newFolder();
  const data = join(cwd, 'data');
  makeClip(join(cwd, 'a.mp4'));
  makeClip(join(cwd, 'b.mp4'), '-vf reverse');
  const options = { manifest: join(cwd, 'rows.jsonl'), output: data, format: 'mp4', workers: 1, fsync: false };
  return {
    cwd,
    data,
    options,
    rows: (...rows) => writeFileSync(options.manifest, rows.map((row) => `${JSON.stringify(row)}\n`).join('')),
    async run(more) {
      const report = await clips({ ...options, ...more });
      assert.deepEqual([report.failures, report.ok], [[], true]);
      return report;
    },
    table: (split = '') => parseLines(readFileSync(join(data, split, 'metadata.jsonl'))),
    text: (stem) => readFileSync(join(data, `${stem}.txt`), 'utf8'),
  };
}
