// The table follows the videos, and nothing is decoded twice or lost.
import assert from 'node:assert/strict';
import * as fs from 'node:fs';
import { basename } from 'node:path';
import { test } from 'node:test';
import { probe, retry, shots, status } from '../../dist/src/index.js';
import { makeClip } from '../helpers/clips.js';
import { list } from '../helpers/run.js';
import { assertRefused, done, project, rowsIn } from './project.js';

const tuning = { workers: 1, fsync: false };
const namesIn = (path) => rowsIn(path).map(({ video }) => basename(video));
const worked = ({ items }) => items.done - items.alreadyDone;

test('a rerun follows the inputs, keeps the rows of those that are gone, and never replaces an edited table', async () => {
  const { inputs, at } = project('a.mp4', 'a.mkv', 'x/a.mp4');
  const options = { inputs, output: at('t.jsonl'), ...tuning };
  await done(probe(options));
  const first = rowsIn(options.output);
  assert.deepEqual(
    first.map(({ video, frames }) => [video, frames]),
    [
      [at('in/a.mkv'), 21],
      [at('in/a.mp4'), 20],
      [at('in/x/a.mp4'), 22],
    ],
  );
  assert.equal(new Set(first.map(({ id }) => id)).size, 3);

  fs.renameSync(at('in/a.mp4'), at('away.mp4'));
  const { kept } = await done(retry({ job: options.output }));
  assert.deepEqual(rowsIn(options.output), [first[0], first[2]]);
  assert.deepEqual([kept.map(({ source }) => source), rowsIn(kept[0].output)], [[at('in/a.mp4')], [first[1]]]);
  fs.renameSync(at('away.mp4'), at('in/a.mp4'));
  const back = await done(probe(options));
  assert.deepEqual([worked(back), back.kept, rowsIn(options.output)], [0, undefined, first]);

  assert.equal((await done(probe({ ...options, dryRun: true }))).items.alreadyDone, 3);
  const filtered = await done(probe({ ...options, where: 'frames > 20' }));
  assert.deepEqual([worked(filtered), filtered.summary.dropped.where, rowsIn(options.output).length], [0, 1, 2]);
  const nothing = await probe({ ...options, where: 'frames > 99' });
  assert.deepEqual([nothing.ok, rowsIn(options.output).length], [false, 2]);
  assert.match(nothing.failures[0].cause, /no row is left: --where dropped 3 rows/);

  fs.appendFileSync(options.output, '{"mine":1}\n');
  await assertRefused(probe(options), /changed after this job wrote it; move it .* costs no decoding/);
  await assertRefused(retry({ job: options.output }), /changed after/);
  fs.renameSync(options.output, at('mine.jsonl'));
  assert.deepEqual([worked(await done(probe(options))), rowsIn(options.output)], [0, first]);
  await assertRefused(probe({ ...options, output: at('mine.jsonl') }), /did not write it/);
  await assertRefused(probe({ ...options, deep: true }), /--deep was not set/);
});

test('a broken video is a row with its cause, and each rerun tries it again', async () => {
  const { inputs, at } = project('a.mp4', 'cut.mkv');
  const whole = fs.readFileSync(at('in/cut.mkv'));
  fs.writeFileSync(at('in/cut.mkv'), whole.subarray(0, -200));
  const options = { inputs, output: at('t.jsonl'), ...tuning };
  const report = await probe(options);
  const [, { error, frames, bytes }] = rowsIn(options.output);
  assert.deepEqual(
    [report.ok, report.items, frames, bytes],
    [false, { total: 2, done: 1, alreadyDone: 0, failed: 1 }, null, whole.length - 200],
  );
  assert.deepEqual(report.failures, [{ source: at('in/cut.mkv'), cause: error }]);
  assert.match(error, /cut short: it has \d+ bytes of at least \d+$/);
  assert.equal((await status({ job: options.output })).ok, false);
  const again = await done(probe({ ...options, onError: 'skip' }));
  assert.deepEqual([again.skipped, again.items.alreadyDone], [report.failures, 1]);

  const ofShots = await shots({ ...options, output: at('s.jsonl') });
  assert.deepEqual(
    [ofShots.ok, ofShots.failures, [...new Set(namesIn(at('s.jsonl')))]],
    [false, report.failures, ['a.mp4']],
  );
});

