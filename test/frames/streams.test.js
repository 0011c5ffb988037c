// Streams of odd kinds with the default decoder. streams.full.js has the other.
import assert from 'node:assert/strict';
import { join } from 'node:path';
import { test } from 'node:test';
import sharp from 'sharp';
import { frames } from '../../dist/src/index.js';
import { DECODERS, IS_OTHER_FFMPEG, makeClip } from '../helpers/clips.js';
import { newFolder } from '../helpers/run.js';
import { testStreams } from './stream-cases.js';

testStreams(DECODERS[0]);

test(
  'a rotation that only the first packet states turns the frames of a pruned decode too',
  { skip: IS_OTHER_FFMPEG },
  async () => {
    const folder = newFolder();
    const clip = makeClip(
      join(folder, 'a.mp4'),
      '-c:v libx264 -g 20 -bsf:v h264_metadata=display_orientation=insert:rotate=90',
    );
    await frames({ inputs: [clip], output: join(folder, 'out'), every: 45, start: 1, decoder: 'libav', workers: 1 });
    const { width, height } = await sharp(join(folder, 'out/a/00045.jpg')).metadata();
    assert.deepEqual([width, height], [64, 160]);
  },
);
