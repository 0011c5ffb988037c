import assert from 'node:assert/strict';
import { readdirSync, readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { test } from 'node:test';
import { namedMasks } from '../../dist/src/image/mask-choice.js';
import fc from 'fast-check';
import { readBmp } from '../../dist/src/image/bmp.js';
import { applyEdits, isNumber, parseSpans } from '../../dist/src/image/json-spans.js';
import { cat, readSamples, RefusedError } from '../../dist/src/index.js';
import { needsPython, newFolder, python, SEEDED } from '../helpers/run.js';

const MAKE = String.raw`
import io, os, struct, sys, tarfile, numpy as np
from PIL import Image
os.chdir(sys.argv[1])
def saved(image, format, **how):
  out = io.BytesIO(); image.save(out, format, **how); return out.getvalue()
def tar(name, members):
  with tarfile.open(name + '.tar', 'w') as out:
    for name, data in members.items():
      info = tarfile.TarInfo(name); info.size = len(data); out.addfile(info, io.BytesIO(data))
def photo(turn=1):
  exif = Image.Exif(); exif[0x112] = turn
  return saved(Image.new('RGB', (120, 80), 'teal'), 'JPEG', exif=exif)
noise = np.random.default_rng(1).integers(0, 256, (80, 120, 4), 'uint8')
grey, rgb, rgba = (Image.fromarray(noise[..., part]) for part in (0, slice(3), slice(4)))
def palette(colours):
  image = Image.fromarray(noise[..., 0] % colours); image.putpalette([9, 9, 200] * 2 + list(range(3 * colours - 6))); return image
deep = Image.fromarray(noise[..., 0].astype('uint16') * 251 + 3)
kinds = {'l': grey, 'rgb': rgb, 'p': palette(21), 'bit': grey.convert('1')}
masks = {f'{name}.{format}': saved(image, format) for name, image in kinds.items() for format in ('png', 'tiff', 'bmp')}
masks |= {'deep.png': saved(deep, 'png'), 'deep.tiff': saved(deep, 'tiff'), 'la.png': saved(rgba.convert('LA'), 'png'),
  'rgba.png': saved(rgba, 'png'), 'p2.png': saved(palette(4), 'png', bits=2, transparency=1), 'key.png': saved(grey, 'png', transparency=7),
  'p.gif': saved(palette(80), 'gif', optimize=False, transparency=3), 'rgba.webp': saved(rgba, 'webp', lossless=True, exact=True),
  'float.tiff': saved(Image.fromarray(noise[..., 0].astype('float32') * 7.3 - 99), 'tiff'),
  'int.tiff': saved(Image.fromarray(noise[..., 0].astype('int32') * 70001 - 99), 'tiff')}
tar('kinds', {'a.jpg': photo()} | {'a.' + name: data for name, data in masks.items()})
box = Image.new('L', (120, 80)); box.paste(7, (12, 8, 48, 28))
notes = b'{"width": 120, "height": 80, "xyxy": [[12, 8, 48, 28]], "parts": [{"bbox": [12, 8, 36, 20]}], "shares": [0.1, 0.1, 0.4, 0.35]}'
tar('turns', {f'{turn}.{name}': data for turn in range(1, 9) for name, data in
  {'jpg': photo(turn), 'png': saved(box, 'png'), 'l.png': masks['l.png'], 'json': notes}.items()})
tar('choice', {'a.png': masks['rgb.png'], 'a.b.png': masks['rgb.png'], 'a.c.png': masks['l.png'], 'b.png': masks['l.png'],
  'b.seg.png': masks['rgb.png'], 'b.depth.jpg': photo(), 'c.jpg': photo(6), 'c.up.png': saved(grey.resize((40, 60)), 'png')})
tar('sizes', {'a.jpg': photo(), 'a.json': b'{ "id": 12345678901234567890, "t": "\xff\\"", "width" : 120.0,\n"height":80, "n": NaN, "logo": {"width": 5, "height": 80}}',
  'b.jpg': photo(), 'b.json': b'{"width":120,"height":80,"original_width":600,"original_height":400,"face_bboxes":[[0.1,0.2,0.3,0.4]]}'})
tar('odd', {'a.jpg': photo(), 'b.png': saved(rgb, 'png', save_all=True, append_images=[grey.convert('RGB')]), 'c.tiff': masks['float.tiff']})
def bmp(bits, compression, extra, pixels, height=2):
  start = 54 + len(extra)
  return b'BM' + struct.pack('<IIIIiiHHIIiiII', start + len(pixels), 0, start, 40, 6, height, 1, bits, compression, len(pixels), 0, 0, 16 * (bits < 9), 0) + extra + pixels
some = noise.tobytes()
bmps = [bmp(8, 1, some[:64], bytes([3, 5, 0, 3, 1, 2, 3, 0, 0, 0, 6, 9, 0, 1])), bmp(4, 2, some[:64], bytes([2, 0x12, 0, 4, 0x34, 0x56, 0, 0, 6, 0x9a, 0, 1])),
  bmp(4, 0, some[:64], some[:8]), bmp(16, 0, b'', some[:24], -2), bmp(16, 3, struct.pack('<III', 0xf800, 0x7e0, 0x1f), some[:24]), bmp(32, 0, b'', some[:48])]
import json; print(json.dumps([[data.hex(), Image.open(io.BytesIO(data)).convert('RGB').tobytes().hex()] for data in bmps]))`;

/** The masks that differ from Pillow's, and the box of the 7s in each a.png. */
const COMPARE = `
import io, json, sys, tarfile, numpy as np
from PIL import Image
source, output = tarfile.open(sys.argv[1]), tarfile.open(sys.argv[2])
factor, (width, height) = json.loads(sys.argv[3])
T = Image.Transpose
TURNS = {'2': T.FLIP_LEFT_RIGHT, '3': T.ROTATE_180, '4': T.FLIP_TOP_BOTTOM, '5': T.TRANSPOSE, '6': T.ROTATE_270, '7': T.TRANSVERSE, '8': T.ROTATE_90}
wrong, boxes = [], {}
for name in source.getnames():
  if name.endswith(('jpg', 'json')): continue
  old, got = (Image.open(io.BytesIO(tar.extractfile(name).read())) for tar in (source, output))
  want = old.transpose(TURNS[name[0]]) if name[0] in TURNS else old
  want = want.resize([round(side * factor) for side in want.size], Image.NEAREST)
  left, top = int((want.width - width) / 2), int((want.height - height) / 2)
  want = want.crop((left, top, left + width, top + height))
  facts = lambda image: (image.format, image.mode, image.info.get('transparency'), (image.getpalette() or [])[:12])
  if facts(old) != facts(got) or not np.array_equal(np.asarray(want), np.asarray(got)): wrong.append(name)
  if name[1:] == '.png': boxes[name[0]] = got.getbbox()
print(json.dumps({'wrong': wrong, 'boxes': boxes}))`;

const folder = newFolder();
const bmps = needsPython.skip ? [] : python(MAKE, folder);
let runs = 0;

async function run(name, options) {
  const [input, output] = [`${name}.tar`, `out${runs++}.tar`].map((file) => join(folder, file));
  const report = await cat({ inputs: [input], output, ...options });
  assert.deepEqual(report.failures, []);
  const samples = {};
  for await (const { key, fields } of readSamples({ inputs: [output] })) samples[key] = fields;
  const compare = (factor, { width, height }) =>
    python(COMPARE, input, output, JSON.stringify([factor, [width, height]]));
  return { report, samples, compare };
}

test("every kind of mask keeps its format and values, and is Pillow's nearest neighbour", needsPython, async () => {
  for (const [shortSide, crop] of [
    [40, { width: 51, height: 45 }],
    [160, { width: 240, height: 160 }],
  ]) {
    const { report, compare } = await run('kinds', { shortSide, crop, pad: true, format: 'jpg' });
    assert.deepEqual(compare(shortSide / 80, crop).wrong, []);
    assert.equal(Object.keys(report.masks).length, 22);
  }
});

test('masks and boxes follow each orientation, a crop and padding', needsPython, async () => {
  const crop = { width: 54, height: 56 };
  const boxes = ['xyxy:xyxy', 'parts.bbox:xywh', 'json.shares:xyxy'];
  const { samples, compare } = await run('turns', { shortSide: 40, crop, pad: true, boxes });
  const seen = compare(0.5, crop);
  assert.deepEqual(seen.wrong, []);
  assert.equal(Object.keys(seen.boxes).length, 8);
  for (const [key, box] of Object.entries(seen.boxes)) {
    const { shares, ...json } = JSON.parse(samples[key].json);
    const bbox = [box[0], box[1], box[2] - box[0], box[3] - box[1]];
    assert.deepEqual(json, { ...crop, original_width: 120, original_height: 80, xyxy: [box], parts: [{ bbox }] });
    assert.deepEqual(
      shares.map((share, i) => Math.round(share * (i % 2 ? crop.height : crop.width))),
      box,
    );
  }
});

test('masks are known by their name or their neighbours, unless they are named', needsPython, async () => {
  const { report, samples } = await run('choice', { shortSide: 20 });
  assert.deepEqual(report.masks, { 'c.png': 1, 'seg.png': 1, 'up.png': 1 });
  assert.deepEqual(
    [16, 20].map((at) => samples.c['up.png'].readUInt32BE(at)),
    [20, 30],
  );
  assert.deepEqual((await run('choice', { shortSide: 20, masks: ['b'] })).report.masks, { 'b.png': 1 });
  assert.equal((await run('choice', { shortSide: 20, masks: 'none' })).report.masks, undefined);
});

test("JSON gets the image's new size, and keeps every other byte", needsPython, async () => {
  const { samples } = await run('sizes', { shortSide: 40 });
  assert.equal(
    samples.a.json.toString('latin1'),
    '{ "id": 12345678901234567890, "t": "\xff\\"", "width" : 60,\n"height":40,"original_width":120.0,"original_height":80, "n": NaN, "logo": {"width": 5, "height": 80}}',
  );
  assert.equal(
    String(samples.b.json),
    '{"width":60,"height":40,"original_width":600,"original_height":400,"face_bboxes":[[0.1,0.2,0.3,0.4]]}',
  );
});

test('coordinates that --boxes does not name are refused, and nothing is written', needsPython, async () => {
  const place = newFolder();
  const turns = { inputs: [join(folder, 'turns.tar')], shortSide: 40 };
  const isRefused = (error) => error instanceof RefusedError && /--boxes parts\.bbox:xywh/.test(error.message);
  writeFileSync(join(place, 'old.tar'), 'old');
  await assert.rejects(cat({ ...turns, boxes: 'xyxy:xyxy', output: join(place, 'old.tar') }), isRefused);
  await assert.rejects(
    cat({ ...turns, boxes: 'xyxy:none', output: join(place, 'new/%d.tar'), maxCount: 1 }),
    isRefused,
  );
  assert.deepEqual([readdirSync(place), readFileSync(join(place, 'old.tar'), 'utf8')], [['old.tar'], 'old']);
  await assert.rejects(run('sizes', { crop: { width: 9, height: 9 } }), /face_bboxes/);
  const { samples } = await run('turns', { shortSide: 40, boxes: 'none' });
  assert.deepEqual(JSON.parse(samples[1].json).xyxy, [[12, 8, 48, 28]]);
});

test('--drop-undecodable also drops sound images that cannot be converted', needsPython, async () => {
  const { report, samples } = await run('odd', { shortSide: 40, format: 'jpg', dropUndecodable: true });
  assert.deepEqual([Object.keys(samples), report.undecodable.map(({ key }) => key)], [['a'], ['b', 'c']]);
});

test('BMPs are read as Pillow reads them, and a mangled one is read or called undecodable', needsPython, () => {
  for (const [file, want] of bmps) {
    const { raster, palette } = readBmp(Buffer.from(file, 'hex'));
    const rgb = palette ? Buffer.concat([...raster.data].map((i) => palette.subarray(3 * i, 3 * i + 3))) : raster.data;
    assert.equal(rgb.toString('hex'), want);
  }
  const mangle = ([file], at, byte) => {
    const bytes = Buffer.from(file, 'hex');
    bytes[at % bytes.length] = byte;
    try {
      readBmp(bytes);
    } catch (error) {
      assert.equal(error.code, 'UNDECODABLE');
    }
  };
  fc.assert(fc.property(fc.constantFrom(...bmps), fc.nat(140), fc.nat(255), mangle), SEEDED);
});

test('the numbers of any JSON are found where they are', () => {
  const numbersIn = (node) =>
    isNumber(node) ? [node].filter(({ isQuoted }) => !isQuoted) : [...(node?.values() ?? [])].flatMap(numbersIn);
  const check = (value, indent) => {
    const bytes = Buffer.from(JSON.stringify(value, null, indent));
    const edits = numbersIn(parseSpans(bytes)).map((number) => ({ ...number, text: '7' }));
    const want = JSON.stringify(value, (_, one) => (typeof one === 'number' ? 7 : one), indent);
    assert.equal(String(applyEdits(bytes, edits)), want);
  };
  fc.assert(fc.property(fc.jsonValue({ stringUnit: 'binary' }), fc.nat(2), check), SEEDED);
});

test('a dot in the names of an image and its mask does not hide the mask', () => {
  assert.deepEqual(namedMasks('png', ['rf.1.jpg', 'rf.1.png']), ['rf.1.png']);
  assert.deepEqual(namedMasks('png', ['jpg', 'png', 'left.jpg', 'left.png']), ['png']);
  assert.deepEqual(namedMasks('png', ['jpg', 'rgb.png']), []);
});
