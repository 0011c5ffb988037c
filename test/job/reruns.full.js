// Every way of running a job again sees the inputs as they are now.
import assert from 'node:assert/strict';
import { execFileSync, spawnSync } from 'node:child_process';
import * as fs from 'node:fs';
import { join } from 'node:path';
import { test } from 'node:test';
import { gzipSync } from 'node:zlib';
import { makeClip, numbersInFolder } from '../helpers/clips.js';
import { expectExit, list, newFolder, succeed, writeScript } from '../helpers/run.js';
import { keysByShard, keysFor, membersIn, serve, tarOf, writeShards } from '../helpers/tars.js';

const words = (line) => line.split(' ');
const keysUnder = async (folder) => (await keysByShard(folder)).flat().sort();
const clip = fs.readFileSync(makeClip(join(newFolder(), 'clip.mp4'), '-c:v libx264', { frames: 8 }));

async function withShards(counts) {
  const cwd = newFolder();
  fs.mkdirSync(join(cwd, 'in'));
  await writeShards(join(cwd, 'in'), counts);
  return cwd;
}

/** Submits to an sbatch that only answers. `runQueued` runs the batch scripts of the last submission, in order. */
function standInSlurm(cwd) {
  const bin = newFolder();
  writeScript(join(bin, 'sbatch'), `for last; do :; done; echo "$last" >> ${bin}/queue; echo 7`);
  for (const name of ['squeue', 'scontrol']) writeScript(join(bin, name), 'true');
  const env = { PATH: `${bin}:${process.env.PATH}`, SHARDMILL_POLL_SECONDS: '0.01' };
  const runQueued = () => {
    const scripts = fs.readFileSync(join(bin, 'queue'), 'utf8').trim().split('\n');
    fs.rmSync(join(bin, 'queue'));
    const task = { ...process.env, ...env, SLURM_ARRAY_JOB_ID: '7', SLURM_ARRAY_TASK_ID: '0' };
    return scripts.map((script) => spawnSync('sh', [script], { env: task, encoding: 'utf8' }));
  };
  return { options: { cwd, env }, runQueued };
}

for (const flags of ['', ' -s all --task 0/1']) {
  test(`retry of "cat${flags}" takes a mended shard and a new one, from any folder`, async () => {
    const cwd = await withShards({ a: 20, b: 40 });
    fs.truncateSync(join(cwd, 'in/b.tar'), 50_000);
    await expectExit(1, words(`cat in -o out/t-%02d.tar --max-count 10${flags}`), { cwd });
    const keys = await writeShards(join(cwd, 'in'), { a: 25, b: 30, c: 5 });
    await succeed(['retry', join(cwd, 'out/t-%02d.tar')]);
    assert.deepEqual(await keysUnder(join(cwd, 'out')), keys);
    assert.deepEqual(list(join(cwd, 'out')), ['.t-%02d.tar.job', ...keysFor('', 6).map((n) => `t-${n.slice(2)}.tar`)]);
    const sources = (await membersIn(join(cwd, 'out/t-00.tar'))).filter(([name]) => name.endsWith('__source__'));
    assert.ok(sources.every(([, source]) => /^in\/[abc]\.tar$/.test(source)));

    await succeed(words('status out/t-%02d.tar'), { cwd });
    await writeShards(join(cwd, 'in'), { c: 6 });
    await expectExit(1, words('status out/t-%02d.tar'), { cwd });
    fs.rmSync(join(cwd, 'in'), { recursive: true });
    await succeed(words('status out/t-%02d.tar'), { cwd });
  });
}

test('a queued task refuses a tar that was packed again, and retry plans anew', async () => {
  const cwd = newFolder();
  const reversed = fs.readFileSync(makeClip(join(newFolder(), 'r.mp4'), '-vf reverse', { frames: 8 }));
  const members = [
    ['a.mp4', clip],
    ['b.mp4', reversed],
  ];
  const { options, runQueued } = standInSlurm(cwd);
  for (const [name, pack] of [
    ['v.tar', (bytes) => bytes],
    ['v.tar.gz', gzipSync],
  ]) {
    fs.writeFileSync(join(cwd, name), pack(await tarOf(members)));
    await succeed(words(`frames ${name} -o ${name}.out --slurm --tasks 1`), options);
    fs.writeFileSync(
      join(cwd, name),
      pack(await tarOf(members.toReversed().map(([, data], i) => [members[i][0], data]))),
    );
    const [task] = runQueued();
    assert.deepEqual([task.status, list(join(cwd, `${name}.out`))], [1, []]);
    assert.match(task.stderr, /changed since the job was planned/);
    await succeed(words(`retry ${name}.out`), options);
    assert.equal(runQueued()[0].status, 0);
    assert.deepEqual(await numbersInFolder(join(cwd, `${name}.out/a`)), [7, 3]);
  }
});

