// preview on tables, and the commands that are given videos in place of shards.
import assert from 'node:assert/strict';
import * as fs from 'node:fs';
import { join } from 'node:path';
import fc from 'fast-check';
import sharp from 'sharp';
import { pickRows } from '../../dist/src/commands/preview/table-rows.js';
import { drawPreview, ls, preview, verify } from '../../dist/src/index.js';
import { locate } from '../../dist/src/io/locations/index.js';
import { BYTES, folderOf } from '../clips/fixtures.js';
import { numberShown } from '../helpers/clips.js';
import { expectExit, SEEDED } from '../helpers/run.js';
import { longTest, test } from '../helpers/suite.js';
import { tarOf } from '../helpers/tars.js';

const folder = folderOf({
  'videos/a.mp4': BYTES,
  'v.tar': await tarOf([['b.mp4', BYTES]]),
  'shots.csv': `video,start,end,start_frame,end_frame,width,height,motion,crop_x,crop_y,crop_width,crop_height,duplicate_of
videos/a.mp4,0,1,7,33,160,64,10,0,0,160,64,
v.tar#b.mp4,0,1,41,44,160,64,9,40,16,80,32,first
videos/a.mp4,0,1,33,60,160,64,,0,0,160,64,
`,
  'bad.jsonl': [
    { video: 'lost.mp4' },
    { video: 'videos/a.mp4', codec: null, error: 'it is cut short' },
    { video: 'videos/a.mp4', start: 50, end: 51 },
    { video: 'videos/a.mp4', start: 1, end: 1.2 },
  ]
    .map((row) => JSON.stringify(row))
    .join('\n'),
});
const at = (name) => join(folder, name);

test("a strip runs from its shot's first frame to its last, in the order of a column, with its crop outlined", async () => {
  const report = await preview({ inputs: [at('shots.csv')], sort: 'Motion', workers: 1 });
  const shown = report.rows.map(({ cells }) => Promise.all(cells.map(({ image }) => numberShown(image))));
  assert.deepEqual(await Promise.all(shown), [
    [41, 42, 43],
    [7, 12, 17, 22, 27, 32],
  ]);
  assert.match(report.summary, /1 more with no Motion/);
  assert.match(report.rows[0].facts.join(), /^motion 9 .*duplicate_of first/);
  assert.deepEqual(
    report.rows.map(({ cells }) => cells[0].outline),
    [{ x: 0.25, y: 0.25, width: 0.5, height: 0.5 }, undefined],
  );
  await drawPreview(report, at('sheet.png'));
  const pixels = await sharp(at('sheet.png')).removeAlpha().raw().toBuffer();
  assert.ok(pixels.includes(Buffer.from('ffd400'.repeat(100), 'hex')));
  await assert.rejects(preview({ inputs: [at('shots.csv')], sort: 'speed' }), /no column "speed"/);
  await assert.rejects(preview({ inputs: [at('v.tar')], sort: 'motion' }), /are for a table/);
});

longTest('a row that cannot be shown says why, beside the others, and the exit code is 1', async () => {
  const { stdout } = await expectExit(1, ['preview', at('bad.jsonl'), '-o', at('bad.png'), '--json', '--workers', '1']);
  const { rows, failures } = JSON.parse(stdout);
  for (const [i, cause] of [/no such file/, /cut short/, /past the video's end/].entries())
    assert.match(failures[i].cause, cause);
  assert.deepEqual(
    rows[3].cells.map(({ label }) => parseInt(label.slice(6), 10)),
    [30, 31, 32, 33, 34, 35],
  );
  assert.ok(fs.existsSync(at('bad.png')));
});

test('the rows that are picked are evenly spread over the order of any numbers', async () => {
  const values = fc.array(fc.double({ noNaN: true, noDefaultInfinity: true }), { minLength: 1, maxLength: 40 });
  const property = fc.asyncProperty(values, fc.integer({ min: 2, max: 9 }), async (scores, count) => {
    fs.writeFileSync(at('any.csv'), `video,score\n${scores.map((score) => `v,${score}\n`).join('')}`);
    const { rows } = await pickRows(locate(at('any.csv')), count, 'score', { isKnownColumn: () => true });
    const sorted = scores.map(String).sort((a, b) => a - b);
    const steps = rows.slice(1).map(({ rank }, i) => rank - rows[i].rank);
    assert.deepEqual(
      [rows.length, rows[0].rank, rows.at(-1).rank],
      [Math.min(count, scores.length), 0, scores.length - 1],
    );
    assert.ok(Math.max(...steps) - Math.min(...steps) <= 1);
    for (const { row, rank } of rows) assert.equal(row.cells.score, sorted[rank]);
  });
  await fc.assert(property, { ...SEEDED, numRuns: 60 });
});

test('videos in place of shards are refused with a pointer to probe', async () => {
  const refusal = { name: 'RefusedError', message: /shardmill probe/ };
  for (const command of [ls, verify, preview]) await assert.rejects(command({ inputs: [at('videos')] }), refusal);
  for (const command of [ls, verify]) await assert.rejects(command({ inputs: [at('videos/a.mp4')] }), refusal);
  fs.copyFileSync(at('v.tar'), at('misnamed.mp4'));
  assert.equal((await ls({ inputs: [at('misnamed.mp4')] })).samples, 1);
});
