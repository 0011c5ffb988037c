// Draws docs/sheet.png: the preview of what the README's command makes of an edited video of drawn landscapes.
import { execFileSync } from 'node:child_process';
import { mkdirSync, mkdtempSync, rmSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import sharp from 'sharp';
import { provideFfmpeg } from './ffmpeg.js';
import { root } from './system.js';

const [WIDTH, HEIGHT] = [2000, 480];
const SCENES = [
  { sky: ['#3b2a6b', '#ffb36b'], sun: '#fff1c1', ridges: ['#b8657a', '#7d4270', '#4a2a58', '#21163a'], seconds: 5.2 },
  { sky: ['#3f97e0', '#e3f4ff'], sun: '#ffffff', ridges: ['#9cc3d9', '#5fa08a', '#3b7d4f', '#1d4d2e'], seconds: 3.2 },
  { sky: ['#f2c879', '#fff3d6'], sun: '#e8552d', ridges: ['#eab676', '#d98e4a', '#b5622f', '#73351c'], seconds: 4.2 },
];

function landscape({ sky, sun, ridges }, seed) {
  const shapes = ridges.map((colour, layer) => {
    const wave = (x, k) => (Math.sin((x * 2.1 ** k) / (190 - 25 * seed) + 7 * layer + 3 * k * seed) * 42) / 1.9 ** k;
    const heightAt = (x) => [0, 1, 2, 3, 4].reduce((y, k) => y + wave(x, k), 200 + 70 * layer);
    const points = Array.from({ length: WIDTH / 4 + 1 }, (_, i) => `${4 * i},${heightAt(4 * i)}`);
    return `<polygon fill="${colour}" points="0,${HEIGHT} ${points.join(' ')} ${WIDTH},${HEIGHT}"/>`;
  });
  return `<svg width="${WIDTH}" height="${HEIGHT}">
    <linearGradient id="sky" x2="0" y2="0.5"><stop stop-color="${sky[0]}"/><stop offset="1" stop-color="${sky[1]}"/></linearGradient>
    <rect width="100%" height="100%" fill="url(#sky)"/><circle cx="740" cy="110" r="48" fill="${sun}"/>${shapes.join('')}</svg>`;
}

const cwd = mkdtempSync(join(tmpdir(), 'shardmill-sheet-'));
const run = (program, ...args) => execFileSync(program, args, { cwd, stdio: 'inherit' });
const shardmill = (...args) => run(process.execPath, join(root, 'bin/shardmill.cjs'), ...args);
for (const [i, scene] of SCENES.entries()) await sharp(Buffer.from(landscape(scene, i))).toFile(join(cwd, `${i}.png`));
const pans = SCENES.map(
  ({ seconds }, i) =>
    `movie=${i}.png,format=yuv420p,loop=${Math.round(24 * seconds)}:1,settb=1/24,setpts=N,fps=24,crop=854:480:t*130:0[s${i}];`,
);
const graph = `${pans.join('')}${SCENES.map((_, i) => `[s${i}]`).join('')}concat=n=${SCENES.length}`;
mkdirSync(join(cwd, 'raw'));
run(provideFfmpeg(), '-v', 'error', '-filter_complex', graph, '-preset', 'veryfast', 'raw/film.mp4');
shardmill('clips', 'raw/', '--shots', '--where', 'motion > 0.5 && !duplicate_of', '--for', 'wan', '-o', 'data/');
shardmill('preview', 'data', '-o', 'sheet.png');
await sharp(join(cwd, 'sheet.png')).png({ palette: true }).toFile(join(root, 'docs/sheet.png'));
rmSync(cwd, { recursive: true });
