// What a rerun makes of outputs whose lines, command or writer it has reason to doubt.
import assert from 'node:assert/strict';
import * as fs from 'node:fs';
import { join } from 'node:path';
import { test } from 'node:test';
import { refuseUnfinishedFanout } from '../../dist/src/fanout/finished.js';
import { audit, fanout } from '../../dist/src/index.js';
import { list, newFolder } from '../helpers/run.js';

const OUTPUTS = { manifest: 'm.jsonl', output: 'out', pattern: '{id}.txt' };
/** Writes each entry's value and the first argument, skips what is there, and fails at the value `bad`. */
const SCRIPT = `while IFS='"' read -r _ _ _ id _ _ _ value _; do [ $value != bad ] || exit 1
  [ -e out/$id.txt ] || { echo $value$2 > out/$id.txt; echo $id >> made; }; done < $1`;

const read = (path) => fs.readFileSync(path, 'utf8').trim();
const run = (argument, options) =>
  fanout({
    ...OUTPUTS,
    command: ['sh', '-c', SCRIPT, 'sh', '{chunk_manifest}', argument],
    workers: 1,
    retries: 0,
    fsync: false,
    ...options,
  });
const setLines = (...pairs) =>
  fs.writeFileSync('m.jsonl', pairs.map(([id, value]) => `${JSON.stringify({ id, value })}\n`).join(''));

function project(...pairs) {
  process.chdir(newFolder());
  setLines(...pairs);
}

test('only changed lines are redone, whatever the split, and nothing is lost', async () => {
  project(['a', 'x'], ['sub/b', 'x'], ['c', 'x']);
  for (const task of ['0/2', '1/2']) await run('1', { task, fsync: true });
  fs.rmSync('made');
  for (const value of ['y', 'z']) {
    setLines(['sub/b', 'x'], ['a', value]);
    assert.deepEqual((await audit(OUTPUTS)).missing.examples, ['a']);
    await assert.rejects(refuseUnfinishedFanout('out'), /has changed since/);
    const { ok, kept } = await run('1');
    assert.deepEqual([ok, kept], [true, [{ source: 'c', output: join(process.cwd(), 'out/c.txt') }]]);
  }
  await refuseUnfinishedFanout('out');
  assert.deepEqual(['made', 'out/a.txt', 'out/c.txt'].map(read), ['a\na', 'z1', 'x1']);
  assert.deepEqual(
    list('out.job/set-aside').map((name) => read(`out.job/set-aside/${name}`)),
    ['y1', 'x1'],
  );
  setLines(['c', 'new']);
  await run('1');
  assert.equal(read('out/c.txt'), 'new1');
});

test('another command is refused until --adopt or --overwrite settles it', async () => {
  project(['a', 'x']);
  await run('1');
  setLines(['a', 'x'], ['b', 'x']);
  const refusal = { name: 'RefusedError', message: /--overwrite.*--adopt/ };
  await assert.rejects(run('2'), refusal);
  await assert.rejects(run('1', { env: { A: 'b' } }), refusal);
  await run('2', { adopt: true });
  assert.ok((await run('2')).ok);
  assert.deepEqual(['out/a.txt', 'out/b.txt'].map(read), ['x1', 'x2']);
  await run('3', { overwrite: true });
  assert.deepEqual(['out/a.txt', 'out/b.txt'].map(read), ['x3', 'x3']);
});

test('a file from before the job needs a proof or --adopt, and one id has one line', async () => {
  for (const options of [{ adopt: true }, { check: 'true' }]) {
    project(['a', 'x'], ['a', 'x']);
    fs.mkdirSync('out');
    fs.writeFileSync('out/a.txt', 'mine');
    await assert.rejects(run('1'), /nothing shows that they are whole/);
    await run('1', options);
    assert.deepEqual([(await run('1')).ok, read('out/a.txt')], [true, 'mine']);
  }
  setLines(['a', 'x'], ['a', 'y']);
  await assert.rejects(run('1'), /different lines with one id/);
});

test('an output whose record a power cut took is made again', async () => {
  project(['a', 'x'], ['b', 'x']);
  await run('1');
  const records = join('out.job/made', list('out.job/made').at(-1));
  fs.truncateSync(records, fs.statSync(records).size - 2);
  assert.deepEqual((await audit(OUTPUTS)).missing.examples, ['b']);
  await run('1');
  assert.equal(read('made'), 'a\nb\nb');
});

test('an unfinished job is found under --logs-dir, and its own files keep lines and arguments private', async () => {
  project(['a', 'x'], ['b', 'bad']);
  assert.equal((await run('secret', { logsDir: 'logs', jobName: 'j' })).ok, false);
  await assert.rejects(refuseUnfinishedFanout('out'), /is not finished/);
  const open = fs
    .readdirSync('logs', { recursive: true })
    .map((name) => join('logs', name))
    .filter((path) => fs.statSync(path).isFile() && fs.statSync(path).mode & 0o004);
  assert.deepEqual(
    open.filter((path) => !path.includes('set-aside/') && /secret|"bad"/.test(read(path))),
    [],
  );
});

test('an output that --overwrite left out, or that another job made from another line, is refused', async () => {
  project(['a', 'x'], ['b', 'x']);
  await run('1');
  setLines(['a', 'x']);
  await run('1', { overwrite: true });
  setLines(['a', 'x'], ['b', 'x']);
  await assert.rejects(run('1'), /before an --overwrite/);
  assert.ok((await run('1', { adopt: true })).ok);
  setLines(['a', 'y']);
  await assert.rejects(run('1', { logsDir: 'logs', check: 'true' }), /the job in .*out\.job/);
});

test('failed runs do not pile up records, and a mended command takes over', async () => {
  for (const tasks of [[undefined], ['0/2', '1/2']]) {
    project(['a', 'x'], ['b', 'x']);
    for (const task of [...tasks, ...tasks]) await run('', { task, command: ['false', '{chunk_manifest}'] });
    const records = list('out.job/made').flatMap((name) => read(`out.job/made/${name}`).match(/.+/g) ?? []);
    assert.deepEqual(records.sort(), tasks[0] ? ['- a.txt//', '- b.txt//'] : []);
    for (const task of tasks) await run('2', { task });
    assert.deepEqual(['out/a.txt', 'out/b.txt'].map(read), ['x2', 'x2']);
  }
});
