// For some inputs, another sound file of the same size, which gives another output.
import { mkdirSync, readFileSync, writeFileSync } from 'node:fs';
import { dirname, join } from 'node:path';
import { makeClip } from '../helpers/clips.js';
import { newFolder } from '../helpers/run.js';
import { membersIn, tarOf } from '../helpers/tars.js';

/** A coarser clip in inverted colours, filled up with a `free` box. */
const otherClip = (filter, shape) => (original) => {
  const clip = readFileSync(makeClip(join(newFolder(), 'clip.mp4'), `-c:v libx264 -crf 51 -vf ${filter}`, shape));
  const free = Buffer.alloc(original.length - clip.length);
  free.writeUInt32BE(free.length);
  free.write('free', 4);
  return Buffer.concat([clip, free]);
};

/** Two more entries, in the room of the spaces. No output of the first manifest becomes a stray file. */
function longerManifest(original) {
  const lines = `${original.toString().replaceAll(' ', '')}{"id":98}\n{"id":99}`;
  return `${lines.padEnd(original.length - 1)}\n`;
}

const REPLACERS = {
  'videos/a.mp4': otherClip('scale=480:192,negate', { frames: 40 }),
  'tars/a.tar': async (original) => tarOf((await membersIn(original)).reverse()),
  'files/3.bin': (original) => Buffer.alloc(original.length, 'other'),
  'm.jsonl': longerManifest,
  'set1/videos/eye/chunk-000/file-000.mp4': otherClip('negate', { frames: 70, width: 64, height: 64 }),
  'images/meta/tasks.parquet': (original) =>
    Buffer.from(original.toString('latin1').replaceAll('wave', 'wipe'), 'latin1'),
};

export const replacementOf = (folder, name) => join(folder, 'replacements', name);

export async function makeReplacement(folder, name) {
  const path = replacementOf(folder, name);
  mkdirSync(dirname(path), { recursive: true });
  writeFileSync(path, await REPLACERS[name](readFileSync(join(folder, name))));
}
