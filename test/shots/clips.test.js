import assert from 'node:assert/strict';
import * as fs from 'node:fs';
import { join } from 'node:path';
import { test } from 'node:test';
import fc from 'fast-check';
import { ChoiceFile, ChoiceWriter } from '../../dist/src/extract/shots/choice-file.js';
import { clips, retry, status } from '../../dist/src/index.js';
import { list, newFolder, SEEDED } from '../helpers/run.js';
import { samplesIn } from '../helpers/samples.js';
import { assertRefused, done } from '../tables/project.js';
import { addTo, edit, footage, namesOf, STILL } from './edited.js';

const where = 'motion > 0.5 && !duplicate_of';
const optionsIn = (root) => ({ inputs: [join(root, 'raw')], shots: true, where, count: 2, workers: 1, fsync: false });

test('shots become clips, and a rerun keeps what is in the output', async () => {
  const root = footage({ 'b/x.mp4': edit(1, STILL, 2), 'b/x.txt': 'first', 'c/x.mp4': edit(2, 3) });
  const output = join(root, 'out/%d.tar');
  const run = (more) =>
    clips({
      ...optionsIn(root),
      output,
      labelFromFolder: true,
      classes: join(root, 'classes.txt'),
      index: true,
      ...more,
    });
  const first = await done(run());
  assert.deepEqual(
    [first.items.total, first.filteredRows, first.shots.found, first.shots.duplicates, first.clips],
    [1, 2, 5, 1, 3],
  );
  const before = await samplesIn(join(root, 'out'));
  assert.deepEqual(
    [...before].map(([key, { json, txt, cls }]) => [
      key === json.meta.id,
      json.video,
      json.frames,
      txt,
      cls,
      json.meta.hash,
    ]),
    [
      [true, 'b/x.mp4', [0, 29], 'first', '0', undefined],
      [true, 'b/x.mp4', [60, 89], 'first', '0', undefined],
      [true, 'c/x.mp4', [30, 59], '', '1', undefined],
    ],
  );

  // The new video comes first by name, and repeats a shot of one that is gone, and of one that is not.
  for (const name of ['b/x.mp4', 'b/x.txt']) fs.rmSync(join(root, 'raw', name));
  addTo(root, { 'b/a.mp4': edit(1, 3, 4) });
  const second = await done(retry({ job: output }));
  assert.deepEqual(
    second.kept.map(({ source }) => source),
    [join(root, 'raw/b/x.mp4')],
  );
  const after = await samplesIn(join(root, 'out'));
  assert.deepEqual(namesOf(after), ['b/a.mp4 60', 'b/x.mp4 0', 'b/x.mp4 60', 'c/x.mp4 30']);
  for (const [key, sample] of before) assert.deepEqual(after.get(key), sample);

  await assert.rejects(done(run({ where: 'motion.x.y' })), /--where failed on a shot/);
  assert.equal((await status({ job: output })).ok, false);
  assert.equal((await done(run({ where: `${where} && start_frame == 60` }))).sourceFrames, 0);
  assert.deepEqual(namesOf(await samplesIn(join(root, 'out'))), ['b/a.mp4 60', 'b/x.mp4 0', 'b/x.mp4 60']);
  assert.equal((await status({ job: output })).ok, true);
});

test('what --shots cannot do is refused before any work', async () => {
  const root = footage({ 'a.mp4': 'no video' });
  const run = (more) => clips({ ...optionsIn(root), output: join(root, 'out/%d.tar'), ...more });
  await assertRefused(run({ where: 'movement > 1' }), /movement, which is no column/);
  await assertRefused(run({ inputs: ['pipe:cat a.mp4'] }), /reads each video twice/);
  await assertRefused(run({ start: 1 }), /--shots and --start/);
  await assertRefused(run({ inputs: undefined, manifest: 'm.csv' }), /--manifest and --shots/);
  await assertRefused(run({ shots: undefined }), /--where needs/);
  await assertRefused(run({ shots: undefined, where: undefined, format: 'mp4', trimBars: true }), /--trim-bars needs/);
  assert.deepEqual(list(root), ['raw']);
});

test('the file of chosen shots finds each of its videos, and no other', () => {
  const path = join(newFolder(), 'choice');
  return fc.assert(
    fc.asyncProperty(fc.uniqueArray(fc.string({ unit: 'grapheme' }), { minLength: 1 }), async ([absent, ...ids]) => {
      const choiceOf = (id) => ({ video: id, rows: [], spare: [] });
      const writer = await ChoiceWriter.open(path, false);
      for (const id of ids) await writer.add(choiceOf(id));
      await writer.commit({ version: 'v' });
      const file = ChoiceFile.open(path);
      assert.deepEqual(
        [absent, ...ids].map((id) => file.read(id)),
        [undefined, ...ids.map(choiceOf)],
      );
      assert.deepEqual([...file.videos()].sort(), ids.toSorted());
      file.close();
      fs.truncateSync(path, fs.statSync(path).size - 20);
      assert.equal(ChoiceFile.open(path), undefined);
      fs.rmSync(path);
    }),
    { ...SEEDED, numRuns: 40 },
  );
});
