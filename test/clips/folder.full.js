// A folder of MP4 clips: what loaders make of it, its other sources and places, and the rarer reruns.
import assert from 'node:assert/strict';
import * as fs from 'node:fs';
import { join } from 'node:path';
import { test } from 'node:test';
import { describeFrames } from '../../dist/src/cli/frames.js';
import { clips, preview, probe, retry, status, verify } from '../../dist/src/index.js';
import { ffmpeg, numberShown, numbersInVideos } from '../helpers/clips.js';
import { needsMinio, relayedBucket } from '../helpers/minio.js';
import { hashTree, list, needsPython, newFolder, python } from '../helpers/run.js';
import { tarOf } from '../helpers/tars.js';
import { parseLines, project } from './folder-project.js';

const row = (key, video, start, more) => ({ video, key, start, end: start + 0.1, ...more });
const firstFrames = (data, ...stems) =>
  numbersInVideos(stems.map((stem) => join(data, `${stem}.mp4`))).map(([first]) => first);

const LOAD = `
import datasets, json, os, sys
loaded = datasets.load_dataset('videofolder', data_dir=sys.argv[1], cache_dir=sys.argv[2])
def rows(split):
    return [{**row, 'video': os.path.basename(row['video']['path'])} for row in split.data.to_pylist()]
print(json.dumps({name: rows(split) for name, split in loaded.items()}))`;

test('Hugging Face datasets loads every clip, whatever the keys and the columns', needsPython, async () => {
  const { data, rows, run } = project();
  const keys = ['test_1', 'dog/a.b', 'x'.repeat(300), 'what [it] is'];
  rows(
    row(keys[0], 'a.mp4', 0, { score: 1, width: 'wide', old_file_name: 'x', split: 'train' }),
    row(keys[1], 'a.mp4', 0.2, { score: 0.5, note: 7, file_name: 'y', split: 'train' }),
    row(keys[2], 'b.mp4', 0, { note: 'text', label: 3, caption: 'é\n"q"', split: 'train' }),
    row(keys[3], 'b.mp4', 0.2, { split: 'train' }),
  );
  await run();
  const loaded = python(LOAD, data, newFolder());
  assert.deepEqual(Object.keys(loaded), ['train']);
  assert.deepEqual(
    loaded.train.map(({ video }) => video).sort(),
    list(data).filter((name) => name.endsWith('.mp4')),
  );
  assert.deepEqual(
    loaded.train.map((one) => [one.key, one.width, one.row_width, one.score, one.note, one.label, one.caption]),
    [
      ['test_1', 160, 'wide', 1, null, null, ''],
      ['dog/a%2Eb', 160, null, 0.5, '7', null, ''],
      [keys[3], 160, null, null, null, null, ''],
      [keys[2], 160, null, null, 'text', 3, 'é\n"q"'],
    ],
  );
  const sheet = await preview({ inputs: [data], workers: 1 });
  assert.deepEqual(await Promise.all(sheet.rows.map(({ cells }) => numberShown(cells[0].image))), [0, 6, 53, 59]);
});

test('each split has a folder and a table, and a clip takes its text along to another', needsPython, async () => {
  const { data, rows, run, table } = project();
  const output = join(data, '{split}');
  const all = (split) => rows(row('p', 'a.mp4', 0, { split: 'train' }), row('q', 'a.mp4', 0.2, { split }));
  all('val');
  await run({ output });
  fs.writeFileSync(join(data, 'val/q.txt'), 'mine');
  all('test');
  assert.equal((await retry({ job: output })).ok, true);
  assert.deepEqual(list(data), ['.{split}.job', 'test', 'train']);
  assert.deepEqual(
    table('test').map(({ id, caption }) => [id, caption]),
    [['q', 'mine']],
  );
  assert.deepEqual(Object.keys(python(LOAD, data, newFolder())), ['train', 'test']);
});

