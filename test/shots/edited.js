// Edited videos for the tests of `clips --shots`. A scene's seed is its name, and each shot has 30 frames.
import { mkdirSync, readFileSync, writeFileSync } from 'node:fs';
import { dirname, join } from 'node:path';
import { newFolder } from '../helpers/run.js';
import { concat, render, scene } from './footage.js';

export const STILL = 9;
const rendered = new Map();

export function edit(...seeds) {
  const shots = () => seeds.map((seed) => scene(seed, 30, { x: seed === STILL ? '0' : '90*t', size: '128:72' }));
  if (!rendered.has(String(seeds))) rendered.set(String(seeds), readFileSync(render(concat(shots()))));
  return rendered.get(String(seeds));
}

/** Writes files below `raw`. */
export function addTo(root, files) {
  for (const [name, content] of Object.entries(files)) {
    mkdirSync(dirname(join(root, 'raw', name)), { recursive: true });
    writeFileSync(join(root, 'raw', name), content);
  }
  return root;
}

export const footage = (files) => addTo(newFolder(), files);

/** Each clip as its video and its first frame. */
export const namesOf = (samples) =>
  [...samples.values()].map(({ json }) => `${json.video} ${json.meta.start_frame}`).sort();
