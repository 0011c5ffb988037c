// The commands that keep records. Each runs in a project's folder, reads `in` or a manifest, and writes `out`.
import assert from 'node:assert/strict';
import { createHash } from 'node:crypto';
import { existsSync, readFileSync, rmSync, statSync } from 'node:fs';
import { basename } from 'node:path';
import { shots } from '../../dist/src/index.js';
import { range } from '../helpers/clips.js';
import { runRestOfChain } from './chain.js';
import { checkClipFolder, describeClipFolder } from './clip-folder.js';
import { EPISODE_LENGTHS, FILES, keysOf, numberOf, VIDEO_FPS, VIDEO_FRAMES } from './inputs.js';
import {
  checkEnergonFiles,
  checkIndex,
  describeClip,
  describeDataset,
  describeFrameFolders,
  describeMp4,
  describeShards,
  energonCounts,
  filesIn,
  numberIn,
  numbersInDataset,
  readJson,
  rowsIn,
  samplesIn,
  splitOf,
} from './outputs.js';

const SHARDS = 'out/s-%06d.tar';
const OF_FOLDERS = ['add', 'remove', 'rename', 'swap names', 'touch', 'replace', 'bring back'];
const OF_ROWS = ['add a row', 'reorder rows', 'delete a row', 'edit a row', 'remove, but not its rows'];
const OF_SHARDS = ['add a foreign shard', 'lose a result'];

const ofVideos = { keeps: true, workOf: (report) => report.sourceFrames / VIDEO_FRAMES };

const frames = {
  ...ofVideos,
  call: 'frames',
  files: FILES.videos,
  expect: ({ name, content }, { flag }) =>
    range(0, VIDEO_FRAMES, 3 - flag).map((i) => `${name}/${String(i).padStart(5, '0')} shows ${numberOf(content, i)}`),
};

const describeFrame = async ({ key, fields }) => `${key} shows ${await numberIn(fields.jpg)}`;

const SHUFFLING = { shuffle: 'all', seed: 1, maxSize: 12_000, videosPerShard: 2 };
const shuffled = { weight: 1, shortSteps: 1, spreads: true };

/** A row keeps its key when others come and go, unless a row with its video and range is among them. */
async function checkKeys({ state, notes }) {
  const samples = await samplesIn('out');
  assert.equal(new Set(samples.map(({ key }) => key)).size, samples.length, 'two clips have one key');
  const earlier = notes.keys;
  notes.keys = new Map();
  for (const { key, fields } of samples) {
    const { video, start } = JSON.parse(fields.json);
    const rows = state.rows.filter((row) => row.name === basename(video, '.mp4') && row.start === start);
    if (rows.length !== 1) continue;
    const row = `${video} from ${start}: ${fields.txt}`;
    assert.equal(key, earlier?.get(row) ?? key, `the key of ${row} has changed`);
    notes.keys.set(row, key);
  }
}

const clipsFromManifest = {
  ...ofVideos,
  call: 'clips',
  files: FILES.manifest,
  edits: [...OF_FOLDERS, ...OF_ROWS, ...OF_SHARDS],
  options: ({ flag }) => ({ manifest: 'rows.csv', output: SHARDS, count: 1 + flag, videosPerShard: 2 }),
  expect: ({ name, content }, { rows, flag }) =>
    rows
      .filter((row) => row.name === name)
      .map(({ start, caption }) => {
        const numbers = range(0, 1 + flag).map((i) => numberOf(content, VIDEO_FPS * start + i));
        return `${name} shows ${numbers.join()}: ${caption}`;
      }),
  read: describeShards(describeClip),
  check: checkKeys,
};

const mp4s = { ...ofVideos, call: 'clips', weight: 1, shortSteps: 2 };
const encodingOf = (flag) => ({ format: 'mp4', fps: VIDEO_FPS, count: 1 + flag });

/** The texts are left to `check`, since a user may have written them. */
const toClipFolder = { ...mp4s, read: describeClipFolder, check: checkClipFolder };
const OF_CLIP_FOLDERS = [...OF_FOLDERS, "edit a clip's text", "edit a clip's text", "lose a clip's file"];
const picturesOf = ({ name, content }, start, flag) =>
  `${name} shows ${range(0, 1 + flag)
    .map((i) => numberOf(content, VIDEO_FPS * start + i))
    .join()}`;

/** The rows of a video that is gone leave the table, for a file in the job folder. */
const table = (call, describe, more) => ({
  call,
  weight: 1,
  files: FILES.videos,
  follows: true,
  hasNoFlag: true,
  edits: [...OF_FOLDERS, 'lose a result'],
  options: () => ({ inputs: ['in'], output: 'out/table.jsonl', ...more }),
  read: () => rowsIn('out/table.jsonl').map((row) => `${basename(row.video, '.mp4')} ${describe(row)}`),
  isOrdered: true,
  // The report of `retry` counts the table as an item too.
  workOf: ({ items, summary }) => items.done - items.alreadyDone - (summary === undefined ? 1 : 0),
});

