// Sound inputs for each parser, which the fuzz tests then change.
import { mkdirSync, readFileSync, writeFileSync } from 'node:fs';
import { dirname, join } from 'node:path';
import { draftPlan, writePlan } from '../../dist/src/job/store/plan.js';
import { splitAtStartCodes } from '../../dist/src/video/prune/bits.js';
import { HASH_BYTES, hashText, MOST_BYTES } from '../../dist/src/video/shots/hash-format.js';
import { ffmpeg, IS_OTHER_FFMPEG, makeClip, range } from '../helpers/clips.js';
import { copyOf, DATA, EPISODES, peer } from '../helpers/lerobot.js';
import { list, needs, needsShared, newFolder, python } from '../helpers/run.js';
import { tarOf } from '../helpers/tars.js';

const at = (name) => join(newFolder(), name);
function written(name, bytes) {
  const path = at(name);
  mkdirSync(dirname(path), { recursive: true });
  writeFileSync(path, bytes);
  return path;
}
const clip = (name, encoding) =>
  makeClip(at(name), `${encoding} -g 6 -movflags faststart`, { frames: 12, width: 32, height: 16 });
const clips = () => [
  clip('a.mp4', '-c:v libx264 -colorspace bt709 -color_primaries bt709 -color_trc bt709'),
  clip('b.mp4', '-c:v libx265 -x265-params log-level=none'),
  clip('c.mp4', '-c:v libx264 -frag_duration 100000'),
];
const bitstream = (name, encoding) => makeClip(at(name), `${encoding} -g 6`, { frames: 12, width: 32, height: 16 });
/** Each is named after its codec. */
const bitstreams = () => [
  bitstream('h264', '-c:v libx264 -f h264'),
  bitstream('hevc', '-c:v libx265 -x265-params log-level=none -f hevc'),
  bitstream('mpeg2video', '-c:v mpeg2video -bf 2 -f mpeg2video'),
  bitstream('mpeg4', '-c:v mpeg4 -bf 2 -f m4v'),
  bitstream('av1', '-c:v libaom-av1 -usage realtime -cpu-used 8 -f obu'),
];
function packedPackets() {
  const avi = readFileSync(bitstream('a.avi', '-c:v libxvid -bf 2'));
  return [written('packets', avi.subarray(avi.indexOf('movi'), avi.indexOf('idx1')))];
}
const sequenceSets = () =>
  ['-profile:v baseline', '-x264-params nal-hrd=vbr:vbv-maxrate=99:vbv-bufsize=99:interlaced=1'].map((flags) => {
    const units = splitAtStartCodes(readFileSync(bitstream('a.h264', `-c:v libx264 ${flags}`)));
    return written('set', units.find(([header]) => header === 0x67).subarray(1));
  });
const hashes = () =>
  [HASH_BYTES, MOST_BYTES].map((length) =>
    written('hash', hashText(Buffer.from(range(0, length).map((i) => (i === HASH_BYTES ? 1 : 37 * i))))),
  );
function planFiles() {
  const job = newFolder();
  const items = ['a', 'b', 'c'].map((id) => ({ id, source: id, version: '1@2', cost: 1, data: { id } }));
  const spec = { inputs: [], output: at('out'), settings: {}, phases: [items] };
  const folder = join(job, 'plans/00001');
  mkdirSync(folder, { recursive: true });
  const draft = draftPlan({ name: 'letters', command: 'letters' }, spec, 2);
  writePlan(folder, job, { ...draft, plan: { ...draft.plan, generation: 1 } });
  return ['plan.json', 'items.jsonl', 'shares.txt'].map((name) => join(folder, name));
}
const arrays = (save, name) =>
  python(
    `import json, sys, numpy as n; a = [n.zeros((3, 2), 'i2'), n.zeros(2, [('a', 'f4', (2,))])]; p = [f'{sys.argv[1]}/{i}${name}' for i in (0, 1)]; ${save}; print(json.dumps(p))`,
    newFolder(),
  );
const record = (id) =>
  `${JSON.stringify({ id, state: 'done', source: id, version: '1@2', at: 1, seconds: 1, result: { frames: [0, 4] } })}\n`;

/** The files that Python code makes in the folder that it runs in. */
function madeBy(code) {
  const folder = newFolder();
  python(`import os, sys; os.chdir(sys.argv[1])\n${code}\nprint(0)`, folder);
  return list(folder).map((name) => join(folder, name));
}
const TABLES = `import pyarrow as a, pyarrow.parquet as q
t = a.table({'video': list('abcabc'), 'start': a.array(range(6), a.duration('ms')), 'captions': [['x', 'y']] * 6})
for codec in 'none', 'snappy', 'zstd': q.write_table(t, codec + '.parquet', compression=codec, row_group_size=4)`;
const IMAGES = `from PIL import Image
p = Image.effect_mandelbrot((64, 40), (-2, -1, 1, 1), 50).convert('RGB'); e = Image.Exif(); e[274] = 1
p.save('a.jpg', exif=e); p.save('b.jpg', progressive=True); p.save('c.png'); p.convert('P').save('d.png'); p.save('e.webp')`;
const MASKS = `from PIL import Image
p = Image.effect_mandelbrot((32, 20), (-2, -1, 1, 1), 50); q = p.convert('RGB').quantize(9)
for name in 'a.png', 'b.gif', 'c.bmp', 'd.tif': q.save(name)
p.convert('I;16').save('e.tif'); p.convert('1').save('f.bmp'); p.convert('LA').save('g.png')`;
const OUTPUTS = `${TABLES}\n${IMAGES}
import json, struct, tarfile, wave, zipfile
h = json.dumps({'x': {'dtype': 'U8', 'shape': [4], 'data_offsets': [0, 4]}}).encode()
open('a.safetensors', 'wb').write(struct.pack('<Q', len(h)) + h + b'abcd')
open('a.json', 'w').write(json.dumps({'a': [1, float('nan'), '}']}))
with wave.open('a.wav', 'w') as w: w.setparams((1, 2, 8000, 0, 'NONE', '')); w.writeframes(b'ab' * 50)
with zipfile.ZipFile('a.pt', 'w') as z: z.write('a.json')
with tarfile.open('a.tar', 'w') as z: z.add('a.json'); z.add('a.wav')`;

