// A project's inputs as plain data, and the files that stand for it.
//
// A state has `sources`, each `{ name, content, caption, stamp }`, the `rows` of a manifest, each
// `{ name, start, caption }`, and `flag`, which is 0 or 1. `content` is a small number that the source's bytes show, so
// a result tells what it was made from. `stamp` is its modification time.
import { mkdirSync, readdirSync, readFileSync, rmdirSync, rmSync, utimesSync, writeFileSync } from 'node:fs';
import { dirname, join } from 'node:path';
import { makeClip, range } from '../helpers/clips.js';
import { peer } from '../helpers/lerobot.js';
import { hashTree, newFolder } from '../helpers/run.js';
import { tarOf } from '../helpers/tars.js';

export const VIDEO_FRAMES = 6;
export const VIDEO_FPS = 2;
export const EPISODE_LENGTHS = [2, 3, 2];
/** The number that a frame of a video or of a dataset shows. */
export const numberOf = (content, frame) => 8 * content + frame;
export const keysOf = ({ content }) => range(0, 2 + (content % 3)).map((i) => `k${content}-${i}`);

function remember(make) {
  const made = new Map();
  return (content) => made.get(content) ?? made.set(content, make(content)).get(content);
}

const videoOf = remember((content) => {
  const first = numberOf(content, 0);
  const encoding = `-vf trim=start_frame=${first},setpts=PTS-STARTPTS -r ${VIDEO_FPS} -c:v libx264`;
  const shape = { frames: first + VIDEO_FRAMES, width: 80, height: 16, rate: VIDEO_FPS };
  return readFileSync(makeClip(join(newFolder(), 'clip.mp4'), encoding, shape));
});

const datasetOf = remember((content) => {
  const folder = newFolder();
  peer('make(*a)', folder, EPISODE_LENGTHS, numberOf(content, 0));
  return Object.keys(hashTree(folder)).map((name) => [name, readFileSync(join(folder, name))]);
});

const videos = ({ sources }) => sources.map(({ name, content, stamp }) => [`in/${name}.mp4`, videoOf(content), stamp]);

function shardOf(source) {
  const members = keysOf(source).flatMap((key) => [
    [`${key}.cls`, String(source.content)],
    [`${key}.txt`, source.caption],
  ]);
  return tarOf(members);
}

/** For each kind of input, its files as `[path, bytes, stamp]`. One without a stamp gets the time of its writing. */
export const FILES = {
  videos,
  captionedVideos: (state) => [
    ...videos(state),
    ...state.sources.map(({ name, caption }) => [`in/${name}.txt`, caption]),
  ],
  manifest(state) {
    const rows = state.rows.map(({ name, start, caption }) => `in/${name}.mp4,${start},${start + 1},${caption}\n`);
    return [...videos(state), ['rows.csv', `video,start,end,caption\n${rows.join('')}`]];
  },
  shards: ({ sources }) =>
    Promise.all(sources.map(async (source) => [`in/${source.name}.tar`, await shardOf(source), source.stamp])),
  texts: ({ sources }) =>
    sources.map(({ name, content, caption, stamp }) => [`in/${name}.txt`, `${content} ${caption}`, stamp]),
  entries({ sources }) {
    const lines = sources.map(({ name, content, caption }) =>
      JSON.stringify({ id: name, text: `${content}-${caption}` }),
    );
    return [['entries.jsonl', `${lines.join('\n')}\n`, Math.max(...sources.map(({ stamp }) => stamp))]];
  },
  datasets: ({ sources }) =>
    sources.flatMap(({ name, content, stamp }) => {
      const extra = content % 2 === 1 ? [['meta/modality.json', '{}']] : [];
      return [...datasetOf(content), ...extra].map(([path, bytes]) => [`in/${name}/${path}`, bytes, stamp]);
    }),
};

/** Brings the current folder from one list of files to another, and touches no file that is the same in both. */
export function writeChanges(earlier, files) {
  const gone = new Map(earlier.map(([path, ...rest]) => [path, rest]));
  for (const [path, bytes, stamp] of files) {
    const old = gone.get(path);
    gone.delete(path);
    if (old && old[1] === stamp && Buffer.from(old[0]).equals(Buffer.from(bytes))) continue;
    mkdirSync(dirname(path), { recursive: true });
    writeFileSync(path, bytes);
    if (stamp) utimesSync(path, stamp, stamp);
  }
  for (const path of gone.keys()) {
    rmSync(path);
    for (let folder = dirname(path); readdirSync(folder).length === 0; folder = dirname(folder)) rmdirSync(folder);
  }
}
