// Sound streams of odd kinds, which each decoder must get right.
import assert from 'node:assert/strict';
import { readFileSync, writeFileSync } from 'node:fs';
import { basename, extname, join } from 'node:path';
import { test } from 'node:test';
import sharp from 'sharp';
import { frames } from '../../dist/src/index.js';
import {
  ffmpeg,
  frameNumbers,
  IS_OTHER_FFMPEG,
  makeClip,
  numbersInFolder,
  PASSTHROUGH,
  range,
} from '../helpers/clips.js';
import { hashTree, list, needsShared, newFolder, readJournals, shared } from '../helpers/run.js';

const X265 = '-c:v libx265 -x265-params log-level=none:scenecut=0:open-gop=0';
const stem = (name) => basename(name, extname(name));
const bytesOf = (name, ...args) => readFileSync(makeClip(join(newFolder(), name), ...args));

/** Makes each input once, for both decoders. */
function folderOf(makeFiles) {
  let folder;
  return () => {
    if (folder) return folder;
    folder = newFolder();
    for (const [name, bytes] of Object.entries(makeFiles(folder) ?? {})) writeFileSync(join(folder, name), bytes);
    return folder;
  };
}

/** H.264's message, for luma. The grain is seeded by each picture's place since the first. */
function filmGrainUnit() {
  const bits = `0 00 0 00 0011 100 00000000 010 00000000 11111111 000000011001000 000010000 000010000 010 1`.replaceAll(
    ' ',
    '',
  );
  const payload = bits.padEnd(8 * Math.ceil(bits.length / 8), '0').match(/.{8}/g);
  return Buffer.from([0, 0, 0, 1, 6, 19, payload.length, ...payload.map((byte) => parseInt(byte, 2)), 0x80]);
}

const withFacts = folderOf((folder) => {
  const plain = bytesOf('a.h264', '-c:v libx264 -g 20 -bf 0');
  let grainy = plain.toString('latin1');
  for (const slice of ['\0\0\x01\x65', '\0\0\x01\x41'])
    grainy = grainy.split(slice).join(filmGrainUnit().toString('latin1') + slice);
  ffmpeg(['-f h264 -i - -c copy', [join(folder, 'a_grainy.mp4')]], Buffer.from(grainy, 'latin1'));
  ffmpeg(['-f h264 -i - -c copy', [join(folder, 'b_clean.mp4')]], plain);
  makeClip(join(folder, 'cropped.mp4'), '-c:v libx264 -g 20 -bsf:v h264_metadata=crop_right=0', { width: 170 });
});

const FLAT = '-f lavfi -i color=0x20c040:s=64x64:r=10:d=0.3,format=rgb24';
const withColours = folderOf((folder) => {
  const tags = '-colorspace bt709 -color_primaries bt709 -color_trc bt709';
  for (const [name, codec] of Object.entries({ 'qtrle.mov': 'qtrle -movflags write_colr', 'ffv1.mkv': 'ffv1' }))
    ffmpeg([FLAT, `-c:v ${codec} ${tags}`, [join(folder, name)]]);
  const part = (matrix, tag) =>
    ffmpeg([FLAT, `-vf scale=out_color_matrix=${matrix},format=yuv420p -c:v libx264 -colorspace ${tag} -f h264 -`]);
  const changing = Buffer.concat([part('bt709', 'bt709'), part('bt601', 'smpte170m')]);
  return { 'changing.h264': changing };
});

const joined = folderOf(() => {
  const cut = newFolder();
  makeClip(join(cut, '%d.ts'), '-c:v libx264 -g 30 -sc_threshold 0 -f segment -segment_time 0.9');
  const whole = bytesOf('a.ts', '-c:v libx264');
  return {
    'segments.ts': Buffer.concat(list(cut).map((name) => readFileSync(join(cut, name)))),
    'twice.ts': Buffer.concat([whole, whole]),
  };
});

/** Keyframes are 20 apart, and each recording starts at frame 7. */
const lateStarts = folderOf((folder) => {
  for (const [name, encoding] of Object.entries({
    'h264.ts': '-c:v libx264 -sc_threshold 0',
    'h264_mkv.mkv': '-c:v libx264 -sc_threshold 0',
    'hevc.ts': X265,
    'mpeg2.ts': '-c:v mpeg2video -q:v 3 -sc_threshold 1000000000',
    'mpeg4.mkv': '-c:v mpeg4 -q:v 3 -sc_threshold 1000000000',
    'mpeg4_b.avi': '-c:v mpeg4 -bf 1 -q:v 3 -sc_threshold 1000000000',
    'vp8.webm': '-c:v libvpx -deadline realtime -keyint_min 20',
    'vp9.webm': '-c:v libvpx-vp9 -deadline realtime -cpu-used 8 -keyint_min 20',
  })) {
    const whole = makeClip(join(newFolder(), name), `-g 20 -bf 0 ${encoding}`);
    ffmpeg(['-i', [whole], '-ss 0.22 -c copy -copyinkf', [join(folder, name)]]);
  }
});

const extractWith = (decoder) => async (inputs, options) => {
  const output = join(newFolder(), 'out');
  const report = await frames({ inputs, output, decoder, every: 1, workers: 1, ...options });
  assert.deepEqual(report.failures, []);
  const results = Object.fromEntries(readJournals(`${output}.job`).map(({ id, result }) => [id, result]));
  return { ...report, results };
};

