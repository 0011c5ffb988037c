// Cutting a video's sound: its formats, its choice of track, and damage.
import assert from 'node:assert/strict';
import { readFileSync, writeFileSync } from 'node:fs';
import fc from 'fast-check';
import { FrameTimes } from '../../dist/src/video/select/frame-times.js';
import { Timeline } from '../../dist/src/video/sound/timeline.js';
import { DECODERS, ffmpeg } from '../helpers/clips.js';
import { needsPython, python, SEEDED } from '../helpers/run.js';
import { longTest, test } from '../helpers/suite.js';
import { assertInStep, beeps, cut, decode, findBeeps, makeVideo, playable, samplesOf } from './sound-marks.js';

const plain = (k) => (k < 8 ? k + 0.5 : undefined);
const STRETCHES = [
  { start: 0, seconds: 1.7 },
  { start: 4.3101, seconds: 2.0004 },
];
const aacVideo = () => makeVideo('a.mp4', [beeps(8, { rate: 44_100 }), '-c:v libx264 -g 10 -c:a aac -ac 2']);
const bytesOf = ({ path }) => readFileSync(path);

for (const decoder of DECODERS) {
  const slowTest = decoder === 'libav' ? test : longTest;

  test(`${decoder}: WAV and FLAC are in step, with true headers`, needsPython, async () => {
    const video = aacVideo();
    const waves = await cut(decoder, video, STRETCHES, { codec: 'wav' });
    for (const [i, stretch] of STRETCHES.entries())
      assertInStep(findBeeps(samplesOf(waves[i]), 44_100, 2), stretch, plain, 0.0001);
    const read =
      'import json, sys, wave\nw = wave.open(sys.argv[1])\nprint(json.dumps([*w.getparams()[:4], len(w.readframes(10**6))]))';
    assert.deepEqual(python(read, waves[1].path), [2, 2, 44_100, 88_218, 4 * 88_218]);
    const [flac] = await cut(decoder, video, STRETCHES.slice(1), { codec: 'flac' });
    assert.deepEqual(decode(flac.path, ''), samplesOf(waves[1]));
    assert.equal(bytesOf(flac).readUInt32BE(22), 88_218);
    assert.equal(bytesOf(flac).length, flac.bytes);
  });

  slowTest(
    `${decoder}: AAC plays from time 0 at the nearest rate that it has, and lasts as long as the clip`,
    async () => {
      const [sound] = await cut(decoder, aacVideo(), STRETCHES.slice(1), { codec: 'aac', rate: 30_000, channels: 1 });
      assert.deepEqual([sound.rate, sound.channels], [32_000, 1]);
      assert.equal(sound.aac.sizes.length, 63);
      assertInStep(findBeeps(decode(playable(sound))), STRETCHES[1], plain, 0.0005);
    },
  );

  longTest(`${decoder}: each of many channels stays in its place`, async () => {
    for (const [layout, count] of Object.entries({ '3.0': 3, '5.1(side)': 6, 7.1: 8 })) {
      // The beeps are too high for the channel of low effects, which is the fourth.
      const video = makeVideo('a.mkv', [beeps(2), `-c:v libx264 -af pan=${layout}|c${count - 1}=0.9*c0 -c:a flac`], 2);
      for (const codec of ['aac', 'flac']) {
        const [sound] = await cut(decoder, video, STRETCHES.slice(0, 1), { codec });
        const samples = decode(playable(sound), '');
        const heard = Array.from({ length: count }, (_, c) => findBeeps(samples.subarray(c), 48_000, count).length);
        assert.deepEqual(heard, [...Array(count - 1).fill(0), 2], `${layout} as ${codec}`);
      }
    }
  });

  slowTest(`${decoder}: a clip's bytes do not depend on the other clips`, async () => {
    // An AAC decoder makes this noise anew, from a generator that runs on from packet to packet.
    for (const name of ['a.mp4', 'a.ts']) {
      const video = makeVideo(name, ['-f lavfi -i anoisesrc=d=8:seed=1 -c:v libx264 -g 10 -c:a aac -b:a 32k']);
      const many = Array.from({ length: decoder === 'libav' ? 40 : 9 }, (_, i) => ({
        start: 5 - i / 100,
        seconds: 0.6,
      }));
      const together = await cut(decoder, video, many, { codec: 'wav' });
      const [alone] = await cut(decoder, video, many.slice(1, 2), { codec: 'wav' });
      assert.ok(bytesOf(alone).equals(bytesOf(together[1])));
      assert.ok(together.every((sound) => samplesOf(sound).subarray(-9).some(Boolean)));
    }
  });

  longTest(`${decoder}: the track is the one that ffmpeg plays, and a video may have none`, async () => {
    const tracks = [...[0, 10, 20].map((first) => beeps(2, { first })), '-map 0 -map 1 -map 2 -map 3'];
    for (const marks of ['-disposition:a 0 -disposition:a:1 default', '-disposition:a default']) {
      const video = makeVideo(
        'a.mkv',
        [...tracks, '-c:v libx264 -c:a flac -ac:a:2 2 -default_mode passthrough', marks],
        2,
      );
      const [sound] = await cut(decoder, video, STRETCHES.slice(0, 1), { codec: 'wav', channels: 1 });
      const [{ number }] = findBeeps(decode(video));
      assert.notEqual(number, 0);
      assert.equal(findBeeps(samplesOf(sound))[0].number, number);
    }
    for (const name of ['a.mp4', 'a.ts'])
      assert.equal(await cut(decoder, makeVideo(name, ['-c:v libx264'], 2), STRETCHES, { codec: 'aac' }), undefined);
  });

  slowTest(`${decoder}: damage fails only the clips that have it, unless it is allowed`, async () => {
    const video = aacVideo();
    const bytes = readFileSync(video);
    const packet = ffmpeg(['-i', [video], '-ss 5.48 -map 0:a -c copy -frames:a 1 -f data -']);
    const at = bytes.indexOf(packet);
    writeFileSync(video, bytes.fill(0x55, at, at + packet.length));
    for (const codec of ['wav', 'aac'])
      await assert.rejects(cut(decoder, video, STRETCHES, { codec }), /damaged: its aac sound.* 4\.31 .*--audio none/);
    const [before, damaged] = await cut(decoder, video, STRETCHES, { codec: 'wav' }, { allowDamaged: true });
    assert.equal(before.damage, undefined);
    assert.match(damaged.damage, /cannot be decoded/);
    assert.equal(findBeeps(samplesOf(damaged), 44_100, 2)[0].number, 4);
    assert.equal((await cut(decoder, video, [{ start: 6.2, seconds: 1 }], { codec: 'wav' })).length, 1);
  });

  slowTest(`${decoder}: sound of an unknown codec is no silence`, async () => {
    const video = makeVideo('a.mkv', [beeps(2), '-c:v libx264 -c:a ac3'], 2);
    writeFileSync(video, readFileSync(video, 'latin1').replace('A_AC3', 'A_XYZ'), 'latin1');
    await assert.rejects(cut(decoder, video, STRETCHES, { codec: 'aac' }), /--audio none/);
    const [sound] = await cut(decoder, video, STRETCHES, { codec: 'wav' }, { allowDamaged: true });
    assert.match(sound.damage, /cannot be decoded/);
  });

  longTest(`${decoder}: a transport stream that has lost packets of sound is damaged`, async () => {
    const video = makeVideo('a.ts', [beeps(8), '-c:v libx264 -g 10 -c:a mp2']);
    const bytes = readFileSync(video);
    const packets = Array.from({ length: bytes.length / 188 }, (_, i) => bytes.subarray(188 * i, 188 * (i + 1)));
    const starts = packets.flatMap((packet, i) => (packet.readUInt16BE(1) === 0x4101 ? [i] : []));
    const from = Math.round((starts.length * 5) / 8);
    const kept = packets.filter((packet, i) => i < starts[from] || i >= starts[from + 1] || packet[2] !== 1);
    writeFileSync(video, Buffer.concat(kept));
    const sounds = await cut(decoder, video, STRETCHES, { codec: 'wav' }, { allowDamaged: true });
    assert.deepEqual(
      sounds.map(({ damage }) => damage !== undefined),
      [false, true],
    );
  });
}

