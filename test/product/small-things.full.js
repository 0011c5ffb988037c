// What commands say and show where a user could be misled.
import assert from 'node:assert/strict';
import { execFileSync } from 'node:child_process';
import * as fs from 'node:fs';
import { dirname, join } from 'node:path';
import sharp from 'sharp';
import { preview } from '../../dist/src/index.js';
import { makeClip } from '../helpers/clips.js';
import { expectExit, list, newFolder } from '../helpers/run.js';
import { test } from '../helpers/suite.js';
import { keysIn, serve, tarOf } from '../helpers/tars.js';

const plain = await tarOf([['a.txt', 'a']]);

function folderWith(files) {
  const cwd = newFolder();
  for (const [name, bytes] of Object.entries(files)) {
    fs.mkdirSync(dirname(join(cwd, name)), { recursive: true });
    fs.writeFileSync(join(cwd, name), bytes);
  }
  return { cwd, run: (status, line, env) => expectExit(status, line.split(' '), { cwd, env }) };
}

test('shards of one name have different titles', async () => {
  const { cwd } = folderWith({ 'train/0.tar': plain, 'val/0.tar': plain });
  const titles = async (...names) =>
    (await preview({ inputs: names.map((name) => join(cwd, name)) })).rows.map(({ heading }) => heading);
  assert.deepEqual(await titles('train/0.tar', 'val/0.tar'), ['train/0.tar', 'val/0.tar']);
  assert.deepEqual(await titles('val/0.tar'), ['0.tar']);
});

test('preview --masks finds the mask of a picture whose name has several dots', async () => {
  const grey = sharp(Buffer.alloc(64, 1), { raw: { width: 8, height: 8, channels: 1 } });
  const { cwd } = folderWith({
    'a.tar': await tarOf([
      ['h.rf.1.png', await grey.clone().toColourspace('b-w').png().toBuffer()],
      ['h.rf.1.jpg', await grey.clone().jpeg().toBuffer()],
    ]),
  });
  const { rows } = await preview({ inputs: [join(cwd, 'a.tar')], masks: 'png' });
  const [red, green] = await sharp(rows[0].cells[0].image).raw().toBuffer();
  assert.ok(red > 100 && green < 50, `${red} ${green} is not the first label's colour`);
});

test('masks and boxes are drawn where they lie, also on a picture that is stored turned', async () => {
  const raw = { width: 256, height: 128, channels: 1 };
  const labels = Buffer.alloc(256 * 128).map((_, i) => Number(i % 256 < 64));
  const mask = await sharp(labels, { raw }).toColourspace('b-w').png().toBuffer();
  const json = JSON.stringify({ bbox: [100, 20, 50, 40], face: { xmin: 200, ymin: 20, xmax: 240, ymax: 100 } });
  for (const [orientation, turn] of [
    [1, (x, y) => [x, y]],
    [6, (x, y) => [127 - y, x]],
  ]) {
    const jpg = await sharp(Buffer.alloc(256 * 128), { raw })
      .withMetadata({ orientation })
      .jpeg()
      .toBuffer();
    const { cwd } = folderWith({
      'a.tar': await tarOf([
        ['a.mask.png', mask],
        ['a.jpg', jpg],
        ['a.json', json],
      ]),
    });
    const look = async (options) => {
      const { rows, summary } = await preview({ inputs: [join(cwd, 'a.tar')], ...options });
      const { data, info } = await sharp(rows[0].cells[0].image).raw().toBuffer({ resolveWithObject: true });
      // In the mask, beside it, and on the right sides of the list's box and of the named one.
      const points = [
        [30, 64],
        [80, 64],
        [150, 40],
        [240, 60],
      ].map((point) => turn(...point));
      return { summary, lit: points.map(([x, y]) => data[(y * info.width + x) * info.channels] > 100) };
    };
    const unasked = await look({});
    assert.deepEqual(unasked.lit, [true, false, false, true]);
    assert.match(unasked.summary, /--boxes bbox:xywh/);
    const asked = await look({ boxes: ['bbox:xywh'] });
    assert.deepEqual(asked.lit, [true, false, true, true]);
    assert.doesNotMatch(asked.summary, /--boxes/);
    assert.deepEqual((await look({ boxes: ['bbox:xyxy', 'none'] })).lit, [true, false, false, false]);
  }
});