function datasetFiles() {
  const current = at('set');
  const old = copyOf('v21/video');
  peer('make(a[0], [3, 4], 0, "-pix_fmt yuv420p")', current);
  const v2 = ['info.json', 'episodes.jsonl', 'tasks.jsonl', 'episodes_stats.jsonl'];
  return [
    ...['meta/info.json', 'meta/tasks.parquet', EPISODES, DATA].map((name) => join(current, name)),
    ...v2.map((name) => join(old, 'meta', name)),
  ];
}

/** For each parser: its rounds at FUZZ_SCALE=1, the function that makes its inputs, and what that needs besides Python. */
export const SEEDS = {
  tar: [
    20_000,
    async () => [
      written(
        'a.tar',
        await tarOf([
          [`${'n'.repeat(120)}.txt`, 'long'],
          ['é.jpg', 'x'.repeat(600)],
          ['é.txt', '', { pax: { comment: 'c' } }],
          ['l', '', { type: 'symlink', linkname: 'x' }],
        ]),
      ),
    ],
  ],
  nal: [4000, () => [...clips(), clip('d.mkv', '-c:v libx264')]],
  losses: [10_000, bitstreams],
  packed: [
    4000,
    packedPackets,
    needs('libxvid in ffmpeg', !IS_OTHER_FFMPEG && ffmpeg(['-encoders']).includes('libxvid')),
  ],
  sets: [4000, sequenceSets],
  truncation: [10_000, () => ['avi', 'flv', 'mkv', 'ts'].map((format) => clip(`e.${format}`, ''))],
  timeline: [4000, clips],
  npy: [20_000, () => arrays('[n.save(*pair) for pair in zip(p, a)]', '.npy')],
  npz: [5000, () => arrays('n.savez(p[0], codes=a[0], more=a[1]); n.savez_compressed(p[1], *a)', '.npz')],
  text: [
    3000,
    () => [
      written('a.csv', 'video,start,caption\r\na.mp4,1,one\r\nb.mp4,2,two\r\n\r\nc.mp4,3,drei é\r\n'),
      written('b.csv', '\uFEFFsep=;\nvideo;caption\na.mp4;"one; ""two""\nthree"\nb.mp4;four\n'),
      written('c.jsonl', '{"video": "a.mp4", "n": 12345678901234567890}\n{"video": "b.mp4", "n": NaN}\n'),
    ],
  ],
  json: [
    3000,
    () => [
      written('a.json', '[{"video": "a\\"],.mp4", "n": [1, {"m": NaN}]},\n {"video": "é", "n": 12345678901234567890}]'),
      written('b.json', '{"a": {"t": [[1, 2]], "s": "\\\\"}, "b": {"t": []}}'),
      written('c.json', '{\n "version": 1,\n "database": {\n  "a": {"t": 1},\n  "b": {"t": 2}\n }\n}'),
      written('d.json', '{"info": {}, "rows": [{"video": "a"}, {"video": "b"}]}'),
    ],
  ],
  headerless: [2000, () => [written('a.txt', 'a/b.mp4 1\r\nc d/e.mp4  2\r\n'), written('b.txt', 'a,1\nb c,2\n')]],
  parquet: [2000, () => madeBy(TABLES)],
  list: [20_000, () => [written('list', `[['0:00:01.5', "it's"], ('\\xe9\\U0001f600', None, True, nan, -1e3,)]`)]],
  output: [5000, () => madeBy(OUTPUTS)],
  still: [1000, () => madeBy(`${IMAGES}; p.save('f.gif')`)],
  mask: [800, () => madeBy(MASKS)],
  boxes: [
    4000,
    () => [
      written('a.json', '{"width":64,"height":40,"a":[{"bbox":[1,2,30,4.5],"area":9,"keypoints":[5,6,2,0,0,0]}]}'),
      written('b.json', '{"segmentation":[[11,12,13,14,15,16]],"box":{"xmin":"3","ymin":4,"xmax":1e1,"ymax":22}}'),
    ],
  ],
  hashes: [400, hashes],
  classes: [1000, () => [written('classes.txt', '\uFEFFair drumming\r\nb\r\nc\r\ncafé\r\n')]],
  splits: [
    1000,
    () =>
      [
        `exclude: [b.tar/1]\nsplit_parts:\n  train:\n  - a{0..1}.tar # most\n  val: ['b.tar']\n`,
        '{"split_parts": {"train": ["a0.tar", "a1.tar"], "val": ["b.tar"]}}',
      ].map((text) => written('.nv-meta/split.yaml', text)),
  ],
  plan: [1000, planFiles],
  dataset: [800, datasetFiles, needsShared],
  journal: [5000, () => [written('journal', ['a', 'b', 'c'].map(record).join(''))]],
};