test('lost findings are made again, and the share that ends last writes the table', async () => {
  const { inputs, at } = project('a.mp4', 'b.mp4');
  const options = { inputs, output: at('t.jsonl'), ...tuning };
  assert.equal((await done(probe({ ...options, task: '1/2' }))).summary, null);
  assert.ok(!fs.existsSync(options.output));
  const { jobDir, summary } = await done(probe({ ...options, task: '0/2' }));
  assert.deepEqual([summary.rows, summary.frames, namesIn(options.output)], [2, 41, ['a.mp4', 'b.mp4']]);
  fs.truncateSync(`${jobDir}/findings/${list(`${jobDir}/findings`)[0]}`, 10);
  assert.equal(worked(await done(probe(options))), 1);
  makeClip(at('in/b.mp4'), '-c:v libx264', { frames: 22 });
  await done(probe(options));
  assert.deepEqual(
    [rowsIn(options.output).map(({ frames }) => frames), list(`${jobDir}/findings`).length],
    [[20, 22], 2],
  );
});

test('duplicates are found after --min-seconds and before --where, and follow --against', async () => {
  const { inputs, at } = project('a.mp4');
  fs.copyFileSync(at('in/a.mp4'), at('in/b.mp4'));
  const options = { inputs, output: at('t.jsonl'), sensitivity: 0.1, ...tuning };
  await done(shots(options));
  const [a, b, ...more] = rowsIn(options.output);
  assert.deepEqual([a.duplicate_of, b.duplicate_of, more, a.end_frame, a.end], [null, a.id, [], 20, 0.666667]);
  await done(shots({ ...options, where: '/b.mp4/.test(video)' }));
  assert.deepEqual(rowsIn(options.output), [b]);
  assert.match((await shots({ ...options, minSeconds: 1 })).failures[0].cause, /--min-seconds dropped 2 rows/);

  fs.writeFileSync(at('test.csv'), `id,hash\n007,${a.hash}\n`);
  assert.equal(worked(await done(shots({ ...options, against: at('test.csv') }))), 0);
  assert.deepEqual(
    rowsIn(options.output).map((row) => row.duplicate_of),
    ['007', '007'],
  );
  fs.writeFileSync(at('test.csv'), `ID, Hash\nanother, ${a.hash}\n`);
  assert.equal((await status({ job: options.output })).ok, false);
  await done(retry({ job: options.output }));
  assert.equal(rowsIn(options.output)[0].duplicate_of, 'another');
});

test('what cannot work is refused before any work', async () => {
  const { cwd, inputs, at } = project('a.mp4');
  fs.writeFileSync(at('in/plain.csv'), 'id,video\n1,a.mp4\n');
  fs.writeFileSync(at('in/other.csv'), 'id,hash\n1,d41d8cd9\n');
  const output = at('t.csv');
  for (const [options, message] of [
    [{ output: at('t.tsv') }, /\.parquet, \.csv or \.jsonl/],
    [{ output: 'pipe:cat > t.csv' }, /\.parquet, \.csv or \.jsonl/],
    [{ task: '0/2' }, /need a file to write/],
    [{ output, where: 'motoin > 1' }, /names motoin/],
    [{ output, against: at('in/plain.csv') }, /plain.csv: row 2: it has no hash/],
    [{ output, against: at('in/other.csv') }, /other.csv: row 2/],
    [{ output, against: at('none.csv') }, /none.csv/],
    [{ output, against: output }, /is the output/],
    [{ output, minSeconds: 3, maxSeconds: 2 }, /at least --min-seconds/],
  ])
    await assertRefused(shots({ inputs, ...options }), message);
  assert.deepEqual(list(cwd), ['in']);
});
