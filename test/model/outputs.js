// Reads outputs without shardmill. Each sample becomes one line of text, which says all that it was made from.
import assert from 'node:assert/strict';
import { existsSync, readdirSync, readFileSync, statSync, writeFileSync } from 'node:fs';
import { basename, dirname, join } from 'node:path';
import { parquetReadObjects } from 'hyparquet';
import { compressors } from 'hyparquet-compressors';
import { numberShown, numbersInVideo } from '../helpers/clips.js';
import { peer } from '../helpers/lerobot.js';
import { newFolder, sha256 } from '../helpers/run.js';
import { membersIn } from '../helpers/tars.js';

/** The files that a loader would find below a folder, which leaves out the hidden ones. */
export function filesIn(folder, pattern = /./) {
  if (!existsSync(folder)) return [];
  const entries = readdirSync(folder, { withFileTypes: true }).filter(({ name }) => !name.startsWith('.'));
  const paths = entries.flatMap((entry) =>
    entry.isDirectory() ? filesIn(join(folder, entry.name)) : join(folder, entry.name),
  );
  return paths.filter((path) => pattern.test(path)).sort();
}

export const hashesIn = (folder) =>
  Object.fromEntries(filesIn(folder).map((path) => [path, sha256(readFileSync(path))]));
export const readJson = (path) => JSON.parse(readFileSync(path));
export const rowsIn = (path) =>
  existsSync(path)
    ? readFileSync(path, 'utf8')
        .split('\n')
        .filter(Boolean)
        .map((line) => JSON.parse(line))
    : [];

const shown = new Map();
/** Most pictures are read many times. */
export function numberIn(bytes) {
  const hash = sha256(bytes);
  if (!shown.has(hash)) shown.set(hash, numberShown(bytes));
  return shown.get(hash);
}

/** `{ shard, key, fields }` for each sample of the shards below a folder. */
export async function samplesIn(folder) {
  const samples = [];
  for (const shard of filesIn(folder, /\.tar$/)) {
    for (const [name, bytes] of await membersIn(shard)) {
      const [, key, field] = /^([^.]+)\.(.+)$/.exec(name);
      const last = samples.at(-1);
      if (last?.shard !== shard || last.key !== key || field in last.fields) samples.push({ shard, key, fields: {} });
      samples.at(-1).fields[field] = bytes;
    }
  }
  return samples;
}

export const describeShards = (describe) => async () => Promise.all((await samplesIn('out')).map(describe));

export async function describeClip({ fields }) {
  const pictures = Object.keys(fields).filter((field) => field.endsWith('.jpg'));
  const numbers = await Promise.all(pictures.map((field) => numberIn(fields[field])));
  return `${basename(JSON.parse(fields.json).video, '.mp4')} shows ${numbers.join()}: ${fields.txt}`;
}

const played = new Map();
function numbersInMp4(bytes) {
  const hash = sha256(bytes);
  if (!played.has(hash)) {
    const path = join(newFolder(), 'clip.mp4');
    writeFileSync(path, bytes);
    played.set(hash, numbersInVideo(path).join());
  }
  return played.get(hash);
}

export const describeMp4 = ({ fields }) =>
  `${basename(JSON.parse(fields.json).video, '.mp4')} shows ${numbersInMp4(fields.mp4)}: ${fields.txt}`;

/** Each MP4 of a folder of clips, with its text. */
export const clipsInFolder = () =>
  filesIn('out', /\.mp4$/).map((path) => {
    const textPath = path.replace(/mp4$/, 'txt');
    const pictures = `${/^[a-z]\d+/.exec(basename(path))[0]} shows ${numbersInMp4(readFileSync(path))}`;
    return { path, textPath, pictures, text: existsSync(textPath) ? readFileSync(textPath, 'utf8') : undefined };
  });

export const describeFrameFolders = () =>
  Promise.all(
    filesIn('out', /\.jpg$/).map(async (path) => `${path.slice(4, -4)} shows ${await numberIn(readFileSync(path))}`),
  );

export function energonCounts(root) {
  const path = join(root, '.nv-meta/.info.json');
  return existsSync(path) ? readJson(path).shard_counts : {};
}

/** The splits and the offsets must be those of the shards as they are now, whose members are all under 512 bytes. */
export function checkEnergonFiles(root) {
  const shards = filesIn(root, /\.tar$/);
  const listed = readFileSync(join(root, '.nv-meta/split.yaml'), 'utf8').match(/\w+\.tar/g);
  assert.deepEqual(listed.sort(), shards.map((path) => basename(path)).sort(), 'split.yaml is stale');
  assert.deepEqual(filesIn(root, /\.idx$/).sort(), shards.map((path) => `${path}.idx`).sort(), 'offsets are left over');
  for (const path of shards) {
    const [tar, idx] = [path, `${path}.idx`].map((name) => readFileSync(name));
    const keys = [];
    for (let at = 0; tar[at]; at += 1024) keys.push(tar.toString('latin1', at, tar.indexOf('.', at)));
    const starts = [...new Set(keys)].map((key) => 1024 * keys.indexOf(key));
    const offsets = Array.from({ length: idx.length / 8 }, (_, i) => Number(idx.readBigUInt64LE(8 * i)));
    assert.deepEqual(offsets, [...starts, 1024 * keys.length], `${path}.idx is stale`);
  }
}

/** An index beside the shards must describe them as they are now. */
export async function checkIndex(isWanted) {
  assert.equal(existsSync('out/shardindex.json') || !isWanted, true, 'the index is missing');
  const counts = {};
  for (const { shard } of await samplesIn('out')) counts[basename(shard)] = (counts[basename(shard)] ?? 0) + 1;
  if (existsSync('out/sizes.json')) assert.deepEqual(readJson('out/sizes.json'), counts, 'sizes.json is stale');
  if (!existsSync('out/shardindex.json')) return;
  const listed = readJson('out/shardindex.json').shardlist.map(({ url, nsamples, filesize }) => [
    url,
    nsamples,
    filesize,
  ]);
  const actual = Object.entries(counts).map(([name, count]) => [name, count, statSync(join('out', name)).size]);
  assert.deepEqual(listed, actual, 'shardindex.json is stale');
}

export async function describeDataset() {
  const lines = [];
  for (const path of filesIn('out/data', /\.parquet$/)) {
    const file = new Uint8Array(readFileSync(path)).buffer;
    for (const row of await parquetReadObjects({ file, compressors, columns: ['observation.state', 'frame_index'] }))
      lines.push(`frame ${row.frame_index} has ${row['observation.state'][0]}`);
  }
  return lines;
}

const decoded = new Map();
/** The numbers that a dataset's videos show, in order. */
export function numbersInDataset() {
  return filesIn('out/videos', /\.mp4$/).flatMap((path) => {
    const hash = sha256(readFileSync(path));
    if (!decoded.has(hash)) decoded.set(hash, markersIn(path));
    return decoded.get(hash);
  });
}

function markersIn(path) {
  const read = `subprocess.check_output([FFMPEG, '-v', 'error', '-i', a[0], '-f', 'rawvideo', '-pix_fmt', 'rgb24', '-'])`;
  return peer(`[marker(picture) for picture in np.frombuffer(${read}, np.uint8).reshape(-1, 64, 64, 3)]`, path);
}

export const splitOf = ({ shard }) => basename(dirname(shard));