export function testStreams(decoder) {
  const extract = extractWith(decoder);

  test(`${decoder}: what only a header or a skipped packet states reaches a pruned decode, and no other video`, async () => {
    const [pruned, full] = await Promise.all(
      [true, false].map((prune) => extract([withFacts()], { every: 15, start: 0.4, prune })),
    );
    const hashes = hashTree(pruned.output);
    assert.deepEqual(hashes, hashTree(full.output));
    const alone = await extract([join(withFacts(), 'b_clean.mp4')], { every: 15, start: 0.4 });
    assert.equal(hashes['b_clean/00045.jpg'], hashTree(alone.output)['b_clean/00045.jpg']);
    if (!IS_OTHER_FFMPEG) assert.notEqual(hashes['a_grainy/00045.jpg'], hashes['b_clean/00045.jpg']);
    assert.equal(pruned.results.cropped.width, 170);
  });

  test(`${decoder}: colours follow no tag that does not apply, in any image format`, async () => {
    for (const format of ['jpg', 'png', 'webp']) {
      const { output } = await extract([join(withColours(), '*.{mov,mkv,h264}')], { format });
      const images = Object.keys(hashTree(output));
      assert.equal(images.length, 12);
      for (const image of images) {
        const rgb = [...(await sharp(join(output, image)).raw().toBuffer()).subarray(0, 3)];
        assert.ok(
          [32, 192, 64].every((value, i) => Math.abs(rgb[i] - value) <= 5),
          `${image}: ${rgb}`,
        );
      }
    }
  });

  test(`${decoder}: transport streams that were joined with cat are sound, and their times run on`, async () => {
    const { output, results } = await extract([joined()]);
    assert.deepEqual(await numbersInFolder(join(output, 'segments')), range(0, 60));
    assert.deepEqual(await numbersInFolder(join(output, 'twice')), [...range(0, 60), ...range(0, 60)]);
    assert.deepEqual(
      results.twice.timestamps.map((seconds) => Math.round(30 * seconds)),
      range(0, 120),
    );
  });

  test(`${decoder}: a transport stream that has lost packets is damaged`, async () => {
    const [bytes, path] = [bytesOf('a.ts', '-c:v libx264 -crf 10'), join(newFolder(), 'a.ts')];
    const middle = 188 * Math.floor(bytes.length / 376);
    writeFileSync(path, Buffer.concat([bytes.subarray(0, middle), bytes.subarray(middle + 188 * 21)]));
    const { failures } = await frames({ inputs: [path], output: join(newFolder(), 'out'), decoder, workers: 1 });
    assert.match(failures[0].cause, /damaged/);
  });

  test(`${decoder}: a recording that starts between keyframes gives its sound frames, and says so`, async () => {
    const { output, warnings } = await extract([lateStarts()]);
    for (const name of list(lateStarts())) {
      assert.deepEqual(await numbersInFolder(join(output, stem(name))), range(20, 60), name);
      const said = warnings.filter(({ source }) => basename(source) === name).map(({ message }) => message);
      assert.match(said.join(), /^it starts between keyframes.*left out$/, name);
    }
  });

  test(`${decoder}: dropped frames, hidden frames and a pixel shape that only the bitstream states`, async () => {
    const folder = newFolder();
    makeClip(join(folder, 'dropped.avi'), `-c:v libx264 -vf select=not(between(n\\,20\\,30)) ${PASSTHROUGH}`);
    const copy = (from, before, after, name) =>
      ffmpeg([before, '-i', [from], `-c copy ${after}`, [join(folder, name)]]);
    copy(
      makeClip(join(newFolder(), 'a.mp4'), '-vf setsar=1'),
      '',
      '-bsf:v h264_metadata=sample_aspect_ratio=3/2',
      'wide.ts', // MKV would state the square pixels of its source, and overrule the bitstream
    );
    if (!IS_OTHER_FFMPEG)
      copy(makeClip(join(newFolder(), 'a.mp4'), '-c:v libaom-av1 -cpu-used 8 -g 20'), '-ss 1', '', 'edited.mp4');
    const { output, results, warnings } = await extract([folder]);
    const shown = await numbersInFolder(join(output, 'dropped'));
    assert.deepEqual(
      results.dropped.timestamps.map((seconds) => Math.round(30 * seconds)).slice(20, 40),
      shown.slice(20, 40),
    );
    if (!IS_OTHER_FFMPEG) assert.deepEqual(await numbersInFolder(join(output, 'edited')), range(30, 60));
    assert.match(warnings.find(({ source }) => source.endsWith('wide.ts')).message, /240x64/);
  });

  test(`${decoder}: a raw stream's times start at zero, and a guessed rate is mentioned`, async () => {
    const folder = newFolder();
    makeClip(join(folder, 'timed.h264'), '-c:v libx264', { frames: 70 });
    makeClip(join(folder, 'untimed.h265'), `${X265}:vui-timing-info=0`);
    const { output, warnings } = await extract([folder], { every: undefined, fps: 1, extensions: ['h264', 'h265'] });
    assert.deepEqual(frameNumbers(join(output, 'timed')), [0, 30, 60]);
    assert.deepEqual(
      warnings.filter(({ message }) => message.includes('frame rate')).map(({ source }) => basename(source)),
      ['untimed.h265'],
    );
  });
}

export function testPublicFiles(decoder) {
  const extract = extractWith(decoder);
  test(`${decoder}: public files from many makers have the expected count and size`, needsShared, async () => {
    const expected = Object.entries(JSON.parse(readFileSync(shared('data/video/wild/expected.json'))));
    const { results } = await extract(
      expected.map(([name]) => shared(`data/video/wild/${name}`)),
      { every: 10, workers: 2 },
    );
    for (const [name, { frames: count, width, height }] of expected) {
      const result = results[stem(name)];
      assert.deepEqual(
        [result.frames, result.sourceFrames, result.width, result.height],
        [range(0, count, 10), count, width, height],
        name,
      );
    }
  });
}
