// Draws docs/scores.png: one fractal at several speeds, exposures and blurs, with the scores that `shots` gives each.
import { execFileSync } from 'node:child_process';
import { mkdtempSync, rmSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import sharp from 'sharp';
import { provideFfmpeg } from './ffmpeg.js';
import { root } from './system.js';

const { drawPreview, shots } = await import('../dist/src/index.js');
const folder = mkdtempSync(join(tmpdir(), 'shardmill-scores-'));
const program = provideFfmpeg();
const ffmpeg = (...args) => execFileSync(program, ['-v', 'error', '-y', ...args], { maxBuffer: 1 << 28 });
const [still, clip, sheet] = ['still.png', 'clip.mp4', 'sheet.png'].map((name) => join(folder, name));
const FRACTAL = 'mandelbrot=size=2560x720:start_scale=0.0006:maxiter=1000';
ffmpeg('-f', 'lavfi', '-i', `${FRACTAL},hue=s=0.4,gblur=sigma=1`, '-frames:v', '1', still);

const moving = (pixels) => `crop=1280:720:t*${pixels}:0`;
const ROWS = {
  motion: [0, 10, 30, 100, 300, 800].map(moving),
  brightness: [0.08, 0.2, 0.4, 0.7, 1, 1.6].map(
    (gain) => `${moving(0)},lutrgb=${['r', 'g', 'b'].map((c) => `${c}=val*${gain}`).join(':')}`,
  ),
  sharpness: [24, 10, 6, 4, 2, 0.1].map((sigma) => `${moving(0)},gblur=sigma=${sigma}`),
};

const rows = [];
for (const [score, recipes] of Object.entries(ROWS)) {
  const cells = [];
  for (const filters of recipes) {
    ffmpeg(
      '-i',
      still,
      '-vf',
      `format=rgb24,loop=24:1,setpts=N/25/TB,${filters},format=yuv420p`,
      '-preset',
      'veryfast',
      clip,
    );
    const [row] = (await shots({ inputs: [clip] })).rows;
    const exposure = "tmix=frames=25,select='eq(n,24)',scale=440:-2";
    const image = ffmpeg('-i', clip, '-vf', exposure, '-frames:v', '1', '-c:v', 'png', '-f', 'image2pipe', '-');
    cells.push({ image, label: `${score} ${row[score]}` });
  }
  rows.push({ cells });
}
const summary = 'Each picture is one second of a shot, exposed as one frame.';
await drawPreview({ source: 'What the scores look like', summary, rows }, sheet);
await sharp(sheet).png({ palette: true }).toFile(join(root, 'docs/scores.png'));
rmSync(folder, { recursive: true });
