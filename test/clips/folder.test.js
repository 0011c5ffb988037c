// A folder of MP4 clips: its names, its table, and the captions that fanout and users write into it.
import assert from 'node:assert/strict';
import * as fs from 'node:fs';
import { join } from 'node:path';
import { test } from 'node:test';
import fc from 'fast-check';
import { describeFrames } from '../../dist/src/cli/frames.js';
import { stemOfKey } from '../../dist/src/extract/clip-folder/names.js';
import { audit, clips, fanout, status, verify } from '../../dist/src/index.js';
import { escapeKey } from '../../dist/src/tar/format/names.js';
import { numbersInVideos } from '../helpers/clips.js';
import { list, SEEDED } from '../helpers/run.js';
import { project } from './folder-project.js';

test('a key becomes one plain file name, and keys that differ in more than case get different ones', () => {
  const word = fc.oneof(fc.constantFrom('a', '%2F', '.', 'é'.repeat(70), '\\', '_', 'test', '\n'), fc.string());
  const part = fc.array(word, { minLength: 1, maxLength: 3 }).map((words) => `${words.join('')}x`);
  const key = fc.array(part, { minLength: 1, maxLength: 3 }).map((parts) => escapeKey(parts.join('/')));
  const property = fc.property(key, key, (a, b) => {
    assert.match(stemOfKey(a), /^[^/\\.\n]+$/);
    assert.ok(Buffer.byteLength(stemOfKey(a)) <= 180 && stemOfKey(a).isWellFormed());
    if (a.toLowerCase() !== b.toLowerCase()) assert.notEqual(stemOfKey(a), stemOfKey(b));
  });
  fc.assert(property, SEEDED);
  assert.deepEqual(['a/b', 'train_01', 'contest', 'x-val2'].map(stemOfKey), ['a%2Fb', 'Train_01', 'contest', 'x-Val2']);
});

test('captions from a model and from the user last while their pictures do', async () => {
  const { data, cwd, rows, run, table, text } = project();
  const one = { video: 'a.mp4', key: 'one', start: 0, end: 0.1, caption: 'given' };
  const two = { video: 'a.mp4', key: 'two', start: 0.2, end: 0.3, caption: '' };
  const three = { video: 'a.mp4', key: 'three', start: 0.4, end: 0.5, caption: '' };
  const log = join(cwd, 'asked');
  // It skips what exists, as users' programs do.
  const program = `sed 's/.*"id":"\\([^"]*\\)".*/\\1/' "$1" | while read -r id; do
    [ -e "$2/$id.txt" ] || [ -e "$2/../no-$id" ] || { echo "model on $id" > "$2/$id.txt"; echo $id >> "$0"; }; done`;
  const outputs = { manifest: join(data, 'metadata.jsonl'), output: data, pattern: '{id}.txt' };
  async function caption() {
    fs.writeFileSync(log, '');
    const command = ['sh', '-c', program, log, '{chunk_manifest}', '{output_dir}'];
    const { ok } = await fanout({ ...outputs, command, workers: 1, stagger: 0, retries: 0, fsync: false });
    return [ok, ...fs.readFileSync(log, 'utf8').split('\n').filter(Boolean).sort()];
  }
  const files = (...keys) => [...keys.flatMap((key) => [`${key}.mp4`, `${key}.txt`]), 'metadata.jsonl'].sort();

  rows(one, two, three);
  assert.equal((await run()).emptyCaptions, 2);
  assert.deepEqual(list(data), files('one', 'two', 'three'));
  assert.deepEqual(numbersInVideos(['one', 'two'].map((key) => join(data, `${key}.mp4`))), [
    [0, 1, 2],
    [6, 7, 8],
  ]);
  fs.writeFileSync(join(data, 'three.txt'), 'mine');
  fs.writeFileSync(join(cwd, 'no-two'), '');
  assert.deepEqual(await caption(), [false, 'one']);
  assert.deepEqual(
    list(data),
    files('one', 'two', 'three').filter((name) => name !== 'two.txt'),
  );
  fs.rmSync(join(cwd, 'no-two'));
  assert.deepEqual(await caption(), [true, 'two']);
  assert.equal((await status({ job: data })).ok, false);
  assert.match((await verify({ inputs: [data] })).failures[0].cause, /lacks the new text of 3 captions/);

  fs.writeFileSync(join(data, 'two.txt'), 'corrected');
  rows({ ...one, caption: 'given anew' }, two, three);
  assert.equal((await run()).sourceFrames, 0);
  assert.deepEqual(
    table().map((row) => [row.id, row.caption, row.source_caption]),
    [
      ['one', 'model on one', 'given anew'],
      ['three', 'mine', ''],
      ['two', 'corrected', ''],
    ],
  );
  assert.deepEqual(await caption(), [true]);
  assert.equal((await status({ job: data })).ok, true);
  assert.equal((await audit(outputs)).unexpected.count, 0);

  rows(one, { ...two, end: 0.4 }, { ...three, key: 'four', start: 0.6, end: 0.7 });
  assert.match((await run()).warnings[0].message, /holds 2 captions/);
  assert.deepEqual(list(data), files('one', 'two', 'four'));
  assert.deepEqual(await caption(), [true, 'four', 'two']);
  rows(one, two, three);
  await run();
  assert.deepEqual(['one', 'two', 'three'].map(text), ['model on one\n', 'corrected', 'mine']);
  assert.equal((await verify({ inputs: [data] })).ok, true);
});

test("a folder never loses another's file, and has no table while it is incomplete", async () => {
  const { data, options, rows, run, table } = project();
  const row = (key, start) => ({ video: 'a.mp4', key, start, end: start + 0.1 });
  rows(row('one', 0));
  await run();
  fs.writeFileSync(join(data, 'two.mp4'), 'theirs');
  rows(row('one', 0), row('two', 0.2));
  assert.match((await clips(options)).failures[0].cause, /two\.mp4 is in the way/);
  assert.deepEqual(list(data), ['one.mp4', 'one.txt', 'two.mp4']);
  fs.renameSync(join(data, 'two.mp4'), join(data, 'theirs.mp4'));
  const stray = await clips(options);
  assert.match(stray.failures[0].cause, /did not write them.*\n.*theirs\.mp4$/);
  assert.doesNotMatch(describeFrames(stray, data, true), /--on-error/);
  fs.renameSync(join(data, 'theirs.mp4'), join(data, 'theirs.bak'));
  assert.deepEqual([stray.frames, (await run()).frames], [3, 0]);
  fs.writeFileSync(join(data, 'late.mp4'), 'theirs');
  assert.equal((await status({ job: data })).ok, false);
  fs.rmSync(join(data, 'late.mp4'));
  assert.deepEqual(
    table().map(({ id }) => id),
    ['one', 'two'],
  );
  fs.appendFileSync(join(data, 'metadata.jsonl'), '{}\n');
  await assert.rejects(clips(options), /metadata\.jsonl: it was changed/);
  assert.equal(fs.readFileSync(join(data, 'theirs.bak'), 'utf8'), 'theirs');
});
