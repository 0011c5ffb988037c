// One short run of each path that leans on Node's own parts: helper processes, threads, addons, zlib and fetch.
// CI runs it on every release of Node that we support.
import assert from 'node:assert/strict';
import { execFileSync } from 'node:child_process';
import { readFileSync, writeFileSync } from 'node:fs';
import { createServer } from 'node:http';
import { join } from 'node:path';
import { before, test } from 'node:test';
import { needsAddon } from '../helpers/clips.js';
import { makeExampleData } from '../helpers/docs.js';
import { peer } from '../helpers/lerobot.js';
import { list, needsPython, newFolder, succeed } from '../helpers/run.js';

const cwd = newFolder();
const countIn = (archive, ending) =>
  execFileSync('tar', ['-tf', archive], { cwd, encoding: 'utf8' })
    .split('\n')
    .filter((name) => name.endsWith(ending)).length;

async function shardmill(line) {
  const { stderr, json } = await succeed(['--json', ...line.split(' ')], { cwd });
  assert.doesNotMatch(stderr, /\(node:\d+\)/, 'Node printed a warning');
  return json;
}

before(() => makeExampleData(cwd, { hasDatasets: !needsPython.skip }));

test('frames and clips, on both decoders', needsAddon, async () => {
  assert.equal((await shardmill('frames videos -o frames --decoder libav')).encoder, 'native');
  assert.equal(list(join(cwd, 'frames/a')).length, 15);
  await shardmill('clips --manifest clips.csv --count 4 --decoder ffmpeg -o clips.tar');
  assert.equal(countIn('clips.tar', '.jpg'), 8);
  await shardmill('preview clips.tar -o sheet.png');
});

test('shards from a server, through threads, into gzip', async (t) => {
  const server = createServer((request, response) => response.end(readFileSync(join(cwd, request.url))));
  await new Promise((resolve) => server.listen(0, '127.0.0.1', resolve));
  t.after(() => server.close());
  writeFileSync(join(cwd, 'twice.mjs'), 'export default (s) => [s, { ...s, key: `${s.key}-again` }];');
  const url = `http://127.0.0.1:${server.address().port}/in/in-00{0..3}.tar`;
  await shardmill(`cat ${url} --short-side 16 --format png --map twice.mjs -s all -o all.tar.gz`);
  assert.equal(countIn('all.tar.gz', '.png'), 400);
});

test('fanout', async () => {
  writeFileSync(join(cwd, 'm.jsonl'), '{"id": "a"}\n');
  await shardmill('fanout --manifest m.jsonl -o out --pattern {id} --workers 1 -- cp {chunk_manifest} out/a');
  assert.equal(readFileSync(join(cwd, 'out/a'), 'utf8'), '{"id": "a"}\n');
});

test('a LeRobot merge', needsPython, async () => {
  await shardmill('lerobot merge --shards-dir shards --num-shards 3 -o merged');
  assert.equal(peer('check_pictures(a[0])', join(cwd, 'merged')), 33);
});
