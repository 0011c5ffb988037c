// `frames` and `clips` with `-s all`, `--seed` and `--max-size`. mix.full.js has more.
import assert from 'node:assert/strict';
import * as fs from 'node:fs';
import { join } from 'node:path';
import { test } from 'node:test';
import { frames, retry, status, verify } from '../../dist/src/index.js';
import { list, newFolder } from '../helpers/run.js';
import {
  contentOf,
  done,
  namesFor,
  namesIn,
  project,
  QUICK,
  shardsIn,
  shelvedBytes,
  SHUFFLE,
  threeVideos,
  throughCat,
  video,
} from './project.js';

test('a shuffle has the order of cat, and a rerun decodes only what is new and keeps a gone video', async () => {
  const { input, out, output, options } = project({ index: true });
  const first = await done(frames(options));
  assert.deepEqual(contentOf(shardsIn(out)), await throughCat(frames, { ...QUICK, inputs: [input] }, SHUFFLE));
  assert.deepEqual(
    first.shards.map(({ name }) => name),
    shardsIn(out),
  );
  assert.ok(first.shards.length > 2 && first.shards.every(({ bytes }) => bytes <= 20_000));
  assert.equal(shelvedBytes(out), 0);

  fs.writeFileSync(join(input, 'd.mp4'), video(8));
  fs.writeFileSync(join(input, 'b.mp4'), video(24));
  fs.rmSync(join(input, 'a.mp4'));
  assert.equal((await status({ job: output })).ok, false);
  const second = await done(frames(options));
  assert.deepEqual([second.sourceFrames, second.kept], [8 + 24, [{ source: join(input, 'a.mp4'), output }]]);
  assert.deepEqual(namesIn(shardsIn(out)).sort(), namesFor({ a: 12, b: 24, c: 20, d: 8 }));
  assert.equal(shelvedBytes(out), 0);
  assert.deepEqual([(await status({ job: output })).ok, (await verify({ inputs: [out] })).ok], [true, true]);

  // A lost shard takes some of the gone video's samples along, and the others have no second copy.
  const [lost, aside] = [shardsIn(out)[1], join(newFolder(), 'aside')];
  fs.renameSync(lost, aside);
  await assert.rejects(frames(options), /are gone, and their samples cannot stay[^]*a\.mp4/);
  fs.renameSync(aside, lost);
  fs.rmSync(join(out, 'sizes.json'));
  const inodes = () => shardsIn(out).map((shard) => fs.statSync(shard).ino);
  const before = inodes();
  await done(retry({ job: output }));
  assert.deepEqual([inodes(), fs.existsSync(join(out, 'sizes.json'))], [before, true]);
});

test('flags that cannot work are refused', async () => {
  const inputs = [threeVideos()];
  const out = newFolder();
  for (const [options, message] of [
    [{ output: join(out, 'tree'), shuffle: 'all' }, /-s all needs an archive or shards/],
    [{ output: join(out, 'x.tar'), maxSize: 9 }, /--max-size needs a number in the output's name/],
    [{ output: join(out, '%d.tar'), seed: 1 }, /--seed needs -s all/],
    [{ output: join(out, '%d.tar'), shuffle: 100 }, /shardmill cat -s N/],
    [{ output: join(out, '%d.tar'), maxSize: 9, videosPerShard: 2 }, /give one of them/],
    [{ output: `pipe:cat > ${out}/%d.tar`, shuffle: 'all' }, /a command's cannot be/],
  ])
    await assert.rejects(frames({ inputs, ...options }), message);
  assert.deepEqual(list(out), []);
});
