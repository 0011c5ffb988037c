import assert from 'node:assert/strict';
import { mkdirSync, readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { test } from 'node:test';
import { gzipSync } from 'node:zlib';
import fc from 'fast-check';
import { readManifest } from '../../dist/src/extract/manifest/read.js';
import { audit, cat } from '../../dist/src/index.js';
import { TempFolder } from '../../dist/src/io/fs/temp-folder.js';
import { JsonType } from '../../dist/src/table/json-types.js';
import { listIn } from '../../dist/src/table/python-list.js';
import { planClips } from '../../dist/src/video/select/clips.js';
import { needsPython, newFolder, python, SEEDED } from '../helpers/run.js';
import { keysIn, writeShards } from '../helpers/tars.js';

const folder = join(newFolder(), 'train');
mkdirSync(folder);

function save(name, content) {
  writeFileSync(join(folder, name), content);
  return join(folder, name);
}

/** The clips in the order of their rows. */
async function read(content, options = {}) {
  const manifest = options.manifest ?? save('m.csv', content);
  const { videos, ...rest } = await readManifest({ manifest, cwd: folder, ...options }, new TempFolder(folder), {});
  const clips = [];
  for await (const { name, clips: own } of videos)
    clips.push(...own.map((clip) => ({ video: name.replace(`${folder}/`, ''), ...clip })));
  return Object.assign(
    clips.sort((a, b) => a.row - b.row),
    rest,
  );
}

const brief = (clips) =>
  clips.map(({ video, key, start, end, caption }) => [video, key.replace(/_[0-9a-f]{20}$/, ''), start, end, caption]);

test('a manifest as spreadsheets save it', async () => {
  const expected = [
    ['b.mp4', 'b_1500-62000', 1.5, 62, 'one, "two";\r\nthree'],
    ['a.mp4', 'a_0-end', 0, undefined, ''],
  ];
  const caption = '"one, ""two"";\r\nthree"';
  for (const text of [
    `video,start,end,caption\nb.mp4,1.5,1:02,${caption}\na.mp4,,,`,
    `\uFEFFVideo;START;End;Caption;;\r\n\r\nb.mp4;1,5;00:01:02;${caption};;\r\n;;;;;\r\na.mp4;;;;;\r\n`,
    `sep=;\rMy clips, 2026\r"video"; start ;end;caption\rb.mp4; 1.5 ;62;${caption}\ra.mp4;0;;\r`,
    gzipSync(`caption\tend\tstart\tvideo\n${caption}\t6.2e1\t1.5\tb.mp4\n\t\t\t./a.mp4\n`),
  ])
    assert.deepEqual(brief(await read(text)), expected);
});

test('any text comes back from its cell', () =>
  fc.assert(
    fc.asyncProperty(
      fc.array(
        fc.string({ unit: fc.constantFrom(...'a,;\t"\n\r é😀[') }).map((text) => `x${text}`),
        { minLength: 1 },
      ),
      fc.constantFrom(',', ';', '\t'),
      async (captions, delimiter) => {
        const rows = captions.map((text) => `v${delimiter}"${text.replaceAll('"', '""')}"`);
        const clips = await read([`video${delimiter}caption`, ...rows].join('\r\n'));
        assert.deepEqual(
          clips.map(({ caption }) => caption),
          captions,
        );
      },
    ),
    { ...SEEDED, numRuns: 60 },
  ));

test('bad rows are refused by number, or listed', async () => {
  const text =
    'key,video,start,end\na,v,0,1\n\nb,v,2,1\nc,,0,1\nd,v,soon,1\ne,v,0\na,w,0,1\n../f,v,0,1\ng,ftp://h/v,0,1\nh.1,pipe:id,0,1\n';
  await assert.rejects(
    read(text),
    /row 4: its end, 1 s, is not after.*row 8: its key "a" is that of row 2.*--skip-bad-lines/s,
  );
  const clips = await read(text, { skipBadLines: true });
  assert.deepEqual(
    clips.badLines.map(({ line }) => line),
    [4, 5, 6, 7, 8, 9, 10],
  );
  assert.deepEqual(
    clips.map(({ key, video }) => `${key} ${video}`),
    ['a v', 'h%2E1 pipe:id'],
  );
  for (const [content, cause] of [
    ['video,caption\na,"open\nb,fine\n', /row 2 opens a quote/],
    ['video,caption\na,"open\nb,a "word" here\n', /row 2 opens a quote/],
    ['video\tcaption\na.mp4\t"open\nb.mp4\tis 12"\n', /row 2 opens a quote/],
    [Buffer.from('video\nk\xe4fer\n', 'latin1'), /not UTF-8/],
    [Buffer.from('\uFEFFvideo\na\n', 'utf16le'), /UTF-16/],
    ['path,text\na,b\n', /no column "video", only path, text; name one with --column/],
    ['video\n', /has no rows/],
    ['[{"video": "a"}', /cut short/],
  ])
    await assert.rejects(read(content, { skipBadLines: true }), cause);
});

test('no two rows of several manifests share a key, and each manifest must be usable', async () => {
  const first = save('1.csv', 'video,key\na,k\nb,l\n');
  const manifest = [first, save('2.csv', 'video,key\nc,k\n'), save('3.csv', 'video,key\nd,l\ne,m\n')];
  await assert.rejects(read('', { manifest }), /row 2 of \S+2.csv: its key "k" is that of row 2 of \S+1.csv too/);
  const clips = await read('', { manifest, skipBadLines: true });
  assert.deepEqual(clips.map(({ video }) => video).sort(), ['a', 'b', 'e']);
  assert.deepEqual(
    clips.badLines.map(({ line, manifest: name }) => `${name.at(-5)}:${line}`),
    ['2:2', '3:2'],
  );
  for (const [second, cause] of [
    [first, /names \S+1.csv twice/],
    [save('empty.csv', 'video\n'), /empty.csv has no rows/],
    [save('other.csv', 'path\na\n'), /other.csv has no column "video"/],
  ])
    await assert.rejects(read('', { manifest: [first, second], skipBadLines: true }), cause);
});

test('a default key comes from the folder, the video and the range alone', async () => {
  const keys = async (rows, options) =>
    (await read(`video,start,end,caption\n${rows.join('\n')}`, options)).map(({ key }) => key);
  // printf '["train/my videos/a.b.mp4","1.5-2","",0]' | sha256sum
  const key = 'a_b_1500-2000_dd11f746f4e0248109d4';
  assert.deepEqual(await keys(['my videos/a.b.mp4,1.5,2,x']), [key]);
  assert.equal((await keys(['c.mp4,,,', `${folder}/my videos/a.b.mp4,0:01.5,2,y`], { cwd: '/' }))[1], key);
  const [signed] = await keys(['https://h/v.mp4?id=1&X-Amz-Signature=a&token=b,,,']);
  assert.deepEqual(await keys(['https://h/v.mp4?X-Amz-Signature=c&id=1,,,']), [signed]);
  const others = await keys(['https://h/v.mp4?id=2,,,', 'https://h/v?token=1,,,', 'https://h/v?token=2,,,']);
  assert.equal(new Set([signed, ...others]).size, 4);
  const twins = await keys(['a.mp4,,,x', 'a.mp4,,,y', 'a.mp4,,,y']);
  assert.equal(new Set(twins).size, 3);
  assert.deepEqual(await keys(['a.mp4,,,y', 'a.mp4,,,z', 'a.mp4,,,x']).then(([y, , x]) => [x, y]), twins.slice(0, 2));
});

test('the manifests of WebVid, Kinetics and Panda-70M', async () => {
  const webvid = await read(
    'videoid,contentUrl,duration,page_dir,name\n21,https://u:p@h/a.mp4,PT00H00M11S,000_050,A pond\n',
    {
      columns: { video: 'contentUrl', caption: 'name', key: 'videoid' },
    },
  );
  assert.deepEqual(brief(webvid), [['https://u:p@h/a.mp4', '21', 0, undefined, 'A pond']]);
  assert.equal(webvid[0].meta, '{"duration":"PT00H00M11S","page_dir":"000_050"}');
  const kinetics = await read('label,youtube_id,time_start,time_end,split\nzumba,-a,4,14,val\nabseiling,b,0,10,val\n', {
    videoTemplate: '{youtube_id}_{time_start:06d}_{time_end:06d}.mp4',
  });
  assert.deepEqual(
    kinetics.map(({ video, label }) => [video, label]),
    [
      ['-a_000004_000014.mp4', '1'],
      ['b_000000_000010.mp4', '0'],
    ],
  );
  const row = `x,u,"[['0:00:16.300', '0:00:32.566'], ['0:01:00.000', '0:01:02.5']]","['A cat.', ""It's wet.""]","[0.47, 1]"`;
  const panda = await read(`videoID,url,timestamp,caption,matching_score\n${row}\n`, {
    videoTemplate: '{videoID}.mp4',
  });
  assert.deepEqual(brief(panda), [
    ['x.mp4', 'x_16300-32566', 16.3, 32.566, 'A cat.'],
    ['x.mp4', 'x_60000-62500', 60, 62.5, "It's wet."],
  ]);
  assert.equal(panda[1].meta, '{"videoID":"x","url":"u","matching_score":1.0}');
  await assert.rejects(
    read(`video,url,timestamp,caption\nx,u,"[[0, 1]]","['a', 'b']"\n`),
    /1 range, and 2 in its caption/,
  );
});

test('parquet and JSON Lines keep their values, and serve fanout and --keys too', needsPython, async () => {
  const path = join(folder, 'm.parquet');
  python(
    `import sys, pyarrow as pa, pyarrow.parquet as pq
pq.write_table(pa.table({"video": ["a", "b"], "key": ["a0001", "a0003"], "start": pa.array([[0, 2000], [1000]], pa.list_(pa.duration("ms"))), "end": [[1, 3], [2]], "id": [2**62 + 1, None], "label": [3.0, 1.0]}), sys.argv[1], row_group_size=1, compression="zstd")
print(0)`,
    path,
  );
  const lines =
    '{"video":"a","key":"a0001","start":[0,2],"end":[1,3],"id":4611686018427387905,"label":3}\n\n{"label":1,"video":"b","key":"a0003","start":[1],"end":[2]}';
  for (const manifest of [path, save('m.jsonl', lines)])
    assert.deepEqual(
      (await read('', { manifest })).map(({ key, start, label, meta }) => [key, start, label, meta]),
      [
        ['a0001_0000', 0, '3', '{"id":4611686018427387905}'],
        ['a0001_0001', 2, '3', '{"id":4611686018427387905}'],
        ['a0003_0000', 1, '1', '{"id":null}'],
      ],
    );
  await writeShards(folder, { a: 5 });
  const csv = save('k.csv', '\uFEFFnote;key\r\n"x\ny";a0001\r\nz;a0003\r\n');
  for (const keys of [path, csv, save('plain.csv', 'a0001\na0003\n')]) {
    await cat({ inputs: [join(folder, 'a.tar')], keys, output: join(folder, 'kept.tar') });
    assert.deepEqual(await keysIn(join(folder, 'kept.tar')), ['a0001', 'a0003']);
  }
  for (const manifest of [path, csv]) {
    const output = newFolder();
    writeFileSync(join(output, 'a0001.txt'), 'done');
    const report = await audit({ manifest, output, idField: 'key', pattern: '{id}.txt' });
    assert.deepEqual([report.valid, JSON.parse(readFileSync(report.missingManifest)).key], [1, 'a0003']);
  }
});

test('lists as Python prints them', needsPython, () => {
  const lists = fc.sample(
    fc.array(
      fc.oneof(fc.string({ unit: 'binary' }), fc.string(), fc.boolean(), fc.constant(null), fc.array(fc.integer())),
    ),
    SEEDED,
  );
  const printed = python(
    'import json, sys; print(json.dumps([repr(x) for x in json.load(open(sys.argv[1]))]))',
    save('lists.json', JSON.stringify(lists)),
  );
  assert.deepEqual(printed.map(listIn), lists);
});

test('a field has one type in all rows', () => {
  const typeOf = (text) =>
    /^-?\d+$/.test(text) ? 'integer' : /^-?\d/.test(text) ? 'float' : text.replace(/^[tf].*/, 'b')[0];
  fc.assert(
    fc.property(fc.array(fc.oneof(fc.integer(), fc.double(), fc.jsonValue({ maxDepth: 1 }))), (values) => {
      const type = new JsonType();
      for (const value of values) type.add(value);
      const texts = values.map((value) => type.write(value));
      for (const text of texts) JSON.parse(text);
      assert.ok(new Set(texts.filter((text) => text !== 'null').map(typeOf)).size <= 1);
    }),
    SEEDED,
  );
});

test('a clip has its count of frames, in order and within its range', () =>
  fc.assert(
    fc.property(
      fc.array(fc.integer({ min: 1, max: 9 }), { minLength: 2, maxLength: 80 }),
      fc.tuple(fc.nat(200), fc.integer({ min: 1, max: 200 }), fc.integer({ min: 1, max: 12 })),
      fc.constantFrom({}, { every: 3 }, { fps: 5 }),
      (steps, [from, length, count], rate) => {
        let tick = -steps[0];
        const ticks = steps.map((step) => (tick += step));
        const inside = [...ticks.keys()].filter((frame) => ticks[frame] >= from && ticks[frame] < from + length);
        const whole = { start: from / 100, end: (from + length) / 100 };
        const [{ frames, problem }] = planClips({ by: 'clips', count, short: 'pad', ...rate }, whole, ticks, 0.01);
        if (problem) return assert.ok(from > ticks.at(-1));
        if (inside.length === 0) inside.push(ticks.findLastIndex((each) => each < from));
        assert.deepEqual([frames.length, frames[0]], [count, inside[0]]);
        assert.ok(frames.every((frame, i) => inside.includes(frame) && frame >= (frames[i - 1] ?? 0)));
        if (!rate.every && !rate.fps && count > 1) assert.equal(frames.at(-1), inside.at(-1));
      },
    ),
    SEEDED,
  ));
