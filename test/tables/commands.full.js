// probe and shots with every kind of input and output, and their tables in the commands that take them.
import assert from 'node:assert/strict';
import * as fs from 'node:fs';
import { basename, join } from 'node:path';
import { test } from 'node:test';
import { gzipSync } from 'node:zlib';
import { clips, fanout, probe, shots } from '../../dist/src/index.js';
import { ffmpeg } from '../helpers/clips.js';
import { needsMinio, relayedBucket } from '../helpers/minio.js';
import { expectExit, list, newFolder, succeed } from '../helpers/run.js';
import { membersIn, serve, tarOf } from '../helpers/tars.js';
import { assertRefused, done, parseRows, project, rowsIn } from './project.js';

const words = (line) => line.split(' ');
const archiveOf = (at, ...names) => tarOf(names.map((name) => [name, fs.readFileSync(at(`in/${name}`))]));

test('without -o, rows go to stdout, and the summary or the report to stderr', async () => {
  const { cwd, at } = project('a.mp4', 'b.mp4');
  const input = await archiveOf(at, 'b.mp4', 'a.mp4');
  const piped = await succeed(words('probe - --plot p.png'), { cwd, input });
  assert.deepEqual(
    parseRows(piped.stdout).map(({ video, frames }) => [video, frames]),
    [
      ['stdin#a.mp4', 20],
      ['stdin#b.mp4', 21],
    ],
  );
  assert.match(piped.stdout, /"fps":30\.0,/);
  assert.match(piped.stderr, /2 videos, 1\.4 s, 41 frames.*\n(.*\n)* +Sizes +160x64 \(2\)/);
  fs.writeFileSync(at('in/c.mp4'), 'no video');
  const { stdout, stderr } = await expectExit(1, words('shots in --json --quiet --plot s.png'), { cwd });
  const { summary, failures } = JSON.parse(stderr);
  assert.deepEqual([summary.rows, summary.videos, failures.length], [parseRows(stdout).length, 2, 1]);
  assert.deepEqual(list(cwd), ['in', 'p.png', 's.png']);
});

test('clips and fanout take each format of both tables, from another folder', async () => {
  const { at } = project('a.mp4', '=1,b.mp4', 'c.mp4');
  fs.writeFileSync(at('in/c.tar.gz'), gzipSync(await archiveOf(at, 'c.mp4')));
  const script = 'cut -d\\" -f4 "$0" | while read -r id; do echo made > "$1/$id.txt"; done';
  const home = process.cwd();
  for (const call of [probe, shots]) {
    let ids;
    for (const format of ['jsonl', 'csv', 'parquet']) {
      const manifest = at(`${call.name}.${format}`);
      process.chdir(at('in'));
      await done(call({ inputs: ['a.mp4', '=1,b.mp4', 'c.tar.gz'], output: `../${basename(manifest)}`, workers: 1 }));
      ids ??= rowsIn(manifest).map(({ id }) => id);
      process.chdir(newFolder());
      await done(clips({ manifest, output: 'clips.tar', count: 1, workers: 1 }));
      assert.equal((await membersIn('clips.tar')).filter(([name]) => name.endsWith('.jpg')).length, ids.length);
      const command = ['sh', '-c', script, '{chunk_manifest}', '{output_dir}'];
      await done(fanout({ manifest, output: 'out', pattern: '{id}.txt', stagger: 0, workers: 1, command }));
      assert.deepEqual(list('out'), ids.map((id) => `${id}.txt`).sort());
    }
  }
  process.chdir(home);
});

test('a remote tar gives rows with no secret, and the rows of members that have left it are kept', async (context) => {
  const { at } = project('a.mp4', 'b.mp4');
  let archive = await archiveOf(at, 'a.mp4', 'b.mp4');
  const host = await serve(context, (_, response) => {
    response.writeHead(200, { 'content-length': archive.length, etag: `"${archive.length}"` }).end(archive);
  });
  const options = { inputs: [`http://me:secret@${host}/v.tar?signature=secret`], output: at('t.jsonl') };
  await done(probe(options));
  const rows = rowsIn(options.output);
  assert.deepEqual(
    rows.map(({ video }) => video),
    [`http://${host}/v.tar#a.mp4`, `http://${host}/v.tar#b.mp4`],
  );
  archive = await archiveOf(at, 'a.mp4');
  const { kept } = await done(probe(options));
  assert.deepEqual([rowsIn(options.output), rowsIn(kept[0].output)], [[rows[0]], [rows[1]]]);
  await assertRefused(probe({ inputs: [1, 2].map((id) => `http://${host}/get?id=${id}`) }), /would both be/);
});

test('a fault of the machine is no row, even under --on-error skip', async () => {
  const { cwd, at } = project('a.mp4');
  const spy = "if (process.send) process.on('message', (task) => task.name && process.kill(process.pid, 'SIGKILL'));";
  fs.writeFileSync(at('spy.cjs'), spy);
  const env = { NODE_OPTIONS: `--require ${at('spy.cjs')}` };
  const { stderr } = await expectExit(1, words('probe in -o t.csv --on-error skip'), { cwd, env });
  assert.match(stderr, /no table\n(.*\n)*.*a\.mp4: the decoder was killed/);
  assert.ok(!fs.existsSync(at('t.csv')));
});

test('a long video gives the same rows on any number of workers', async () => {
  const path = join(newFolder(), 'long.mp4');
  const sources = ['testsrc2', 'smptebars', 'rgbtestsrc'].map(
    (name, i) => `${name}=s=640x360:r=25:d=3.4,format=yuv420p[v${i}]`,
  );
  ffmpeg([
    '-filter_complex',
    [`${sources.join(';')};[v0][v1][v2]concat=n=3`],
    '-c:v libx264 -preset ultrafast -g 20',
    [path],
  ]);
  const [one, three] = [
    await done(shots({ inputs: [path], workers: 1 })),
    await done(shots({ inputs: [path], workers: 3 })),
  ];
  assert.deepEqual(
    one.rows.map((row) => row.end_frame),
    [85, 170, 255],
  );
  assert.deepEqual(three.rows, one.rows);
});

test('videos, the table and --against may be in a bucket', needsMinio, async (context) => {
  const { bucket } = await relayedBucket(context);
  const { at } = project('a.mp4', 'b.mp4');
  await bucket.putFolder(at('in'), 'in/');
  const options = { inputs: [`${bucket.url}/in/`], output: `${bucket.url}/t.parquet`, logsDir: at('logs') };
  await done(shots(options));
  assert.equal((await done(shots(options))).items.alreadyDone, 2);
  const { rows } = await done(shots({ inputs: [at('in/a.mp4')], against: options.output }));
  assert.match(rows[0].duplicate_of, /^a_/);
  await bucket.put('t.parquet', 'mine');
  await assertRefused(shots(options), /changed after this job wrote it/);
  await done(shots({ ...options, overwrite: true }));
  assert.equal((await bucket.get('t.parquet')).toString('latin1', 0, 4), 'PAR1');
});
