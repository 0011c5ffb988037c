// A run that is held up while another takes its task over leaves the other's files alone.
import assert from 'node:assert/strict';
import { execFileSync } from 'node:child_process';
import * as fs from 'node:fs';
import { join } from 'node:path';
import { test } from 'node:test';
import { writeNote } from '../../dist/src/fanout/run/in-flight.js';
import { recoverFromKill } from '../../dist/src/fanout/run/set-aside.js';
import { makeClip } from '../helpers/clips.js';
import { newFolder, start, waitFor } from '../helpers/run.js';
import { writeShards } from '../helpers/tars.js';

/** Undefined until the pipe has a reader. */
function openIfRead(fifo) {
  try {
    return fs.openSync(fifo, fs.constants.O_WRONLY | fs.constants.O_NONBLOCK);
  } catch (error) {
    assert.equal(error.code, 'ENXIO');
    return undefined;
  }
}

for (const line of [
  'cat in -o out/t-%d.tar --max-count 10 --index',
  'cat in -o out/t-%d.tar --shards 2 --index --task 0/1',
  'frames clip.mp4 -o out/t-%d.tar --index',
  'index in -o out --task 0/1',
]) {
  test(`"${line}" writes no index once it has lost its claim`, async () => {
    const cwd = newFolder();
    for (const name of ['in', 'out']) fs.mkdirSync(join(cwd, name));
    await writeShards(join(cwd, 'in'), { a: 20 });
    makeClip(join(cwd, 'clip.mp4'), '-c:v libx264', { frames: 8 });
    const [sizes, index] = ['sizes.json', 'shardindex.json'].map((name) => join(cwd, 'out', name));
    // The older counts are read just before the index is written, so a pipe in their place holds the run there.
    execFileSync('mkfifo', [sizes]);
    const { result } = start(line.split(' '), { cwd });
    let pipe;
    await waitFor('the run to read the counts', () => (pipe = openIfRead(sizes)));

    const claims = fs.readdirSync(cwd, { recursive: true }).filter((name) => /\/claims\/\d/.test(name));
    assert.equal(claims.length, 1);
    for (const path of [join(cwd, claims[0]), sizes]) fs.rmSync(path);
    for (const path of [sizes, index]) fs.writeFileSync(path, 'theirs');
    fs.closeSync(pipe);

    const { status, stderr } = await result;
    for (const path of [sizes, index]) assert.equal(fs.readFileSync(path, 'utf8'), 'theirs');
    assert.equal(status, 1);
    assert.match(stderr, /another run has taken over/);
  });
}

for (const line of [
  'frames in -o out/t-%d.tar --videos-per-shard 1',
  'clips --manifest clips.csv -o out/t-%d.tar --videos-per-shard 1',
]) {
  test(`"${line}" removes no shard once it has lost its claim on the plan`, async () => {
    const cwd = newFolder();
    fs.mkdirSync(join(cwd, 'in'));
    const names = ['in/a.mp4', 'in/b.mp4'];
    for (const name of names) makeClip(join(cwd, name), '-c:v libx264', { frames: 8 });
    const list = (some) => fs.writeFileSync(join(cwd, 'clips.csv'), ['video', ...some, ''].join('\n'));
    const args = line.split(' ');
    list(names);
    const first = await start(args, { cwd }).result;
    assert.equal(first.status, 0, first.stderr);

    list(names.slice(0, 1));
    fs.rmSync(join(cwd, names[1]));
    const env = {
      NODE_OPTIONS: `--import ${new URL('../helpers/lose-plan-claim.js', import.meta.url)}`,
      SHARDMILL_BUNDLE: '0',
    };
    const { status, stderr } = await start([...args, '--overwrite'], { cwd, env }).result;
    assert.ok(fs.existsSync(join(cwd, 'out/t-1.tar')));
    assert.notEqual(status, 0);
    assert.match(stderr, /another run has taken over/);
  });
}

test('fanout sets nothing aside once it has lost its claim', async () => {
  const [output, jobFolder] = [newFolder(), newFolder()];
  const file = join(output, 'a.txt');
  writeNote(jobFolder, '00000-0', output, ['a.txt'], 0);
  fs.writeFileSync(file, 'may be cut');
  const outputs = { folder: output, settings: {}, entryNamed: () => undefined };
  const recover = (assertClaim) => recoverFromKill(outputs, { jobFolder, node: '' }, {}, { assertClaim });

  await assert.rejects(
    recover(() => assert.fail('taken over')),
    /taken over/,
  );
  assert.ok(fs.existsSync(file));
  await recover(() => {});
  assert.ok(!fs.existsSync(file));
});
