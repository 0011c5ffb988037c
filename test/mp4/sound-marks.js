// Videos whose sound marks the time: in the middle of second k there is a beep whose pitch says k.
import assert from 'node:assert/strict';
import { readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { findFfmpeg } from '../../dist/src/video/ffmpeg.js';
import { loadLibav } from '../../dist/src/video/libav/binding.js';
import { cutSound } from '../../dist/src/video/sound/index.js';
import { ffmpeg, makeClip } from '../helpers/clips.js';
import { newFolder } from '../helpers/run.js';

const BEEP_SECONDS = 0.04;
const RATE = 48_000;
export const FPS = 10;
const pitchOf = (number) => 500 + 100 * number;

/** ffmpeg's input of beeps, from the one numbered `first`. */
export function beeps(seconds, { rate = RATE, first = 0 } = {}) {
  const samples = new Int16Array(seconds * rate);
  const half = Math.floor((BEEP_SECONDS * rate) / 2);
  for (let k = 0; k < seconds; k++)
    for (let i = -half; i <= half; i++)
      samples[(k + 0.5) * rate + i] =
        23_000 * Math.cos((Math.PI * i) / half / 2) * Math.sin((2 * Math.PI * pitchOf(first + k) * i) / rate);
  const path = join(newFolder(), 'beeps.raw');
  writeFileSync(path, samples);
  return ['-f', 's16le', '-ar', String(rate), '-i', path];
}

/** Numbered pictures, with the inputs and the encoding that `recipe` adds. */
export function makeVideo(name, recipe, seconds = 8) {
  const path = join(newFolder(), name);
  const pictures = makeClip(`${path}.nut`, '-c:v ffv1', { frames: seconds * FPS, rate: FPS, width: 80, height: 32 });
  ffmpeg(['-i', [pictures], ...recipe, '-threads 1', [path]]);
  return path;
}

export function joined(name, paths) {
  const path = join(newFolder(), name);
  writeFileSync(path, Buffer.concat(paths.map((part) => readFileSync(part))));
  return path;
}

// A worker reads libav's log. Here it would go to stderr.
loadLibav().av?.Log.setLevel(-8);
const program = await findFfmpeg();

export function cut(decoder, source, stretches, format, more = {}) {
  const tools = {
    decoder: decoder === 'libav' ? { name: 'libav' } : { name: 'ffmpeg', ffmpeg: program },
    stallSeconds: 120,
    signal: new AbortController().signal,
    onProgress: () => {},
    allowDamaged: false,
    ...more,
  };
  return cutSound(tools, source, stretches, format, newFolder());
}

const int16 = (bytes) => new Int16Array(Uint8Array.from(bytes).buffer);

/** Any file's sound as ffmpeg decodes it, in one channel unless `shape` says otherwise. */
export const decode = (path, shape = `-ac 1 -ar ${RATE}`) => int16(ffmpeg(['-i', [path], `-vn ${shape} -f s16le -`]));

/** A file that ffmpeg reads. Raw AAC packets go into FLV, after their config. */
export function playable({ path, rate, aac }) {
  if (!aac) return path;
  const tag = (part, bytes, samples) => {
    const head = Buffer.from([8, ...Array(10).fill(0), 0xaf, part]);
    head.writeUIntBE(bytes.length + 2, 1, 3);
    head.writeUIntBE(Math.round((1000 * samples) / rate), 4, 3);
    const tail = Buffer.alloc(4);
    tail.writeUInt32BE(head.length + bytes.length);
    return [head, bytes, tail];
  };
  const bytes = readFileSync(path);
  let at = 0;
  const tags = aac.sizes.flatMap((size, i) => tag(1, bytes.subarray(at, (at += size)), i * aac.packetSamples));
  assert.equal(at, bytes.length);
  const header = Buffer.from('FLV\x01\x04\0\0\0\x09\0\0\0\0', 'latin1');
  writeFileSync(`${path}.flv`, Buffer.concat([header, ...tag(0, aac.config, 0), ...tags]));
  return `${path}.flv`;
}

/** The samples of a WAV file that has the plain header of 44 bytes. */
export const samplesOf = ({ path }) => int16(readFileSync(path).subarray(44));

/** Each beep's number, and the time of its middle. */
export function findBeeps(samples, rate = RATE, channels = 1) {
  const found = [];
  const at = (i) => samples[i * channels] ?? 0;
  for (let i = 0; i < samples.length / channels; i++) {
    if (Math.abs(at(i)) < 3000) continue;
    const span = Array.from(
      { length: Math.round(1.5 * BEEP_SECONDS * rate) },
      (_, j) => i + j - Math.round(rate / 100),
    );
    const sum = (term) => span.reduce((total, j) => total + term(j), 0);
    const power = (k) =>
      Math.hypot(...[Math.sin, Math.cos].map((f) => sum((j) => at(j) * f((2 * Math.PI * pitchOf(k) * j) / rate))));
    const powers = Array.from({ length: 30 }, (_, k) => power(k));
    const time = sum((j) => j * at(j) ** 2) / sum((j) => at(j) ** 2) / rate;
    found.push({ number: powers.indexOf(Math.max(...powers)), time });
    i = span.at(-1);
  }
  return found;
}

/** `timeOf` gives a beep's time from the first picture, or undefined if the video lacks it. */
export function assertInStep(found, { start, seconds }, timeOf, tolerance, label = '') {
  const due = Array.from({ length: 30 }, (_, number) => ({ number, time: timeOf(number) - start }))
    .filter(({ time }) => time > 0 && time < seconds)
    .sort((a, b) => a.time - b.time);
  const say = (list) => list.map(({ number, time }) => `${number}@${time.toFixed(4)}`).join(' ');
  const message = `${label} from ${start}: heard ${say(found)}, and not ${say(due)}`;
  assert.equal(found.length, due.length, message);
  for (const [i, { number, time }] of due.entries())
    assert.ok(found[i].number === number && Math.abs(found[i].time - time) <= tolerance, message);
}
