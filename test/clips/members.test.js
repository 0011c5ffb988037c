// A manifest's videos in tar archives.
import assert from 'node:assert/strict';
import * as fs from 'node:fs';
import { join } from 'node:path';
import { gzipSync } from 'node:zlib';
import fc from 'fast-check';
import { indexOf } from '../../dist/src/extract/sources/member-index.js';
import { clips } from '../../dist/src/index.js';
import { makeClip, numberShown } from '../helpers/clips.js';
import { list, newFolder, SEEDED, sha256 } from '../helpers/run.js';
import { samplesIn } from '../helpers/samples.js';
import { longTest, test } from '../helpers/suite.js';
import { serve, tarOf } from '../helpers/tars.js';
import { BYTES, folderOf, run } from './fixtures.js';

/** A clip of a whole video ends with frame 59, or with 19. */
const SHORT = fs.readFileSync(makeClip(join(newFolder(), 'short.mp4'), '-c:v libx264', { frames: 20 }));
const MEMBERS = [
  ['./dog/é #1?.mp4', SHORT],
  ['unwanted.bin', Buffer.alloc(4 << 20)],
  ['./cat/a.mp4', BYTES],
  ['./cat/link.mp4', '', { type: 'symlink', linkname: '../dog/é #1?.mp4' }],
];
const TAR = await tarOf(MEMBERS);
const LAST = { 'dog/é #1?.mp4': 19, './cat/a.mp4': 59, 'cat/link.mp4': 19 };
const manifestOf = (videos) => videos.map((video) => `${JSON.stringify({ video })}\n`).join('');
const membersOf = (...archives) => archives.flatMap((archive) => Object.keys(LAST).map((name) => `${archive}#${name}`));

async function lastFrames(samples) {
  const pairs = [...samples.values()].map(async (sample) => {
    const images = Object.keys(sample).filter((field) => field.endsWith('jpg'));
    return [sample.json.video, await numberShown(sample[images.sort().at(-1)])];
  });
  return Object.fromEntries(await Promise.all(pairs));
}

