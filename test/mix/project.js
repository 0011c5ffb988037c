// For the tests of `-s all` and `--max-size` in `frames` and `clips`. GNU tar reads the outputs.
import assert from 'node:assert/strict';
import { execFileSync } from 'node:child_process';
import { readdirSync, readFileSync, statSync } from 'node:fs';
import { join } from 'node:path';
import { cat } from '../../dist/src/index.js';
import { folderOf } from '../clips/fixtures.js';
import { makeClip, range } from '../helpers/clips.js';
import { list, newFolder } from '../helpers/run.js';

export const video = (frames) => readFileSync(makeClip(join(newFolder(), 'v.mp4'), '-c:v libx264', { frames }));

export async function done(call) {
  const report = await call;
  assert.deepEqual([report.failures, report.ok], [[], true]);
  return report;
}

export const shardsIn = (folder) =>
  list(folder).flatMap((name) => (/^[^.].*\.tar(\.gz)?$/.test(name) ? join(folder, name) : []));

const tar = (...args) => execFileSync('tar', ['--exclude=*.__source__', ...args], { maxBuffer: 1 << 28 });
export const namesIn = (shards) => shards.flatMap((shard) => tar('-tf', shard).toString().split('\n').slice(0, -1));

/** The members' names and data, in order. */
export const contentOf = (shards) => ({
  names: namesIn(shards),
  data: Buffer.concat(shards.map((shard) => tar('-xOf', shard))).toString('latin1'),
});

export async function mixedByCat(archive, mixing) {
  const output = join(newFolder(), 'mixed.tar');
  await done(cat({ inputs: [archive], output, ...mixing }));
  return contentOf([output]);
}

/** What `cat` makes of the command's single archive, which is what a pipe carries. */
export async function throughCat(command, options, mixing) {
  const output = join(newFolder(), 'all.tar');
  await done(command({ ...options, output }));
  return mixedByCat(output, mixing);
}

/** The size of the files that wait on a shelf below a folder. */
export const shelvedBytes = (folder) =>
  readdirSync(folder, { recursive: true, withFileTypes: true })
    .filter((entry) => entry.isFile() && /shelf/.test(entry.parentPath) && !entry.name.endsWith('.json'))
    .reduce((sum, entry) => sum + statSync(join(entry.parentPath, entry.name)).size, 0);

export const SHUFFLE = { shuffle: 'all', seed: 7 };
export const QUICK = { workers: 1, fsync: false };
export const threeVideos = () => folderOf({ 'a.mp4': video(12), 'b.mp4': video(16), 'c.mp4': video(20) });
export const videosIn = (out) => [...new Set(namesIn(shardsIn(out)).map((name) => name[0]))].sort().join('');

export function project(more) {
  const [input, out] = [threeVideos(), newFolder()];
  const output = join(out, '%03d.tar');
  return {
    input,
    out,
    output,
    options: { ...QUICK, inputs: [input], output, videosPerShard: 2, maxSize: 20_000, ...SHUFFLE, ...more },
  };
}

/** The members that videos of these lengths give, in order. */
export const namesFor = (lengths) =>
  Object.entries(lengths).flatMap(([name, frames]) =>
    range(0, frames, 4).flatMap((frame) =>
      ['jpg', 'json'].map((field) => `${name}/${String(frame).padStart(5, '0')}.${field}`),
    ),
  );
