// A run that is held up while another takes its task over leaves the other's files alone.
import assert from 'node:assert/strict';
import { execFileSync } from 'node:child_process';
import * as fs from 'node:fs';
import { join } from 'node:path';
import { test } from 'node:test';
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