const expected = (videos) => Object.fromEntries(videos.map((video) => [video, LAST[video.replace(/.*?#/, '')]]));

test('members of plain and compressed archives are read, a real file wins, and a missing member is named', async () => {
  const videos = membersOf('a.tar', 'b.tar.gz', 'no-extension');
  const bad = ['a.tar#absent.mp4', 'b.tar.gz#absent.mp4', 'bent.tgz#cat/a.mp4', 'cut.tar#cat/a.mp4', 'lost.tar#a.mp4'];
  const bent = gzipSync(TAR);
  bent[bent.length - 6] ^= 1;
  const folder = folderOf({
    'a.tar': TAR,
    'b.tar.gz': gzipSync(TAR),
    'no-extension': TAR,
    'bent.tgz': bent,
    'cut.tar': TAR.subarray(0, 1 << 20),
    'a.tar#cat/a.mp4': SHORT,
    'm.jsonl': manifestOf([...videos, ...bad, 'a.tar#cat/a.mp4', 'cut.tar#dog/é #1?.mp4']),
  });
  const { report, samples } = await run({ manifest: join(folder, 'm.jsonl'), count: 2, onError: 'skip' });
  const more = { 'a.tar#cat/a.mp4': 19, 'cut.tar#dog/é #1?.mp4': 19 };
  assert.deepEqual(await lastFrames(samples), { ...expected(videos), ...more });
  assert.deepEqual(
    report.skipped.map(({ source }) => source),
    bad.map((name) => join(folder, name)),
  );
  const causes = [/no member absent/, /no member absent/, /gzip data is cut or damaged/, /cut short/, /no such file/];
  for (const [i, cause] of causes.entries()) assert.match(report.skipped[i].cause, cause);
});

longTest(
  'a remote archive is read by range, or else fetched once for all its shards, and not at all in a rerun',
  async (t) => {
    const files = { '/a.tar': TAR, '/b.tar.gz': gzipSync(TAR), '/no-ranges.tar': TAR };
    let gets = [];
    const host = await serve(t, ({ url, method, headers }, response) => {
      const path = url.split('?')[0];
      const whole = files[path];
      const [, from, to] = (path !== '/no-ranges.tar' && /(\d+)-(\d+)/.exec(headers.range)) || [];
      const body = from ? whole.subarray(+from, +to + 1) : whole;
      const range = from && { 'content-range': `bytes ${from}-${to}/${whole.length}` };
      if (method === 'GET') gets.push({ path, bytes: body.length, isWhole: !headers.range });
      response.writeHead(from ? 206 : 200, { etag: '"1"', 'content-length': body.length, ...range }).end(body);
    });
    const videosWith = (secret) => membersOf(`http://${host}/a.tar?token=${secret}`, 'b.tar.gz', 'no-ranges.tar');
    const folder = folderOf({ 'm.jsonl': manifestOf(videosWith('hush')) });
    const [manifest, tmpDir] = [join(folder, 'm.jsonl'), newFolder()];
    const output = join(folder, 'out/%03d.tar');
    const options = { manifest, videoRoot: `http://${host}`, output, count: 2, videosPerShard: 1, workers: 1, tmpDir };
    assert.deepEqual((await clips(options)).failures, []);
    assert.deepEqual(
      await lastFrames(await samplesIn(join(folder, 'out'))),
      expected(videosWith('x').map((name) => name.replace('token=x', '***'))),
    );
    assert.deepEqual(
      gets.filter(({ isWhole }) => isWhole).map(({ path }) => path),
      ['/b.tar.gz', '/no-ranges.tar'],
    );
    assert.ok(gets.reduce((sum, { path, bytes }) => sum + (path === '/a.tar' ? bytes : 0), 0) < TAR.length / 10);
    assert.deepEqual(list(tmpDir), []);
    gets = [];
    fs.writeFileSync(manifest, manifestOf(videosWith('renewed')));
    assert.deepEqual([(await clips(options)).ok, gets], [true, []]);
  },
);

longTest(
  'a rerun follows a changed archive, and keeps the samples of a member or an archive that is gone',
  async () => {
    const folder = folderOf({ 'a.tar': TAR, 'm.jsonl': manifestOf(['a.tar#cat/a.mp4', 'a.tar#dog/é #1?.mp4']) });
    const at = (name) => join(folder, name);
    const options = { manifest: at('m.jsonl'), output: at('out/%03d.tar'), count: 2, workers: 1, onError: 'skip' };
    const again = async () => {
      const report = await clips({ ...options, labelFromFolder: true, classes: at('classes.txt') });
      const samples = await samplesIn(at('out'));
      assert.deepEqual([report.ok, [...samples.values()].map(({ cls }) => cls)], [true, ['0', '1']]);
      const found = [Object.values(await lastFrames(samples)), report.kept?.map(({ source }) => source) ?? []];
      return { found, keys: [...samples.keys()], alreadyDone: report.items.alreadyDone };
    };
    const first = await again();
    assert.deepEqual(first.found, [[59, 19], []]);
    fs.writeFileSync(at('a.tar'), await tarOf([['cat/a.mp4', SHORT]]));
    const second = await again();
    assert.deepEqual(second, { ...first, found: [[19, 19], [at('a.tar#dog/é #1?.mp4')]] });
    assert.deepEqual(await again(), { ...second, alreadyDone: 1 });
    fs.rmSync(at('a.tar'));
    assert.deepEqual((await again()).found, [
      [19, 19],
      [at('a.tar#cat/a.mp4'), at('a.tar#dog/é #1?.mp4')],
    ]);
  },
);

test("an index gives the bytes of each name's last member, wherever headers and looks end", async () => {
  const name = fc.constantFrom('a', 'b/c', 'é', 'long'.repeat(40));
  const size = fc.oneof(fc.nat(1100), fc.nat(40_000));
  const path = join(newFolder(), 'a.tar');
  const property = fc.asyncProperty(
    fc.array(fc.tuple(name, size), { minLength: 1 }),
    fc.boolean(),
    async (files, zips) => {
      const members = files.map(([own, bytes], i) => [own, Buffer.alloc(bytes, i + 1)]);
      const tar = await tarOf(members);
      fs.writeFileSync(path, zips ? gzipSync(tar) : tar);
      const index = await indexOf({ name: path });
      for (const [own, bytes] of new Map(members)) {
        const { offset, size: length } = index.find(own);
        assert.equal(sha256(tar.subarray(offset, offset + length)), sha256(bytes));
      }
    },
  );
  await fc.assert(property, { ...SEEDED, numRuns: 60 });
});
