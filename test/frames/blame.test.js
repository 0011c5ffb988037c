// Only a video's own faults may be skipped, so each failure must say whose it is.
import assert from 'node:assert/strict';
import { readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { loadAddon } from '../../dist/src/image/addon.js';
import { faultOf } from '../../dist/src/io/faults.js';
import { ImageEncoder } from '../../dist/src/video/consume/encoder.js';
import { Extractor } from '../../dist/src/video/extractor.js';
import { findFfmpeg } from '../../dist/src/video/ffmpeg.js';
import { PipeDecoder } from '../../dist/src/video/pipe/decoder.js';
import { FFMPEG, ffmpeg, makeClip } from '../helpers/clips.js';
import { newFolder, writeScript } from '../helpers/run.js';
import { longTest, test } from '../helpers/suite.js';

const at = (name) => join(newFolder(), name);
const written = (name, bytes) => [at(name)].map((path) => (writeFileSync(path, bytes), path))[0];
const clip = makeClip(at('clip.mp4'));
const real = await findFfmpeg(FFMPEG);
const fake = (body) => ({ ffmpeg: { ...real, path: writeScript(at('ffmpeg'), body) } });
const complains = (words, status) => fake(`echo '[error] ${words}' >&2; exit ${status}`);

async function extract(
  source,
  { ffmpeg: program = real, stallSeconds = 60, image, ...settings } = {},
  write = () => {},
) {
  const extractor = new Extractor(
    {
      selection: { sampling: { by: 'every', step: 20 }, startSeconds: 0 },
      prune: true,
      allowDamaged: false,
      ...settings,
    },
    new PipeDecoder({ ffmpeg: program, stallSeconds, signal: new AbortController().signal }),
  );
  const encoder = new ImageEncoder(
    { format: 'jpg', quality: 90, matrix: 'auto', toneMap: true, ...image },
    loadAddon().addon,
  );
  return extractor.extract(source, () => encoder.consumer(write));
}

const faultFrom = (...args) => extract(...args).then(() => assert.fail('it worked'), faultOf);

test("a video's faults are the input's", async () => {
  const audio = at('audio.mp4');
  ffmpeg(['-f lavfi -i sine=d=0.2', [audio]]);
  for (const args of [
    [at('missing.mp4')],
    [newFolder()],
    [written('empty.mp4', '')],
    [written('Too many open files.avi', 'not a video, just some words')],
    [written('cut.mp4', readFileSync(clip).subarray(0, 2000))],
    [audio],
    [clip, { selection: { sampling: { by: 'keyframes' }, startSeconds: 1000 } }],
    [clip, { image: { format: 'jpg', shortSide: 16_383 } }],
    [clip, { ...fake('exec sleep 600'), stallSeconds: 0.2 }],
    [clip, complains('Invalid data found when processing input', 183)],
  ]) {
    const { blame, message } = await faultFrom(...args);
    assert.equal(blame, 'input', message);
  }
});

test("a killed, missing or starved ffmpeg and a failed write are the machine's", async () => {
  const tooLarge = Object.assign(new Error('file too large'), { code: 'EFBIG', syscall: 'write' });
  for (const args of [
    [{ ffmpeg: { ...real, path: at('missing') } }],
    [complains('a harmless error', 255)],
    [complains('a harmless error', 137)],
    [complains('file:/a.mp4: Too many open files', 1)],
    [{}, () => assert.fail(tooLarge)],
  ]) {
    const { blame, message } = await faultFrom(clip, ...args);
    assert.equal(blame, 'machine', message);
  }
  const { blame, child } = await faultFrom(clip, fake('kill -s XFSZ $$'));
  assert.deepEqual([blame, child], ['machine', { signal: 'SIGXFSZ' }]);
});

longTest('a video in a span of a file gives what it gives by itself', async () => {
  const padding = Buffer.alloc(1536, 'x');
  const inSpan = (bytes) => ({
    path: written('all.tar', Buffer.concat([padding, bytes, padding])),
    offset: padding.length,
    size: bytes.length,
  });
  for (const path of [clip, ...['a.mkv', 'a.avi', 'a.ts'].map((name) => makeClip(at(name)))]) {
    for (const prune of [true, false])
      assert.deepEqual(await extract(inSpan(readFileSync(path)), { prune }), await extract(path, { prune }));
  }
  const { blame, message } = await faultFrom(inSpan(Buffer.from('not a video, just some words')));
  assert.equal(blame, 'input');
  assert.doesNotMatch(message, /: subfile/);
});
