// A wrong frame number silently mislabels training data, so this is the test that matters most.
import assert from 'node:assert/strict';
import { join } from 'node:path';
import { test } from 'node:test';
import { frames } from '../../dist/src/index.js';
import { DECODERS, IS_OTHER_FFMPEG } from '../helpers/clips.js';
import { newFolder } from '../helpers/run.js';
import { BY_TIME, clipPath, SPARSE, testSelection } from './pruning-matrix.js';

testSelection(SPARSE, 'six clips', { unprunedPipes: true });
if (IS_OTHER_FFMPEG) testSelection(SPARSE, 'the other clips', { unprunedPipes: true });
else testSelection(BY_TIME, 'six clips');

test('only the groups of pictures that hold a wanted frame are decoded, and only as far as that frame', async () => {
  for (const decoder of DECODERS) {
    const output = join(newFolder(), 'out');
    const report = await frames({ inputs: [clipPath('no_b.mp4')], output, every: 50, decoder });
    // Keyframes are 12 apart: frame 0 needs itself, and frame 50 needs 48 to 50.
    assert.deepEqual([report.frames, report.decodedFrames, report.sourceFrames], [2, 4, 100]);
  }
});