test('an output that is not named as an archive is refused, unless it is a device, a fifo or a command', async () => {
  const { cwd, run } = folderWith({ 'a.tar': plain, 'files/a.txt': 'a' });
  await run(2, 'pack files -o out.parquet');
  await run(2, 'cat a.tar --split train=1,val=1 -o out/{split}');
  const { stderr } = await run(2, 'cat a.tar -o out');
  assert.deepEqual(list(cwd), ['a.tar', 'files']);
  for (const [, advised] of stderr.matchAll(/-o '?([^\s',]+)/g)) await run(0, `cat a.tar -o ${advised}`);
  execFileSync('mkfifo', [join(cwd, 'fifo')]);
  const [piped] = await Promise.all([fs.promises.readFile(join(cwd, 'fifo')), run(0, 'cat a.tar -o fifo')]);
  assert.deepEqual(piped, fs.readFileSync(join(cwd, 'out.tar')));
  for (const output of ['/dev/null', 'pipe:cat>sent']) await run(0, `cat a.tar -o ${output}`);
  for (const name of ['out/000000.tar', 'sent']) assert.deepEqual(await keysIn(join(cwd, name)), ['a']);
});

test('a missing file is named once, and status names the command', async () => {
  const { run } = folderWith({ 'a.tar': plain, 'm.csv': 'video\ngone.mp4\n' });
  for (const [status, line] of [
    [2, 'cat -T gone.txt -o x.tar'],
    [2, 'cat a.tar --map ./gone.js -o x.tar'],
    [2, 'clips --manifest gone.csv --count 1 -o x.tar'],
    [1, 'preview m.csv -o x.png'],
    [1, 'clips --manifest m.csv --count 1 -o c/%d.tar'],
  ]) {
    const { stdout, stderr } = await run(status, line);
    assert.match(stdout + stderr, /gone\./, line);
    assert.doesNotMatch(stdout + stderr, /gone\..*gone\./, line);
  }
  const { stdout } = await run(1, 'status c/%d.tar');
  assert.match(stdout, /^clips job /);
  assert.doesNotMatch(stdout, /gone\..*gone\./);
  assert.equal((await run(1, 'status c/%d.tar --json')).json.kind, 'manifest-clips');
});

test('select does not speak of merging', async () => {
  const { run } = folderWith({ 'set/meta/info.json': '{}' });
  assert.doesNotMatch((await run(2, 'lerobot select set --episodes 0 -o out')).stderr, /merg/);
});

test('status and retry fail on a job whose every clip was dropped', async () => {
  const { cwd, run } = folderWith({});
  makeClip(join(cwd, 'a.mp4'), '-c:v libx264', { frames: 10 });
  for (const [output, flags] of [
    ['d/%d.tar', ''],
    ['folder', ' --format mp4'],
  ]) {
    await run(1, `clips a.mp4 --count 100 --fps 5 --short drop -o ${output}${flags}`);
    for (const command of ['status', 'retry']) {
      const { stdout, stderr } = await run(1, `${command} ${output}`);
      assert.match(stdout + stderr, /every clip was dropped/);
    }
  }
});

test('retry refuses another endpoint, and asks nothing of it', async (t) => {
  const { run } = folderWith({});
  const answer = (_, response) => response.writeHead(200, { etag: '"1"', 'content-length': plain.length }).end(plain);
  let strays = 0;
  const [own, other] = [await serve(t, answer), await serve(t, (...call) => (strays++, answer(...call)))];
  await run(0, 'cat hf://datasets/me/set/a.tar -o o/%d.tar', { HF_ENDPOINT: `http://${own}` });
  const { stderr } = await run(2, 'retry o/%d.tar', { HF_ENDPOINT: `http://${other}` });
  assert.match(stderr, new RegExp(`export HF_ENDPOINT='?http://${own}`));
  await run(0, 'retry o/%d.tar', { HF_ENDPOINT: `http://${own}/`, AWS_ENDPOINT_URL: `http://${other}` });
  const s3 = (host) => ({
    AWS_ENDPOINT_URL: `http://${host}`,
    AWS_ACCESS_KEY_ID: 'a',
    AWS_SECRET_ACCESS_KEY: 'b',
    AWS_EC2_METADATA_DISABLED: 'true',
  });
  await run(0, 'cat s3://lab/a.tar -o s/%d.tar', s3(own));
  await run(2, 'retry s/%d.tar', s3(other));
  const overridden = await run(2, 'retry s/%d.tar', { ...s3(own), AWS_ENDPOINT_URL_S3: `http://${other}` });
  assert.match(overridden.stderr, /"unset AWS_ENDPOINT_URL_S3"/);
  assert.equal(strays, 0);
});