test('keys may pass between videos, unless a gone video has them', async () => {
  const { cwd, data, options, rows, run, text } = project();
  rows(row('p', 'a.mp4', 0), row('q', 'b.mp4', 0));
  await run();
  rows(row('q', 'a.mp4', 0), row('p', 'b.mp4', 0));
  assert.equal((await run()).clips, 2);
  assert.deepEqual(firstFrames(data, 'p', 'q'), [59, 0]);
  assert.equal((await status({ job: data })).ok, true);
  fs.writeFileSync(join(data, 'q.txt'), 'mine');
  rows(row('r', 'a.mp4', 0), row('p', 'b.mp4', 0));
  assert.deepEqual([(await run()).sourceFrames, text('r')], [0, 'mine']);
  fs.rmSync(join(cwd, 'b.mp4'));
  rows(row('p', 'a.mp4', 0.2));
  assert.match((await clips(options)).failures[0].cause, /p\.mp4 is a clip of .*b\.mp4/);
  rows(row('r', 'a.mp4', 0));
  assert.deepEqual((await run()).kept, [{ source: join(cwd, 'b.mp4'), output: join(data, 'p.mp4') }]);
  assert.deepEqual(firstFrames(data, 'p', 'r'), [59, 0]);
});

test('a text outlasts another encoding and a lost job folder, and a moved video is refused', async () => {
  const { cwd, data, options, rows, run, table } = project();
  rows({ video: 'a.mp4', end: 0.1 });
  await run();
  const [{ id }] = table();
  fs.writeFileSync(join(data, `${id}.txt`), 'mine');
  await run({ crf: 40, overwrite: true });
  fs.rmSync(`${data}.job`, { recursive: true });
  await assert.rejects(clips({ ...options, crf: 40 }), /did not write it/);
  await run({ crf: 40, overwrite: true });
  assert.equal(table()[0].caption, 'mine');
  fs.mkdirSync(join(cwd, 'sub'));
  fs.renameSync(join(cwd, 'a.mp4'), join(cwd, 'sub/a.mp4'));
  rows({ video: 'sub/a.mp4', end: 0.1 });
  await assert.rejects(clips({ ...options, crf: 40 }), /seems to have moved/);
});

test('archives, streams and broken videos, with sound beside the clips, in a folder of inputs', async () => {
  const { cwd, data, rows, run, table } = project();
  ffmpeg(['-i', [join(cwd, 'a.mp4')], '-f lavfi -i sine=d=2 -c:v copy', [join(cwd, 's.mp4')]]);
  const bytes = (name) => fs.readFileSync(join(cwd, name));
  const archive = join(newFolder(), 'v.tar');
  fs.writeFileSync(
    archive,
    await tarOf([
      ['m.mp4', bytes('a.mp4')],
      ['m.txt', 'of m'],
      ['n.mp4', bytes('b.mp4')],
    ]),
  );
  fs.writeFileSync(join(cwd, 'bad.mp4'), 'no video');
  const named = { manifest: undefined, inputs: [cwd, `pipe:cat ${archive}`], end: 0.1, audio: 'wav', onError: 'skip' };
  assert.equal((await run({ ...named, dryRun: true })).items.done, 0);
  assert.deepEqual(list(data), []);
  assert.deepEqual(
    (await run(named)).skipped.map(({ source }) => source),
    [join(cwd, 'bad.mp4')],
  );
  assert.deepEqual(
    table().map((one) => [one.id, one.caption]),
    [
      ['a', ''],
      ['b', ''],
      ['m', 'of m'],
      ['n', ''],
      ['s', ''],
    ],
  );
  assert.equal(fs.readFileSync(join(data, table().at(-1).audio_path), 'latin1').slice(8, 12), 'WAVE');
  const before = hashTree(data);
  assert.equal((await run(named)).frames, 0);
  assert.deepEqual(hashTree(data), before);
  assert.equal((await verify({ inputs: [data] })).videos, 5);
  await assert.rejects(
    clips({ ...named, format: 'mp4', inputs: [join(cwd, 'a.mp4')], output: cwd }),
    /lies where the clips would be/,
  );
  rows(row('p', `${archive}#m.mp4`, 0.2), row('q', `${archive}#n.mp4`, 0.2));
  await run({ output: join(cwd, 'members') });
  assert.deepEqual(firstFrames(join(cwd, 'members'), 'p', 'q'), [6, 53]);
});

