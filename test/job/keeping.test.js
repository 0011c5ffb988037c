// A rerun keeps what it cannot make again, and follows a project that has moved.
import assert from 'node:assert/strict';
import * as fs from 'node:fs';
import { join } from 'node:path';
import { test } from 'node:test';
import { cat, frames, retry, status } from '../../dist/src/index.js';
import { placeAt } from '../../dist/src/io/locations/index.js';
import { ResultRecords } from '../../dist/src/job/store/result-records.js';
import { makeClip } from '../helpers/clips.js';
import { hashTree, list, newFolder } from '../helpers/run.js';
import { writeShards } from '../helpers/tars.js';
import { letters, runLetters } from './format-1-job.js';

const touch = (path) => fs.utimesSync(path, new Date(), new Date(fs.statSync(path).mtimeMs + 60_000));

test("a user's files and edits in a frame folder stay, and a gone video's folder is listed", async () => {
  const cwd = newFolder();
  const video = makeClip(join(cwd, 'v/a.mp4'), undefined, { frames: 9 });
  const run = (more) => frames({ inputs: [join(cwd, 'v')], output: join(cwd, 'f'), workers: 1, ...more });
  await run();
  const mine = ['00000.json', '00000.png', '00001.jpg'];
  for (const name of mine) fs.writeFileSync(join(cwd, 'f/a', name), 'mine');
  const expectFiles = (names) => {
    assert.deepEqual(list(join(cwd, 'f/a')), [...mine, ...names].sort());
    for (const name of mine) assert.equal(fs.readFileSync(join(cwd, 'f/a', name), 'utf8'), 'mine');
  };

  fs.appendFileSync(join(cwd, 'f/a/00004.jpg'), 'painted');
  touch(video);
  assert.match((await run()).failures[0].cause, /have been changed since this job wrote them/);
  assert.match(fs.readFileSync(join(cwd, 'f/a/00004.jpg'), 'latin1'), /painted$/);

  assert.match((await run({ every: 1, overwrite: true })).failures[0].cause, /00001\.jpg is in the way/);
  assert.ok((await run({ every: 8, overwrite: true })).ok);
  expectFiles(['00000.jpg', '00008.jpg']);

  fs.renameSync(video, join(cwd, 'v/b.mp4'));
  assert.deepEqual((await run({ every: 8 })).kept, [{ source: video, output: join(cwd, 'f/a') }]);
  expectFiles(['00000.jpg', '00008.jpg']);
});

test('shards whose inputs are gone are replaced only under --overwrite', async () => {
  const cwd = newFolder();
  const [monday, tuesday] = await writeShards(cwd, { monday: 10, tuesday: 2 }).then(() =>
    ['monday', 'tuesday'].map((name) => join(cwd, `${name}.tar`)),
  );
  const run = (input, more) => cat({ inputs: [input], output: join(cwd, 'out/%d.tar'), maxCount: 5, ...more });
  await run(monday);
  fs.rmSync(monday);
  const before = hashTree(join(cwd, 'out'));
  await assert.rejects(run(tuesday), /monday\.tar\n.*--overwrite/);
  assert.deepEqual(hashTree(join(cwd, 'out')), before);
  assert.equal((await run(tuesday, { overwrite: true })).samples, 2);
});

test('status and retry in a copy look at the copy, unless only the output has moved', async () => {
  const cwd = newFolder();
  makeClip(join(cwd, 'first/v/a.mp4'), undefined, { frames: 9 });
  await frames({ inputs: [join(cwd, 'first/v')], output: join(cwd, 'first/f'), workers: 1 });
  const original = hashTree(join(cwd, 'first'));
  fs.cpSync(join(cwd, 'first'), join(cwd, 'copy'), { recursive: true, preserveTimestamps: true });
  makeClip(join(cwd, 'copy/v/a.mp4'), undefined, { frames: 13 });
  assert.equal((await status({ job: join(cwd, 'copy/f') })).ok, false);
  assert.ok((await retry({ job: join(cwd, 'copy/f') })).ok);
  assert.equal(list(join(cwd, 'copy/f/a')).length, 4);
  assert.deepEqual(hashTree(join(cwd, 'first')), original);

  fs.mkdirSync(join(cwd, 'store'));
  for (const name of ['f', 'f.job']) fs.renameSync(join(cwd, 'copy', name), join(cwd, 'store', name));
  const { items, unchecked } = await retry({ job: join(cwd, 'store/f') });
  assert.deepEqual([items.alreadyDone, unchecked], [1, undefined]);
});

test('an item with a gap whose cause may pass is done again by every run', async () => {
  const folder = join(newFolder(), 'out.job');
  const done = [];
  const kind = {
    ...letters,
    gapsOf: ({ id }) => [{ source: id, cause: 'busy', isAllowed: true, isTransient: id === 'b' }],
    start: () => ({ concurrency: 1, run: async ({ id }) => ({ result: done.push(id) }) }),
  };
  for (let runs = 0; runs < 3; runs++) await runLetters(folder, { kind });
  assert.deepEqual(done.sort(), ['a', 'b', 'b', 'b', 'c', 'd']);
});

test('wherever the replacing of a file stops, its record is of the file that is in place', async () => {
  for (let stopsAt = 0, isStopped = true; isStopped; stopsAt++) {
    const cwd = newFolder();
    const records = new ResultRecords(cwd);
    const publish = (text, assertClaim) => {
      fs.writeFileSync(join(cwd, 'built'), text);
      return records.publish(
        0,
        placeAt(join(cwd, 'shard')),
        join(cwd, 'built'),
        { result: text },
        { fsync: true, assertClaim },
      );
    };
    await publish('old', () => {});
    let checks = 0;
    isStopped = await publish('new', () => assert.notEqual(checks++, stopsAt)).then(
      () => false,
      () => true,
    );
    assert.equal(records.find(0), fs.readFileSync(join(cwd, 'shard'), 'utf8'), `stopped at ${stopsAt}`);
    assert.ok(isStopped || (stopsAt > 3 && records.find(0) === 'new'));
  }
});
