// The threads that write archives, fed with spools that no decoder made.
import assert from 'node:assert/strict';
import { randomBytes } from 'node:crypto';
import { readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { after, test } from 'node:test';
import { ArchiveWriters } from '../../dist/src/extract/workers/archive-writers.js';
import { checkArchiveOutput } from '../../dist/src/tar/output/names.js';
import { list, newFolder, sha256 } from '../helpers/run.js';
import { membersIn } from '../helpers/tars.js';

const writers = new ArchiveWriters({ format: 'jpg', every: 1 }, 3, {});
after(() => writers.close());

/** Videos of three images each. They lie in two files, with an empty one between. */
async function* videosIn(folder, count, expected = [], sizeOf = (i) => 500 + i) {
  for (let i = 0; i < count; i++) {
    const images = [sizeOf(i), 512, 1].map((size) => randomBytes(size));
    const spool = [images.slice(0, 1), [], images.slice(1)].map((own, part) => {
      writeFileSync(join(folder, `${i}.${part}`), Buffer.concat(own));
      return join(folder, `${i}.${part}`);
    });
    for (const [frame, image] of images.entries()) expected.push([`v${i}/0000${frame}.jpg`, sha256(image)]);
    const outcome = { width: 1, height: 1, frames: [0, 1, 2], timestamps: [0, 1, 2] };
    const sizes = images.map(({ length }) => length);
    const spooled = { video: { id: `v${i}`, source: 's' }, outcome, annotation: {}, spool, sizes };
    yield { spooled, bytes: sizeOf(i), leftovers: [...spool] };
  }
}

test('a thread writes the images in order, large ones too, and only a few spools wait for it', async () => {
  const [spools, out, expected] = [newFolder(), newFolder(), []];
  let mostWaiting = 0;
  async function* watched() {
    for await (const video of videosIn(spools, 100, expected, (i) => (i === 20 ? 9 << 20 : 500 + i))) {
      mostWaiting = Math.max(mostWaiting, list(spools).length / 3);
      yield video;
    }
  }
  const { samples } = await writers.writeSingle(watched(), { output: checkArchiveOutput(join(out, 'a.tar')) });
  const images = (await membersIn(readFileSync(join(out, 'a.tar')))).filter(([name]) => name.endsWith('.jpg'));
  assert.deepEqual(
    images.map(([name, data]) => [name, sha256(data)]),
    expected,
  );
  assert.deepEqual([samples, list(spools)], [300, []]);
  assert.ok(mostWaiting <= 32, `${mostWaiting} videos waited`);
});

test('an error on either side ends the archive, and leaves no file and no spool', async () => {
  const [spools, out] = [newFolder(), newFolder()];
  const order = { output: checkArchiveOutput(join(out, 'a.tar')) };
  const error = new RangeError('no more');
  async function* failing() {
    yield* videosIn(spools, 40);
    throw error;
  }
  await assert.rejects(writers.writeSingle(failing(), order), (thrown) => thrown === error);
  assert.deepEqual([list(out), list(spools)], [[], []]);

  async function* cut() {
    for await (const video of videosIn(spools, 100)) {
      if (video.spooled.video.id === 'v20') writeFileSync(video.spooled.spool[2], '');
      yield video;
    }
  }
  await assert.rejects(writers.writeSingle(cut(), order), /20\.2 is cut short/);
  assert.deepEqual([list(out), list(spools)], [[], []]);
});
