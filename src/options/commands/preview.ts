import { DECODER, INPUTS, SAMPLING } from '../groups.js';
import { png, single, whole, words } from '../kinds.js';
import { defineCommand, group } from '../table.js';
import { MANIFEST } from './clips.js';
import { AS_SHOWN, FRAMES } from './frames.js';

export const DEFAULT_ROWS = 24;

const { columns, header, videoRoot, videoTemplate, clampEnd } = MANIFEST;

export const TABLE_ROWS = group('Rows of a table', {
  sort: single('Order the rows by this column, and leave out those with no value in it', { holds: 'text' }),
  rows: whole(1, 100)('Show this many, evenly spread', { shownDefault: String(DEFAULT_ROWS) }),
  columns,
  header,
  videoRoot,
  videoTemplate,
  clampEnd,
  allowDamaged: FRAMES.options.allowDamaged,
  workers: FRAMES.options.workers,
});

export const PREVIEW = defineCommand({
  name: 'preview',
  summary: 'Draw a contact sheet of a video, a table, frames, shards or a dataset',
  usage:
    '$0 preview PATH -o SHEET.png\n\nPATH is a video, a table, a frame tree, a folder of clips, tar shards or a LeRobot\ndataset. Only a sample is read.',
  options: {
    output: png('The picture', { aliases: ['o'], isRequired: true, only: 'cli' }),
    ...INPUTS,
    ...DECODER,
    ...group('Which frames of a video', SAMPLING),
    ...TABLE_ROWS,
    ...group('Images in shards', {
      masks: words('The fields to lay over the picture in colour, or none', { shownDefault: 'by name and kind' }),
      boxes: words('Draw coordinates in JSON, as FIELD:xyxy, xywh, xy or xyv; or none'),
    }),
    ...group('Pictures of a video', AS_SHOWN),
  },
  examples: [
    ['preview clip.mp4 --fps 1 -o sheet.png', 'What "frames --fps 1" would take'],
    ['preview shots.parquet --sort motion -o sheet.png', 'Shots from the stillest to the busiest'],
    ['preview train -o sheet.png', 'Pictures, keys and captions of a few shards'],
  ],
});
