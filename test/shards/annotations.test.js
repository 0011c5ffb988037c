// What lies on an image's pixels moves with them, or the command stops. Here 120x80 is halved.
import assert from 'node:assert/strict';
import { readdirSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { test } from 'node:test';
import sharp from 'sharp';
import { cat, readSamples, RefusedError } from '../../dist/src/index.js';
import { newFolder } from '../helpers/run.js';
import { tarOf } from '../helpers/tars.js';

const blank = () => sharp({ create: { width: 120, height: 80, channels: 3, background: 'teal' } });
const jpg = await blank().jpeg().toBuffer();

async function halve(fields, options, folder = newFolder()) {
  const [input, output] = ['in.tar', options?.maxCount ? '%d.tar' : 'out.tar'].map((name) => join(folder, name));
  writeFileSync(input, await tarOf(Object.entries({ jpg, ...fields }).map(([name, data]) => [`a.${name}`, data])));
  const { failures } = await cat({ inputs: [input], output, shortSide: 40, fsync: false, ...options });
  if (failures.length > 0) throw new Error(failures[0].cause);
  for await (const sample of readSamples({ inputs: [output] })) return sample.fields;
}

const moved = async (json, boxes) => JSON.parse((await halve({ json: JSON.stringify(json) }, { boxes })).json);

test('boxes in other spellings are refused without --boxes, and move with it', async () => {
  for (const [before, after] of [
    [
      { XMin: 2, YMin: 4, XMax: 6, YMax: 8 },
      { XMin: 1, YMin: 2, XMax: 3, YMax: 4 },
    ],
    [
      { xmin: '2', ymin: '4', xmax: '6', ymax: '8' },
      { xmin: '1', ymin: '2', xmax: '3', ymax: '4' },
    ],
    [
      { bbox_x1: 2, bbox_y1: 4, bbox_x2: 6, bbox_y2: 8 },
      { bbox_x1: 1, bbox_y1: 2, bbox_x2: 3, bbox_y2: 4 },
    ],
  ]) {
    await assert.rejects(moved({ o: before }), RefusedError);
    assert.deepEqual(await moved({ o: before }, 'o:xyxy'), { o: after });
  }
  for (const o of [
    { cx: 9, cy: 9, w: 2, h: 2 },
    { size: [80, 120], counts: 'x' },
  ]) {
    await assert.rejects(moved({ o }), RefusedError);
    await assert.rejects(moved({ o }, 'o:xywh'), /cannot be moved/);
  }
  await assert.rejects(moved({ o: [{ x: 2, y: 2, w: 2, h: 2, polygon: [2, 4] }] }, 'o:xywh'), /o\.polygon/);
});

test('a box of the whole image in shares, and a point that is not labelled, stay', async () => {
  assert.deepEqual(await moved({ bbox: [0, 0, 1, 1] }), { bbox: [0, 0, 1, 1] });
  assert.deepEqual(await moved({ bbox: [0, 0, 1, 1] }, 'bbox:xyxy'), { bbox: [0, 0, 1, 1] });
  assert.deepEqual(await moved({ joints: [-1, -1, 8, 6] }, 'joints:xy'), { joints: [-1, -1, 4, 3] });
});

test("COCO's area is scaled with its box", async () => {
  assert.deepEqual(await moved([{ bbox: [2, 2, 8, 4], area: 30 }], 'bbox:xywh'), [{ bbox: [1, 1, 4, 2], area: 7.5 }]);
});

test('sizes follow in other spellings and beside a box, and boxes on another size fail', async () => {
  assert.deepEqual(await moved({ imageWidth: '120', imageHeight: '80' }), {
    imageWidth: '60',
    imageHeight: '40',
    original_imageWidth: '120',
    original_imageHeight: '80',
  });
  const { width, x2 } = await moved({ width: 120, height: 80, x1: 2, y1: 2, x2: 8, y2: 8 }, 'json:xyxy');
  assert.deepEqual([width, x2], [60, 4]);
  await assert.rejects(moved({ width: 240, height: 160, bbox: [2, 2, 8, 8] }, 'bbox:xyxy'), /240x160/);
});

test('a depth array or XML boxes are refused before any work, unless they are to stay', async () => {
  const npy = (shape) => `.NUMPY{'descr': '<f4', 'fortran_order': False, 'shape': (${shape}), }`;
  for (const [fields, way] of [
    [{ 'depth.npy': npy('80, 120') }, { masks: 'none' }],
    [{ xml: '<bndbox></bndbox>' }, { boxes: 'none' }],
  ]) {
    const folder = newFolder();
    await assert.rejects(halve(fields, { maxCount: 1 }, folder), RefusedError);
    assert.deepEqual(readdirSync(folder), ['in.tar']);
    await halve(fields, way);
  }
  await halve({ 'attention_mask.npy': npy('77,') });
});

test('a lossy mask turns with its image, and a name in --masks must match', async () => {
  const turned = await blank().withMetadata({ orientation: 6 }).jpeg().toBuffer();
  const { width, height } = await sharp((await halve({ jpg: turned, 'mask.jpg': jpg }))['mask.jpg']).metadata();
  assert.deepEqual([width, height], [40, 60]);
  const png = await blank().png().toBuffer();
  for (const count of [undefined, 1])
    await assert.rejects(halve({ 'seg.png': png }, { masks: 'sge', count }), /--masks names sge/);
});
