import { DECODER, INPUTS, SAMPLING } from '../groups.js';
import { png } from '../kinds.js';
import { defineCommand, group } from '../table.js';
import { AS_SHOWN } from './frames.js';

export const PREVIEW = defineCommand({
  name: 'preview',
  summary: 'Draw a contact sheet of a video, frames, shards or a dataset',
  usage:
    '$0 preview PATH -o SHEET.png\n\nPATH is a video, a frame tree, tar shards or a LeRobot dataset. Only a sample is read.',
  options: {
    output: png('The picture', { aliases: ['o'], isRequired: true, only: 'cli' }),
    ...INPUTS,
    ...DECODER,
    ...group('Which frames of a video', SAMPLING),
    ...group('Pictures of a video', AS_SHOWN),
  },
  examples: [
    ['preview clip.mp4 --fps 1 -o sheet.png', 'What "frames --fps 1" would take'],
    ['preview train -o sheet.png', 'Pictures, keys and captions of a few shards'],
  ],
});
