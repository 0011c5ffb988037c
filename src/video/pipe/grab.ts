// Takes a few frames by their times. Seeking is only trusted for videos with a constant rate and no edits.
import { buffer } from 'node:stream/consumers';
import { readTail, startChild } from '../../io/process/child.js';
import { describeChildFailure } from '../../io/faults.js';
import type { Ffmpeg } from '../ffmpeg.js';

/** The first frame at or after each time, as a PNG that fits into a square of this side. */
export async function grabFrames(
  ffmpeg: Ffmpeg,
  path: string,
  seconds: readonly number[],
  side: number,
): Promise<Buffer[]> {
  const inputs = seconds.flatMap((time) => [
    '-ss',
    Math.max(0, time).toFixed(6),
    '-threads',
    '1',
    '-i',
    `file:${path}`,
  ]);
  const scale = `scale='min(iw,${side})':'min(ih,${side})':force_original_aspect_ratio=decrease`;
  const graph = [
    ...seconds.map((_, i) => `[${i}:v]trim=end_frame=1,${scale},format=rgb24[f${i}]`),
    `${seconds.map((_, i) => `[f${i}]`).join('')}concat=n=${seconds.length},settb=1/25,setpts=N`,
  ];
  const output = ['-filter_complex', graph.join(';'), '-r', '25', '-c:v', 'png', '-f', 'image2pipe', 'pipe:1'];
  const child = startChild(ffmpeg.path, ['-v', 'error', '-nostdin', ...inputs, ...output], {
    stdio: ['ignore', 'pipe', 'pipe'],
  });
  const [bytes, complaint, failure] = await Promise.all([
    buffer(child.process.stdout!),
    readTail(child.process.stderr),
    child.ended,
  ]);
  const pictures = bytes
    .toString('latin1')
    .split(/(?=\x89PNG\r\n)/)
    .filter(Boolean)
    .map((text) => Buffer.from(text, 'latin1'));
  if (failure || pictures.length < seconds.length)
    throw new Error(
      `cannot read ${path}: ffmpeg ${failure ? describeChildFailure(failure) : 'found too few frames'} (${complaint.trim().split('\n').at(-1)})`,
    );
  return pictures;
}