if (DECODERS.includes('libav')) {
  test("the source's AAC packets are copied, within half a packet of their time", async () => {
    const video = aacVideo();
    const track = ffmpeg(['-i', [video], '-map 0:a -c copy -f data -']);
    const stretches = [...STRETCHES, { start: 6, seconds: 2 }];
    for (const [i, sound] of (await cut('libav', video, stretches, { codec: 'aac' })).entries()) {
      assert.ok(track.includes(bytesOf(sound)));
      assert.ok(Math.abs(sound.aac.sizes.length - (stretches[i].seconds * 44_100) / 1024) < 1);
      assertInStep(findBeeps(decode(playable(sound))), stretches[i], plain, 0.012);
    }
  });

  longTest('AAC with a gap, or that ends early, is encoded again', async () => {
    const video = makeVideo('a.mkv', [beeps(7), "-c:v libx264 -g 10 -af aselect='not(between(t,2.7,3.1))' -c:a aac"]);
    const stretches = [2, 6].map((start) => ({ start, seconds: 2 }));
    for (const [i, sound] of (await cut('libav', video, stretches, { codec: 'aac' })).entries()) {
      assert.equal(sound.aac.sizes.length, 94);
      assertInStep(findBeeps(decode(playable(sound))), stretches[i], (k) => (k < 7 ? plain(k) : undefined), 0.002);
    }
  });

  longTest('a clip at the end reads no more packets than one near the start', async () => {
    for (const name of ['a.mp4', 'a.mkv']) {
      const video = makeVideo(name, ['-f lavfi -i sine=d=60:r=8000 -c:v libx264 -g 10 -c:a aac'], 60);
      const reads = [0, 0];
      for (const [i, start] of [3, 58].entries())
        await cut('libav', video, [{ start, seconds: 1 }], { codec: 'wav' }, { onProgress: () => reads[i]++ });
      assert.ok(reads[1] > 0 && reads[1] < 2 * reads[0], String(reads));
    }
  });
}

test('sound follows the pictures over any jumps of their timestamps', () => {
  const part = fc.record({ start: fc.integer({ min: 0, max: 6 }), frames: fc.integer({ min: 40, max: 90 }) });
  const check = (parts, lag) => {
    const stated = parts.flatMap(({ start, frames }) => Array.from({ length: frames }, (_, i) => start * 200 + i));
    const timeline = new Timeline(stated[0] / 32);
    for (let i = 0; i < stated.length + lag; i++) {
      if (i < stated.length) timeline.addPicture(stated[i] / 32, (stated[i] - 2) / 32);
      if (i >= lag) timeline.addSound(stated[i - lag] / 32);
    }
    const pictures = new FrameTimes({ tickSeconds: 1 / 32, frameTicks: 1, mayJump: true });
    const timeOf = timeline.follow();
    for (const ticks of stated) assert.equal(timeOf(ticks / 32), pictures.place(ticks) / 32);
  };
  fc.assert(fc.property(fc.array(part, { minLength: 1, maxLength: 6 }), fc.nat(15), check), SEEDED);
});
