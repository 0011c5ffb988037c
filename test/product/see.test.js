// preview, the plots, and verify on frame trees.
import assert from 'node:assert/strict';
import * as fs from 'node:fs';
import { join } from 'node:path';
import sharp from 'sharp';
import { preview, verify } from '../../dist/src/index.js';
import { ffmpeg, makeClip, numberShown, range } from '../helpers/clips.js';
import { makeExampleData } from '../helpers/docs.js';
import { fixture } from '../helpers/lerobot.js';
import { expectExit, needsShared, newFolder, shared, succeed } from '../helpers/run.js';
import { longTest, test } from '../helpers/suite.js';
import { countPixels } from './pixels.js';

const cwd = newFolder();
await makeExampleData(cwd);
await succeed(['frames', 'videos', '-o', 'frames'], { cwd });
const cellsOf = async (input, options) =>
  (await preview({ inputs: [input], ...options })).rows.flatMap(({ cells }) => cells);

test("a video's sheet shows the frames that the flags pick, under their own numbers", async () => {
  const [long, avi] = ['long.mp4', 'long.avi'].map((name) =>
    makeClip(join(newFolder(), name), '-c:v libx264', { frames: 300 }),
  );
  for (const [video, options, first, last, count] of [
    [long, { fps: 1 }, 0, 270, 10],
    [long, { every: 2, start: 1 }, 30, 298, 48],
    [avi, { every: 2 }, 0, 94, 48],
  ]) {
    const cells = await cellsOf(video, options);
    for (const { image, label } of cells) assert.equal(label, `frame ${await numberShown(image)}`);
    assert.deepEqual([cells[0].label, cells.at(-1).label, cells.length], [`frame ${first}`, `frame ${last}`, count]);
  }
});

test('a frame tree and shards are sampled, and the sheet has pictures and text', async () => {
  for (const { image, label } of await cellsOf(join(cwd, 'frames')))
    assert.equal(await numberShown(image), parseInt(label, 10));
  // Only the start of a shard is read, so damage further on goes unseen.
  const cut = join(newFolder(), 'cut.tar');
  fs.writeFileSync(cut, fs.readFileSync(join(cwd, 'in/in-000.tar')).subarray(0, -2000));
  const { json } = await succeed(['preview', cut, '-o', 'sheet.png', '--json'], { cwd });
  assert.deepEqual(json.rows[0].cells[47], { label: 's0-0047', caption: 'the caption of s0-0047', hasImage: true });
  assert.ok((await countPixels(join(cwd, 'sheet.png'), [0, 128, 128])) > 48 * 200 * 150);
  assert.ok((await countPixels(join(cwd, 'sheet.png'), [31, 35, 40], 34)) > 200);
  for (const args of ['nothing -o a.png', 'in -o a.jpg', 'in -o a.png --fps 1'])
    await expectExit(2, ['preview', ...args.split(' ')], { cwd });
});

test(
  "a dataset's sheet has a row for each episode and camera, with its task and its own frames",
  needsShared,
  async () => {
    const idIn = async (image) => {
      const { data, info } = await sharp(image).greyscale().raw().toBuffer({ resolveWithObject: true });
      return range(0, 8).reduce(
        (id, b) =>
          2 * id +
          Number(
            data[
              (((b >> 2) * info.height) / 4 + info.height / 8) * info.width +
                ((b % 4) * info.width) / 4 +
                info.width / 8
            ] > 127,
          ),
        0,
      );
    };
    for (const name of ['merged_small_files', 'images', 'images_as_video']) {
      const { rows } = await preview({ inputs: [fixture(name)] });
      assert.match(rows.at(-1).heading, /^episode \d+, observation\.images\.wrist: \w+/);
      for (const { cells } of rows) {
        const starts = await Promise.all(
          cells.map(async ({ image, label }) => (await idIn(image)) - Number(label.split(' ')[1])),
        );
        assert.equal(new Set(starts).size, 1);
      }
      if (name.startsWith('merged')) assert.equal(await idIn(rows.at(-1).cells.at(-1).image), 137);
    }
  },
);

