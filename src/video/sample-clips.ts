// Makes clips for people who have none at hand.
import { copyFileSync } from 'node:fs';
import { join } from 'node:path';
import { runProgram } from '../io/child.js';
import { describeChildFailure } from '../io/faults.js';
import type { Ffmpeg } from './ffmpeg.js';

/** Writes `count` copies of a 5-second 720p clip. Grain makes it cost about as much to decode as camera footage. */
export async function makeSampleClips(ffmpeg: Ffmpeg, folder: string, count: number): Promise<string[]> {
  const paths = Array.from({ length: count }, (_, i) => join(folder, `clip_${i}.mp4`));
  const source =
    '-v error -y -f lavfi -i testsrc2=size=1280x720:rate=30:duration=5,noise=alls=6:allf=u -pix_fmt yuv420p';
  let complaint = '';
  for (const codec of ['-c:v libx264 -preset veryfast -x264-params b-adapt=0', '-c:v mpeg4 -q:v 4']) {
    const { failure, stderr } = await runProgram(ffmpeg.path, [...`${source} ${codec}`.split(' '), `file:${paths[0]}`]);
    if (!failure) {
      for (const path of paths.slice(1)) copyFileSync(paths[0], path);
      return paths;
    }
    complaint = `${describeChildFailure(failure)}: ${stderr}`;
  }
  throw new Error(`cannot make sample clips: ffmpeg ${complaint}`);
}
