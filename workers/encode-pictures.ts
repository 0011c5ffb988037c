// Stands in for the ffmpeg program in the `lerobot` commands. Its argument is a FramesTask or a PicturesTask as JSON.
// For the second, each picture on stdin follows its length, in 32 bits.
import { readSync, writeSync } from 'node:fs';
import { describeError } from '../src/io/errors.js';
import { loadLibav } from '../src/video/libav/binding.js';
import { encodeFrames, type FramesTask } from '../src/video/libav/frames.js';
import { encodePictures, type PicturesTask } from '../src/video/libav/pictures.js';

/** Undefined at the end of stdin. */
function read(length: number): Buffer | undefined {
  const bytes = Buffer.allocUnsafe(length);
  for (let at = 0, count; at < length; at += count)
    if ((count = readSync(0, bytes, at, length - at, null)) === 0) return;
  return bytes;
}

function* readPictures(): Generator<Buffer> {
  for (let header, picture; (header = read(4)) && (picture = read(header.readUInt32LE()));) yield picture;
}

try {
  const { av, problem } = loadLibav();
  if (!av) throw new Error(problem);
  av.Log.setCallback(() => undefined, { maxLevel: 0 }); // or the encoders' settings would hide our complaint
  const task = JSON.parse(process.argv.at(-1)!) as FramesTask | PicturesTask;
  if ('span' in task) encodeFrames(av, task);
  else encodePictures(av, task, readPictures());
  process.exit(0);
} catch (error) {
  writeSync(2, describeError(error));
  process.exit(1);
}