test('a folder in a bucket follows the same rules', needsMinio, async (t) => {
  const { bucket } = await relayedBucket(t);
  const { cwd, rows, run } = project();
  const place = { output: `${bucket.url}/data/`, logsDir: join(cwd, 'logs') };
  rows(row('p', 'a.mp4', 0, { caption: 'p' }), row('q', 'a.mp4', 0.2, { caption: 'q' }), row('r', 'b.mp4', 0));
  await run(place);
  for (const name of ['p.txt', 'r.txt', 'notes.md']) await bucket.put(`data/${name}`, 'mine');
  await bucket.send('DeleteObject', { Key: 'data/q.mp4' });
  rows(row('p', 'a.mp4', 0, { caption: 'p2' }), row('q', 'a.mp4', 0.2, { caption: 'q2' }));
  const report = await run(place);
  assert.equal(report.frames, 3);
  assert.deepEqual(
    (await bucket.keys('data/')).map((key) => key.slice(5)),
    ['metadata.jsonl', 'notes.md', 'p.mp4', 'p.txt', 'q.mp4', 'q.txt'],
  );
  assert.deepEqual(
    parseLines(await bucket.get('data/metadata.jsonl')).map(({ caption }) => caption),
    ['mine', 'q2'],
  );
  assert.match(list(join(report.jobDir, 'set-aside')).join(), /^r\.[\d-]+\.txt$/);
  assert.equal((await status({ job: report.jobDir })).ok, true);
  await bucket.put('data/q.txt', 'q3');
  assert.equal((await status({ job: report.jobDir })).ok, false);
});

test('links make no clips of clips, and no clip replaces its video', async () => {
  const { cwd, options } = project();
  const [link, before] = [join(newFolder(), 'link'), fs.readFileSync(join(cwd, 'a.mp4'))];
  fs.symlinkSync(cwd, link);
  const named = { ...options, manifest: undefined, inputs: [link], keepTree: true, count: 2 };
  await assert.rejects(clips({ ...named, output: cwd, overwrite: true }), /lies where the clips would be written/);
  const links = newFolder();
  fs.symlinkSync(join(cwd, 'a.mp4'), join(links, 'a.mp4'));
  const linked = await clips({
    ...named,
    inputs: [links],
    output: cwd,
    overwrite: true,
    jobName: 'linked',
    logsDir: links,
  });
  assert.match(linked.failures[0].cause, /which its clip would replace/);
  assert.deepEqual(fs.readFileSync(join(cwd, 'a.mp4')), before);
  assert.deepEqual([(await clips(named)).clips, (await clips(named)).clips], [2, 2]);
  const other = { ...named, output: join(cwd, 'other') };
  await assert.rejects(clips(other), /data holds the clips of another job/);
  assert.equal((await clips({ ...other, inputs: [options.output] })).clips, 2);
});

test('messages give the advice that helps', async () => {
  const { cwd, data, options, rows } = project();
  rows(row('p', 'a.mp4', 0));
  const small = clips({ ...options, buckets: [{ width: 832, height: 480 }], output: join(cwd, 's/%d.tar') });
  await assert.rejects(small, /dropped: 1 smaller than their bucket, which --enlarge keeps$/);
  rows(row('p', 'a.mp4', 0), row('q', 'none.mp4', 0));
  assert.match(describeFrames(await clips(options), data, true), /add --on-error skip/);
  const notices = [];
  await probe({ inputs: [data], workers: 1, onNotice: (notice) => notices.push(notice) });
  assert.deepEqual(notices, [`leaving out 1 file that goes with a video, such as ${join(data, 'p.txt')}`]);
});
