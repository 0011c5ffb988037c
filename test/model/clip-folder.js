// The rules for a folder of clips, in which users write the texts too.
import assert from 'node:assert/strict';
import { readFileSync, writeFileSync } from 'node:fs';
import { basename } from 'node:path';
import { clipsInFolder, filesIn, rowsIn } from './outputs.js';

export const describeClipFolder = () => clipsInFolder().map(({ pictures }) => pictures);

/** Notes each text of the user's with the pictures that it describes. */
export function editText(project) {
  const clip = project.pick(clipsInFolder());
  if (!clip) return undefined;
  const text = `mine ${project.count()}`;
  const texts = (project.notes.texts ??= new Map());
  texts.delete(clip.text);
  texts.set(text, { pictures: clip.pictures, path: clip.path });
  writeFileSync(clip.textPath, text);
  return clip.textPath;
}

export function checkClipFolder({ state, scenario, notes, has }) {
  const clips = clipsInFolder();
  assert.deepEqual(
    rowsIn('out/metadata.jsonl').map((row) => [row.file_name, row.caption]),
    clips.map(({ path, text }) => [basename(path), text]),
    'the table is unlike the folder',
  );
  assert.equal(filesIn('out', /\.txt$/).length, clips.length, 'a text has no clip');
  const aside = filesIn('out.job/set-aside').map((path) => readFileSync(path, 'utf8'));
  for (const [text, { pictures, path }] of notes.texts ?? []) {
    const holder = clips.find((clip) => clip.text === text);
    assert.ok(holder ?? aside.includes(text), `the user's text "${text}" is lost`);
    assert.equal(holder?.pictures ?? pictures, pictures, `the user's text "${text}" is beside other pictures`);
    const same = clips.find((clip) => clip.path === path && clip.pictures === pictures);
    assert.ok(holder || !same || notes.texts.has(same.text), `the user's text "${text}" has left its clip`);
  }
  const captions = new Set(state.sources.flatMap((source) => scenario.captions(source, state).map(String)));
  for (const { pictures, text } of clips)
    if (has(pictures.split(' ')[0]) && !notes.texts?.has(text))
      assert.ok(captions.delete(String([pictures, text])), `${pictures} has the caption "${text}"`);
}