const describeText = ({ key, fields }) => `${key} ${fields.cls ?? '-'} ${fields.txt}`;
const cat = (more) => ({
  call: 'cat',
  files: FILES.shards,
  edits: [...OF_FOLDERS, 'edit a caption', ...OF_SHARDS],
  options: ({ flag }) => ({ inputs: ['in'], output: SHARDS, maxCount: 4, fields: flag ? ['txt'] : undefined, ...more }),
  expect: (source, { flag }) => keysOf(source).map((key) => `${key} ${flag ? '-' : source.content} ${source.caption}`),
  read: describeShards(describeText),
  check: () => checkIndex(more.index),
});

const secondSplit = (flag) => (flag ? 'test' : 'val');
const isInFirstHalf = (key) => createHash('sha256').update(key).digest()[0] < 128;

/** It skips what exists and writes in two steps, as users' programs do. */
const WORKER = `while IFS='"' read -r _ _ _ id _ _ _ text _; do
  [ -e "$2/$id.txt" ] && continue
  echo "$id" >> done.log
  { printf %s "$0 of "; sleep 0.003; printf %s "$text"; } > "$2/$id.txt"
done < "$1"`;

const linesIn = (path) => (existsSync(path) ? readFileSync(path, 'utf8').split('\n').length - 1 : 0);

function framesOf({ content }, episodes = [0, 1, 2]) {
  const rows = EPISODE_LENGTHS.flatMap((length, episode) => range(0, length).map((frame) => ({ episode, frame })));
  return rows.flatMap(({ episode, frame }, i) =>
    episodes.includes(episode) ? `frame ${frame} has ${numberOf(content, i)}` : [],
  );
}

/** An extra file of `meta` is there if all inputs have it. */
async function checkDataset({ state }) {
  assert.equal(readJson('out/meta/info.json').total_frames, (await describeDataset()).length, 'info.json is stale');
  const isWanted = state.sources.every(({ content }) => content % 2 === 1);
  assert.equal(existsSync('out/meta/modality.json'), isWanted, 'whether there is a meta/modality.json');
}

const dataset = {
  files: FILES.datasets,
  needsPython: true,
  isOrdered: true,
  read: describeDataset,
  check: checkDataset,
};
const ofOneDataset = { ...dataset, sources: 1, edits: ['touch', 'replace'] };

/**
 * - `call` and `options` are the library call, `files` its inputs, and `edits` those that fit besides the common ones.
 * - `expect` gives the samples that one source must become, and `read` those that are there. `check` asserts the rest.
 * - With `keeps`, results stay when their input goes. With `follows`, they go too, since they only describe it.
 *   With neither, the run is refused.
 * - With `spreads`, a source's samples are in many shards, so a lost shard leaves only a part of a gone source's.
 * - With `hasTwins`, two samples may read alike. `shortSteps` is its number of steps in the short run, if not the usual.
 * - `makeRoom` removes what the user must remove before the flag can change, even with `--overwrite`.
 * - `workOf` a report, or the growth of `countWork`, says how many sources a run worked on.
 * - `ways` are the ways to rerun it, if not the usual mix. `weight` is its part of the steps: cheap ones get more.
 */