longTest("status --plot shows each run of each task, ours and datatrove's", needsShared, async () => {
  const folder = newFolder();
  fs.writeFileSync(join(folder, 'bad.mp4'), 'no video');
  await expectExit(1, ['frames', join(cwd, 'videos'), 'bad.mp4', '-o', 'out', '--tasks', 4], { cwd: folder });
  await expectExit(1, ['retry', 'out'], { cwd: folder });
  const { json } = await expectExit(1, ['status', 'out', '--plot', 'a.png', '--json'], { cwd: folder });
  assert.deepEqual(json.timeline.map(({ runs }) => runs.map(({ outcome }) => outcome).join()).sort(), [
    'done',
    'done',
    'done',
    'stopped,failed',
  ]);
  const theirs = await expectExit(
    1,
    ['status', '--logs-dir', shared('data/datatrove-logs'), '--plot', 'b.png', '--json'],
    { cwd: folder },
  );
  assert.deepEqual(
    theirs.json.timeline.filter(({ runs }) => runs.at(-1)?.outcome === 'failed').map(({ rank }) => rank),
    theirs.json.missing.reverse(),
  );
  assert.ok((await countPixels(join(folder, 'a.png'), [45, 164, 78])) > 3000);
});

test('verify finds gaps, cut images and strays in any frame tree, and holds ours to its journal', async () => {
  const problemsOf = async (damage, { hasJournal = true, deep } = {}) => {
    const folder = newFolder();
    for (const name of hasJournal ? ['frames', 'frames.job'] : ['frames'])
      fs.cpSync(join(cwd, name), join(folder, name), { recursive: true });
    damage((name) => join(folder, 'frames', name));
    const { ok, failures } = await verify({ inputs: [join(folder, 'frames')], deep });
    assert.equal(ok, false);
    return failures.map(({ cause }) => cause).join('\n');
  };
  assert.equal((await succeed(['verify', 'frames', '--deep', '--json'], { cwd })).json.frames, 45);
  const common = (at) => {
    fs.rmSync(at('a/00008.jpg'));
    fs.rmSync(at('c/00000.jpg'));
    fs.truncateSync(at('b/00004.jpg'), 900);
    for (const name of ['b/.DS_Store', 'notes.txt', 'c/00012.tmp.jpg']) fs.writeFileSync(at(name), '');
    fs.mkdirSync(at('empty'));
  };
  const foreign = await problemsOf(common, { hasJournal: false });
  for (const problem of [
    /a: gaps.*00004.jpg to 00012.jpg/,
    /c: it starts at frame 4/,
    /b: cut.*00004.jpg/,
    /b: stray.*\.DS_Store/,
    /^stray.*notes/m,
    /c: stray.*tmp/,
    /empty: it has no frames/,
  ])
    assert.match(foreign, problem);
  const own = await problemsOf((at) => {
    fs.rmSync(at('a/00056.jpg'));
    fs.copyFileSync(at('b/00000.jpg'), at('b/00020.jpg'));
    fs.renameSync(at('c'), at('d'));
  });
  for (const problem of [
    /a: .*the folder lacks: 56/,
    /b: .*the journal says/,
    /c: its job planned it/,
    /d: the journal has no record/,
  ])
    assert.match(own, problem);
  const hollow = (at) =>
    fs.writeFileSync(at('a/00004.jpg'), fs.readFileSync(at('a/00004.jpg')).fill('ffd9', 800, 802, 'hex'));
  assert.match(await problemsOf(hollow, { deep: true }), /a: cut.*00004/);

  const other = newFolder();
  ffmpeg(['-i', [join(cwd, 'videos/a.mp4'), join(other, 'img_%d.png')]]);
  assert.equal((await succeed(['verify', other, '--json'])).json.frames, 60);
  fs.rmSync(join(other, 'img_9.png'));
  await expectExit(1, ['verify', other]);
});

test('a video that is missing is named, whatever frames are asked for', async () => {
  const { stderr } = await expectExit(2, ['preview', 'gone.mp4', '--fps', 2, '-o', 'x.png'], { cwd: newFolder() });
  assert.match(stderr, /gone.mp4: no such file/);
});