test('retry asks again for a URL that failed while the job was planned', async (context) => {
  let isThere = false;
  const host = await serve(context, (_, response) => response.writeHead(isThere ? 200 : 404).end(isThere ? clip : ''));
  const cwd = newFolder();
  await expectExit(1, words(`frames http://${host}/a.mp4 -o out`), { cwd });
  isThere = true;
  await succeed(words('retry out'), { cwd });
  assert.deepEqual(await numbersInFolder(join(cwd, 'out/a')), [0, 4]);
});

test('an input with no version is read again, or the report names it, as it does a pipe: output', async () => {
  const cwd = await withShards({ a: 10 });
  const json = async (args) => (await succeed([...args, '--json'], { cwd })).json;
  await json(['cat', 'pipe:cat in/a.tar', '-o', 'out/%d.tar']);
  const inTasks = ['cat', 'pipe:cat in/a.tar', '-o', 'tasks/%d.tar', '--task', '0/1'];
  const toCommand = ['cat', 'in', '-o', 'pipe:cat > sent-%d.tar'];
  assert.deepEqual([(await json(inTasks)).unchecked, (await json(toCommand)).unchecked], [undefined, undefined]);
  assert.match((await json(toCommand)).unchecked.join(), /^pipe:cat > /);
  await writeShards(join(cwd, 'in'), { a: 12 });
  assert.deepEqual((await json(inTasks)).unchecked, ['pipe:cat in/a.tar']);
  await json(['retry', 'out/%d.tar']);
  assert.deepEqual(await keysUnder(join(cwd, 'out')), keysFor('a', 12));
});

test('verify reads a shard again though its size and time are the same, here and on Slurm', async () => {
  const cwd = await withShards({ a: 10 });
  const path = join(cwd, 'in/a.tar');
  const { options, runQueued } = standInSlurm(cwd);
  const verify = words('verify in --tasks 1 --logs-dir logs --job-name v');
  fs.utimesSync(path, 1000, 1000);
  await succeed(verify, options);
  fs.writeFileSync(path, fs.readFileSync(path).fill('x', 0, 8));
  fs.utimesSync(path, 1000, 1000);
  await succeed([...verify, '--slurm'], options);
  assert.equal(runQueued()[0].status, 1);
  await expectExit(1, words('status logs/v'), options);
  await expectExit(1, verify, options);
});

test('a Slurm task tries a skipped video again, as a local run does, and retry lists what is left out', async () => {
  const cwd = newFolder();
  fs.mkdirSync(join(cwd, 'v'));
  fs.writeFileSync(join(cwd, 'v/a.mp4'), clip);
  fs.writeFileSync(join(cwd, 'v/b.mp4'), 'no video');
  const { options, runQueued } = standInSlurm(cwd);
  await succeed(words('frames v -o s/%d.tar --on-error skip'), options);
  const { json } = await succeed(words('retry s/%d.tar --json'), options);
  assert.deepEqual(
    json.gaps.map(({ source }) => source),
    [join(cwd, 'v/b.mp4')],
  );
  await succeed(words('frames v -o s/%d.tar --slurm --tasks 1'), options);
  const [task] = runQueued();
  assert.deepEqual([task.status, /b\.mp4/.test(task.stderr)], [1, true]);
});

test('shards below the input folder are not inputs of the command that wrote them, and are of any other', async () => {
  const cwd = await withShards({ a: 20 });
  const line = words('cat in -o in/train/%d.tar --max-count 10');
  for (const _ of [1, 2]) await succeed(line, { cwd });
  await succeed(words('retry in/train/%d.tar'), { cwd });
  const { stderr } = await expectExit(2, words('cat in/train -o in/train/%d.tar -s all --overwrite'), { cwd });
  assert.match(stderr, /both an input and the output/);
  assert.deepEqual(await keysUnder(join(cwd, 'in/train')), keysFor('a', 20));
});

test('a file that is replaced keeps its mode', async () => {
  const cwd = await withShards({ a: 2 });
  const files = ['one.tar', 'out/0.tar', 'out/sizes.json'].map((name) => join(cwd, name));
  const write = async () => {
    await succeed(words('cat in -o one.tar'), { cwd });
    await succeed(words('cat in -o out/%d.tar --index --overwrite'), { cwd });
  };
  await write();
  for (const path of files) fs.chmodSync(path, 0o640);
  await write();
  assert.equal(execFileSync('stat', ['-c', '%a', ...files], { encoding: 'utf8' }), '640\n'.repeat(3));
});

