// A job folder in format 1, written out as the releases wrote it, and a kind of job that can run it.
// As a program, it runs the job in the folder that is named, and kills itself at the Nth change to the disk.
import fs from 'node:fs';
import { syncBuiltinESMExports } from 'node:module';
import { dirname, join } from 'node:path';
import { runJob } from '../../dist/src/job/run/run.js';

const IDS = ['a', 'b', 'c', 'd'];
const STAMP = '5@1700000000000';

/** Of its two tasks, the first is complete, and the second did `b` and failed at `d`. */
export function writeFormat1Job(cwd) {
  const lines = (values) => values.map((value) => `${JSON.stringify(value)}\n`).join('');
  const items = (ids) => lines(ids.map((id) => ({ id, source: id, stamp: STAMP, cost: 1, data: { id } })));
  const done = (id) => ({ id, state: 'done', source: id, stamp: STAMP, at: 1, seconds: 1, result: `old ${id}` });
  const failed = { id: 'd', state: 'failed', source: 'd', stamp: STAMP, at: 2, cause: 'it broke' };
  const size = items(['a', 'c']).length;
  const plan = { formatVersion: 1, kind: 'letters', generation: 1, output: '../out', settings: {}, fingerprint: 'old' };
  const files = {
    'executor.json': '{"world_size": 2}',
    'plans/00001/plan.json': JSON.stringify({
      ...plan,
      itemCount: 4,
      tasksPerStage: 2,
      stages: [{ firstRank: 0, tasks: 2 }],
      worldSize: 2,
    }),
    'plans/00001/items.jsonl': items(['a', 'c', 'b', 'd']),
    'plans/00001/shares.txt': [0, size]
      .map((at) => `${[at, size, 2].map((n) => `${n}`.padStart(15)).join(' ')}\n`)
      .join(''),
    'plans/00001/journal/00000.jsonl': lines([done('a'), done('c')]),
    'plans/00001/journal/00001.jsonl': `${lines([done('b'), failed])}{"id":"d","sta`,
    'completions/00000': '',
    'logs/task_00001.log': [
      'task 1 starts on node with 2 of 2 letters to do',
      'failed: d: it broke',
      'task 1 ends with 1 done and 1 failed',
    ]
      .map((line) => `2025-01-01T00:00:00.000Z ${line}\n`)
      .join(''),
    'parts/0.json': JSON.stringify({ stamp: 'first', result: 10 }),
    'parts/1.json': JSON.stringify({ stamp: 'second', result: 11 }),
    'inputs.json': JSON.stringify({ inputs: ['unused'], filelist: 'list.txt' }),
  };
  for (const [name, text] of Object.entries(files)) {
    fs.mkdirSync(dirname(join(cwd, 'out.job', name)), { recursive: true });
    fs.writeFileSync(join(cwd, 'out.job', name), text);
  }
  return join(cwd, 'out.job');
}

export const letters = {
  name: 'letters',
  unit: 'letters',
  writesFolder: true,
  versionOf: async () => STAMP,
  start: () => ({ concurrency: 1, run: async ({ id }) => ({ result: `new ${id}` }) }),
};

/** Gives the result of each item, sorted. */
export async function runLetters(folder, { kind = letters, executor, ...options } = {}) {
  const results = [];
  const phases = [IDS.map((id) => ({ id, source: id, version: STAMP, cost: 1, data: { id } }))];
  const spec = { output: join(dirname(folder), 'out'), settings: {}, phases, inputs: { filelist: 'list.txt' } };
  await runJob({ kind, folder, spec, executor, onResult: (_, result) => results.push(result) }, options);
  return results.sort();
}

if (process.argv[1] === import.meta.filename) {
  let left = Number(process.argv[3]);
  for (const [owner, name] of [
    [fs, 'renameSync'],
    [fs.promises, 'rm'],
  ]) {
    const original = owner[name];
    owner[name] = (...args) => (left-- === 0 ? process.kill(process.pid, 'SIGKILL') : original(...args));
  }
  syncBuiltinESMExports();
  await runLetters(process.argv[2]);
}
