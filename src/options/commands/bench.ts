import { BUCKET_ACCESS, INPUTS, SAMPLING } from '../groups.js';
import { png } from '../kinds.js';
import { defineCommand, group } from '../table.js';
import { DECODING, IMAGES } from './frames.js';

export const BENCH = defineCommand({
  name: 'bench',
  summary: 'Measure frame extraction on this machine',
  usage: '$0 bench [VIDEO...]\n\nWith no videos, it makes its own. Nothing is kept.',
  options: {
    inputs: INPUTS.inputs,
    ...BUCKET_ACCESS,
    plot: png('Draw the results into this PNG file', { only: 'cli' }),
    ...group('Which frames', SAMPLING),
    ...IMAGES,
    ...DECODING,
  },
  examples: [['bench videos/*.mp4 --every 4', 'The rate to expect on your own videos']],
});