const ALL = {
  'frames to folders': {
    ...frames,
    weight: 1,
    edits: [...OF_FOLDERS, 'label a frame', 'lose a result'],
    options: ({ flag }) => ({ inputs: ['in'], output: 'out', every: 3 - flag }),
    read: describeFrameFolders,
  },
  'frames to shards': {
    ...frames,
    weight: 1,
    edits: [...OF_FOLDERS, ...OF_SHARDS],
    options: ({ flag }) => ({ inputs: ['in'], output: SHARDS, every: 3 - flag, videosPerShard: 2, index: true }),
    read: describeShards(describeFrame),
    check: () => checkIndex(true),
  },
  'frames shuffled': {
    ...frames,
    ...shuffled,
    edits: [...OF_FOLDERS, ...OF_SHARDS],
    options: ({ flag }) => ({ inputs: ['in'], output: SHARDS, every: 3 - flag, index: true, ...SHUFFLING }),
    read: describeShards(describeFrame),
    check: () => checkIndex(true),
  },
  'clips from a folder': {
    ...ofVideos,
    weight: 1,
    shortSteps: 2,
    call: 'clips',
    files: FILES.captionedVideos,
    edits: [...OF_FOLDERS, 'edit a caption', ...OF_SHARDS],
    options: ({ flag }) => ({ inputs: ['in'], output: SHARDS, count: 1 + flag, videosPerShard: 2 }),
    expect({ name, content, caption }, { flag }) {
      const numbers = [0, VIDEO_FRAMES - 1].slice(0, 1 + flag).map((i) => numberOf(content, i));
      return [`${name} shows ${numbers.join()}: ${caption}`];
    },
    read: describeShards(describeClip),
  },
  'clips from a manifest': { ...clipsFromManifest, weight: 1, shortSteps: 2 },
  'clips from a manifest, shuffled': {
    ...clipsFromManifest,
    ...shuffled,
    options: (state) => ({ ...clipsFromManifest.options(state), ...SHUFFLING }),
  },
  'mp4 shards': {
    ...clipsFromManifest,
    ...mp4s,
    options: ({ flag }) => ({ manifest: 'rows.csv', output: SHARDS, videosPerShard: 2, ...encodingOf(flag) }),
    read: describeShards(describeMp4),
  },
  'mp4 folder from a folder': {
    ...toClipFolder,
    files: FILES.captionedVideos,
    edits: [...OF_CLIP_FOLDERS, 'edit a caption'],
    options: ({ flag }) => ({ inputs: ['in'], output: 'out', ...encodingOf(flag) }),
    expect: (source, { flag }) => [picturesOf(source, 0, flag)],
    captions: (source, { flag }) => [[picturesOf(source, 0, flag), source.caption]],
  },
  'mp4 folder of shots': {
    ...toClipFolder,
    files: FILES.captionedVideos,
    edits: [...OF_CLIP_FOLDERS, 'edit a caption'],
    options: ({ flag }) => ({ inputs: ['in'], output: 'out', shots: true, sensitivity: 0.1, ...encodingOf(flag) }),
    expect: (source, { flag }) => [picturesOf(source, 0, flag)],
    captions: (source, { flag }) => [[picturesOf(source, 0, flag), source.caption]],
  },
  'mp4 folder from a manifest': {
    ...toClipFolder,
    files: FILES.manifest,
    edits: [...OF_CLIP_FOLDERS, ...OF_ROWS],
    hasTwins: true,
    options: ({ flag }) => ({ manifest: 'rows.csv', output: 'out', ...encodingOf(flag) }),
    expect: (source, { rows, flag }) =>
      rows.filter(({ name }) => name === source.name).map(({ start }) => picturesOf(source, start, flag)),
    captions: (source, { rows, flag }) =>
      rows
        .filter(({ name }) => name === source.name)
        .map(({ start, caption }) => [picturesOf(source, start, flag), caption]),
  },
  probe: {
    ...table('probe', ({ frames: count, bytes }) => `has ${count} frames in ${bytes} bytes`),
    expect: ({ name }) => [`${name} has ${VIDEO_FRAMES} frames in ${statSync(`in/${name}.mp4`).size} bytes`],
  },
  shots: {
    ...table('shots', ({ end_frame: end }) => `ends at ${end}`, { sensitivity: 0.1 }),
    expect: ({ name }) => [`${name} ends at ${VIDEO_FRAMES}`],
    async check() {
      const { rows } = await shots({ inputs: ['in'], sensitivity: 0.1, workers: 1 });
      assert.deepEqual(rowsIn('out/table.jsonl'), rows, 'the table is unlike that of a first run');
    },
  },
  'cat in order': { ...cat({}), weight: 2, isOrdered: true },
  'cat shuffled': { ...cat({ shuffle: 'all', seed: 1, index: true }), weight: 2 },
  'cat split': {
    ...cat({}),
    weight: 2,
    edits: [...OF_FOLDERS, 'edit a caption', 'lose a result'],
    options: ({ flag }) => ({
      inputs: ['in'],
      output: 'out/{split}/s-%06d.tar',
      maxCount: 4,
      split: { train: 1, [secondSplit(flag)]: 1 },
    }),
    expect: (source, { flag }) =>
      keysOf(source).map(
        (key) => `${isInFirstHalf(key) ? 'train' : secondSplit(flag)} ${key} ${source.content} ${source.caption}`,
      ),
    makeRoom() {
      for (const path of [...filesIn('out', /\.tar$/), 'out/.{split}_s-%06d.tar.job'])
        rmSync(path, { recursive: true, force: true });
    },
    read: describeShards((sample) => `${splitOf(sample)} ${describeText(sample)}`),
    ways: ['command', 'command', 'retry'],
  },
  'cat in tasks': {
    ...cat({ shuffle: 'all', seed: 1, task: '0/1' }),
    weight: 1,
    ways: ['tasks', 'tasks', 'command', 'retry'],
  },
  pack: {
    weight: 8,
    call: 'pack',
    lacksOption: 'workers',
    files: FILES.texts,
    edits: [...OF_FOLDERS, 'edit a caption', ...OF_SHARDS],
    options: ({ flag }) => ({ input: 'in', output: SHARDS, maxCount: 2 + flag, index: flag === 0 }),
    expect: ({ name, content, caption }) => [`${name} - ${content} ${caption}`],
    read: describeShards(describeText),
    check: ({ state }) => checkIndex(state.flag === 0),
    isOrdered: true,
    ways: ['command', 'command', 'retry'],
  },
  index: {
    weight: 6,
    call: 'index',
    lacksOption: 'fsync',
    files: FILES.shards,
    follows: true,
    hasNoFlag: true,
    edits: OF_FOLDERS,
    options: () => ({ inputs: ['in'], output: 'out' }),
    job: 'out/shardindex.json',
    expect: (source) => [
      `${source.name}.tar has ${keysOf(source).length} in ${statSync(`in/${source.name}.tar`).size} bytes`,
    ],
    read: () =>
      (existsSync('out/shardindex.json') ? readJson('out/shardindex.json').shardlist : []).map(
        ({ url, nsamples, filesize }) => `${basename(url)} has ${nsamples} in ${filesize} bytes`,
      ),
    ways: ['command', 'command', 'tasks'],
  },
  'index for Energon': {
    weight: 2,
    call: 'index',
    lacksOption: 'fsync',
    files: FILES.shards,
    follows: true,
    hasNoFlag: true,
    edits: OF_FOLDERS,
    options: () => ({ inputs: ['in'], for: 'energon' }),
    expect: (source) => [`${source.name}.tar has ${keysOf(source).length}`],
    read: () => Object.entries(energonCounts('in')).map(([name, count]) => `${name} has ${count}`),
    check: () => checkEnergonFiles('in'),
    ways: ['command', 'command', 'tasks'],
  },
  fanout: {
    weight: 7,
    call: 'fanout',
    lacksOption: 'fsync',
    files: FILES.entries,
    keeps: true,
    edits: [...OF_FOLDERS, 'reorder entries', 'edit a caption', 'lose a result'],
    options: ({ flag }) => ({
      manifest: 'entries.jsonl',
      output: 'out',
      pattern: '{id}.txt',
      stagger: 0,
      command: ['sh', '-c', WORKER, `model${flag}`, '{chunk_manifest}', '{output_dir}'],
    }),
    expect: ({ name, content, caption }, { flag }) => [`${name}: model${flag} of ${content}-${caption}`],
    read: () => filesIn('out', /^out\/\w\d+\.txt$/).map((path) => `${basename(path, '.txt')}: ${readFileSync(path)}`),
    countWork: () => linesIn('done.log'),
  },
  'lerobot merge': {
    ...dataset,
    weight: 3,
    call: 'lerobotMerge',
    sources: 2,
    edits: OF_FOLDERS,
    namesInputs: true,
    options: ({ sources, flag }) => ({
      inputs: sources.map(({ name }) => `in/${name}`).sort(),
      output: 'out',
      concatenateData: flag === 0,
    }),
    expect: (source) => framesOf(source),
    ways: ['command', 'command', 'retry'],
  },
  'lerobot select': {
    ...ofOneDataset,
    weight: 3,
    call: 'lerobotSelect',
    options: ({ sources, flag }) => ({ input: `in/${sources[0].name}`, output: 'out', episodes: [flag, 2] }),
    expect: (source, { flag }) => framesOf(source, [flag, 2]),
    ways: ['command', 'command', 'retry'],
  },
  'lerobot export': {
    ...ofOneDataset,
    weight: 1,
    call: 'lerobotExport',
    options: ({ sources, flag }) => ({
      input: `in/${sources[0].name}`,
      output: 'out',
      to: 'v2.1',
      robotType: `arm${flag}`,
    }),
    expect: (source) => framesOf(source),
    ways: ['command', 'command', 'retry'],
  },
  'lerobot to-video': {
    ...ofOneDataset,
    weight: 1,
    call: 'lerobotToVideo',
    options: ({ sources, flag }) => ({ input: `in/${sources[0].name}`, output: 'out', codec: 'h264', gop: 2 + flag }),
    expect: (source) => framesOf(source),
    async check(project) {
      await checkDataset(project);
      const numbers = (await describeDataset()).map((line) => Number(line.split(' ').at(-1)));
      assert.deepEqual(numbersInDataset(), numbers, 'the video does not show the rows');
    },
  },
  chain: {
    ...clipsFromManifest,
    weight: 1,
    edits: [...OF_FOLDERS, ...OF_ROWS],
    check: runRestOfChain,
  },
};

export const SCENARIOS = Object.entries(ALL).map(([name, scenario]) => ({
  name,
  sources: 3,
  ways: ['command', 'command', 'command', 'retry', 'tasks'],
  ...scenario,
}));