test('the words of a failure do not decide what it is', async () => {
  const cwd = await withShards({ a: 2 });
  writeScript(join(cwd, 'keys'), 'echo a0000; echo "with status 141" >&2; exit 3');
  await expectExit(2, ['cat', 'in', '--keys', 'pipe:./keys', '-o', 'o.tar'], { cwd });
  fs.mkdirSync(join(cwd, 'quota was killed by'));
  fs.writeFileSync(join(cwd, 'quota was killed by/a.mp4'), clip);
  fs.writeFileSync(join(cwd, 'quota was killed by/b.mp4'), 'no video');
  const skipping = ['frames', 'quota was killed by', '-o', '-', '--on-error', 'skip'];
  await succeed(skipping, { cwd });
  const { stderr } = await expectExit(1, skipping, { cwd, prefix: ['prlimit', '--fsize=3000'] });
  assert.doesNotMatch(stderr, /left out/);
});

test('a command in a :: list is kept from other users', async () => {
  const cwd = await withShards({ a: 2, b: 2 });
  await succeed(['cat', 'in/a.tar::pipe:cat in/b.tar', '-o', 'out/%d.tar'], { cwd });
  assert.equal(fs.statSync(join(cwd, 'out/.%d.tar.job/inputs.json')).mode & 0o777, 0o600);
});

test('retry runs with the flags of the last share, not of the one that made the plan', async () => {
  const cwd = await withShards({ a: 10, b: 10 });
  fs.truncateSync(join(cwd, 'in/b.tar'), 5000);
  const share = 'cat in -o out/%d.tar --task 0/1';
  await succeed(words(`${share} --on-error skip`), { cwd });
  await succeed(words('retry out/%d.tar'), { cwd });
  await expectExit(1, words(share), { cwd });
  await expectExit(1, words('retry out/%d.tar'), { cwd });
});

for (const flags of ['', ' -s all --task 0/1']) {
  test(`retry of "cat${flags}" keeps the samples of an input that was removed`, async () => {
    const cwd = await withShards({ a: 10, b: 10 });
    const keys = [...keysFor('a', 10), ...keysFor('b', 10)];
    const retry = words('retry out/%d.tar');
    await succeed(words(`cat in -o out/%d.tar --max-count 5${flags}`), { cwd });
    fs.rmSync(join(cwd, 'in/a.tar'));
    assert.match((await succeed(retry, { cwd })).stderr, /no longer found:\n.*in\/a\.tar/);
    await writeShards(join(cwd, 'in'), { b: 12 });
    await expectExit(1, words('status out/%d.tar'), { cwd });
    await writeShards(join(cwd, 'in'), { c: 1 });
    await expectExit(2, retry, { cwd });
    fs.rmSync(join(cwd, 'in'), { recursive: true });
    await succeed(retry, { cwd });
    assert.deepEqual(await keysUnder(join(cwd, 'out')), keys);
  });
}

test('retry finishes frames after the videos that were done have been removed', async () => {
  const cwd = newFolder();
  fs.mkdirSync(join(cwd, 'v'));
  fs.writeFileSync(join(cwd, 'v/a.mp4'), clip);
  fs.writeFileSync(join(cwd, 'v/b.mp4'), 'no video');
  await expectExit(1, words('frames v -o s/%d.tar --videos-per-shard 1'), { cwd });
  await expectExit(1, words('frames v/a.mp4 v/b.mp4 -o f'), { cwd });
  fs.renameSync(join(cwd, 'v/a.mp4'), join(cwd, 'v/b.mp4'));
  for (const output of ['s/%d.tar', 'f']) await succeed(['retry', output], { cwd });
  const firstIn = async (shard) => (await membersIn(join(cwd, 's', shard)))[0][0];
  assert.deepEqual([await firstIn('0.tar'), await firstIn('1.tar')], ['a/00000.jpg', 'b/00000.jpg']);
  assert.deepEqual(list(join(cwd, 'f')), ['a', 'b']);
});

test('index files that are gone are written again', async () => {
  for (const flags of ['', ' --task 0/1']) {
    const cwd = await withShards({ a: 3 });
    const [line, sizes] = [words(`cat in -o out/%d.tar --index${flags}`), join(cwd, 'out/sizes.json')];
    await succeed(line, { cwd });
    fs.rmSync(sizes);
    await succeed(line, { cwd });
    assert.deepEqual(JSON.parse(fs.readFileSync(sizes, 'utf8')), { '0.tar': 3 });
  }
});
