// Sound inputs for each parser, which the fuzz tests then change.
import { writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { makeClip } from '../helpers/clips.js';
import { copyOf, DATA, EPISODES, peer } from '../helpers/lerobot.js';
import { list, needsShared, newFolder, python } from '../helpers/run.js';
import { tarOf } from '../helpers/tars.js';

const at = (name) => join(newFolder(), name);
function written(name, bytes) {
  const path = at(name);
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
  dataset: [800, datasetFiles, needsShared],
  journal: [5000, () => [written('journal', ['a', 'b', 'c'].map(record).join(''))]],
};
