import assert from 'node:assert/strict';
import * as fs from 'node:fs';
import { test } from 'node:test';
import { makeClip } from '../helpers/clips.js';
import { expectExit, succeed } from '../helpers/run.js';
import { useSlurm } from '../helpers/slurm.js';
import { project } from './project.js';

const needsSlurm = useSlurm();
const words = (line) => line.split(' ');

test('on Slurm, the table is written despite a broken video, and retry completes it', needsSlurm, async () => {
  const { cwd, at } = project('a.mp4', 'b.mp4');
  fs.writeFileSync(at('in/c.mp4'), 'no video');
  const line = 'shots in -o t.jsonl --partition main --tasks 2 --cpus-per-task 1 --wait --json';
  const { json } = await expectExit(1, words(line), { cwd });
  assert.deepEqual([json.summary.videos, json.failures.map(({ source }) => source)], [2, [at('in/c.mp4')]]);
  makeClip(at('in/c.mp4'));
  await succeed(words('retry t.jsonl --wait'), { cwd });
  assert.equal(fs.readFileSync(at('t.jsonl'), 'utf8'), (await succeed(words('shots in'), { cwd })).stdout);
});
