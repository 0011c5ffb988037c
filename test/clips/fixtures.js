import assert from 'node:assert/strict';
import { mkdirSync, readFileSync, writeFileSync } from 'node:fs';
import { dirname, join } from 'node:path';
import { clips, frames } from '../../dist/src/index.js';
import { ffmpeg, makeClip, psnr } from '../helpers/clips.js';
import { newFolder } from '../helpers/run.js';
import { samplesIn } from '../helpers/samples.js';

/** 60 frames at 30 a second. */
export const CLIP = makeClip(join(newFolder(), 'clip.mp4'));
export const BYTES = readFileSync(CLIP);

export function folderOf(files) {
  const folder = newFolder();
  for (const [name, content] of Object.entries(files)) {
    mkdirSync(dirname(join(folder, name)), { recursive: true });
    writeFileSync(join(folder, name), content);
  }
  return folder;
}

export async function run(options, command = clips) {
  const output = join(newFolder(), 'out.tar');
  const notices = [];
  const report = await command({ output, workers: 1, onNotice: (notice) => notices.push(notice), ...options });
  const samples = report.ok ? await samplesIn(output) : undefined;
  return { report, samples, notices: notices.join('\n'), cause: report.failures[0]?.cause };
}

/** `waysOf` gives the decoders and formats to try for each case, by its number. */
export async function checkCrops(waysOf) {
  const video = join(newFolder(), 'v.mp4');
  ffmpeg(['-f lavfi -i testsrc=s=150x90:d=0.1 -vf hue=s=0.3 -pix_fmt yuv420p -crf 5', [video]]);
  const cases = [
    [{ crop: { width: 64, height: 48 } }, 'crop=64:48:43:21'],
    [{ shortSide: 60, crop: { width: 60, height: 60 } }, 'scale=100:60,crop=60:60:20:0'],
    [{ size: { width: 75, height: 75 }, pad: true }, 'scale=75:45,format=rgb24,pad=75:75:0:15'],
    [{ crop: { width: 100, height: 101 }, pad: true }, 'crop=100:90:25:0,pad=100:101:0:5'],
  ];
  for (const [i, [options, filters]] of cases.entries()) {
    const expected = ffmpeg(['-i', [video], `-frames:v 1 -vf format=rgb24,${filters},format=gray -f rawvideo -`]);
    for (const [decoder, format] of waysOf(i)) {
      const { samples } = await run({ inputs: [video], count: 1, decoder, format, ...options }, frames);
      const picture = samples.get('v/00000')[format];
      const gray = ffmpeg(['-f image2pipe -i - -vf format=gray -f rawvideo -'], picture);
      assert.ok(psnr(gray, expected) > 32, `${filters} ${decoder} ${format}: ${psnr(gray, expected)}`);
    }
  }
}
