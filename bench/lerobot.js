// Merging, selecting, exporting and converting against a plain copy, how a merge grows with the shards, and the memory for image datasets.
import assert from 'node:assert/strict';
import { readdirSync, renameSync } from 'node:fs';
import { join } from 'node:path';
import { peerPython, providePythonPeers } from '../scripts/peers.js';
import {
  benchFile,
  execute,
  FFMPEG,
  ffmpeg,
  peakMegabytes,
  race,
  remove,
  scratchFolder,
  shardmill,
} from './harness.js';

/** The rows by pyarrow, and the packets by ffmpeg, which reads the copies of one episode once. */
const COUNT = `import glob, os, subprocess, sys, pyarrow.parquet as pq
find = lambda pattern: glob.glob(sys.argv[1] + "/**/" + pattern, recursive=True)
read = lambda path: subprocess.check_output([sys.argv[2], "-v", "error", "-i", path, "-c", "copy", "-f", "framecrc", "-"]).count(b"\\n0,")
known = {}
def packets(path):
    key = os.path.getsize(path) if "episode_" in path else path
    return known.get(key) or known.setdefault(key, read(path))
print(sum(len(pq.read_table(path, columns=["index"])) for path in find("data/*/*.parquet")), sum(map(packets, find("*.mp4"))))`;

export default async function benchLerobot({ videoFolder, rounds }) {
  assert.ok(providePythonPeers(), 'pyarrow is missing: install micromamba, or set SHARDMILL_TEST_PYTHON');
  const folder = scratchFolder();
  const at = (name) => join(folder, name);
  const output = at('out');
  const reset = () => remove(output, `${output}.job`);
  const make = (name, ...args) => execute([peerPython, benchFile('lerobot_shards.py'), at(name), ...args.map(String)]);
  const merge = (...inputs) => [...shardmill, 'lerobot', 'merge', ...inputs, '-o', output];
  const count = async (frames) => {
    assert.equal((await execute([peerPython, '-c', COUNT, output, FFMPEG])).trim(), `${frames} ${2 * frames}`);
    return `${frames} rows, ${2 * frames} packets`;
  };

  const source = join(
    videoFolder,
    readdirSync(videoFolder).find((name) => name.endsWith('.mp4')),
  );
  const encoding = '-an -vf scale=640:480,fps=30 -frames:v 300 -c:v libx264 -preset veryfast -g 2 -b:v 1800k'.split(
    ' ',
  );
  // The source's timecode would become a second track, which no recorded dataset has.
  await ffmpeg('-stream_loop', '-1', '-i', source, ...encoding, '-map_metadata', '-1', at('episode.mp4'));
  await ffmpeg('-stream_loop', '9', '-i', at('episode.mp4'), '-c', 'copy', at('shard.mp4'));
  await make('large', 20, 10, 300, at('shard.mp4'));
  const raceCopy = async (title, input, command, frames, allFrames = frames) => {
    const ways = [
      { name: 'shardmill', frames, run: () => execute(command) },
      { name: 'cp -r', frames: allFrames, run: () => execute(['cp', '-r', '--reflink=never', input, output]) },
    ];
    const megabytes = parseInt(await execute(['du', '-s', '--block-size=1000000', input]));
    await race(`${title}, ${megabytes} MB`, ways, {
      rounds,
      reset,
      check: (way) => count(way.frames),
      warmMegabytes: 1500,
    });
    reset();
    console.log(`Peak memory: ${await peakMegabytes(command)} MB`);
  };
  await raceCopy(
    '20 shards, two 640x480 cameras',
    at('large'),
    merge('--shards-dir', at('large'), '--num-shards', '20'),
    60_000,
  );
  renameSync(output, at('merged'));
  remove(at('large'));
  const tenth = Array.from({ length: 20 }, (_, i) => 10 * i + 3).join();
  const select = [...shardmill, 'lerobot', 'select', at('merged'), '--exclude-episodes', tenth, '-o', output];
  await raceCopy('Nine tenths of that merge', at('merged'), select, 54_000, 60_000);
  const toV2 = [...shardmill, 'lerobot', 'export', at('merged'), '--to', 'v2.1', '-o', output];
  await raceCopy('That merge to v2.1', at('merged'), toV2, 60_000);
  remove(at('merged'));
  await make('old', 'v2.1', 1000, 300, at('episode.mp4'));
  await raceCopy('1,000 episodes of v2.1', at('old'), merge(at('old')), 300_000);
  remove(at('old'));

  await make('many', 200, 1, 300, at('episode.mp4'));
  const sizes = [20, 200].map((shards) => ({
    name: `${shards} shards`,
    shards,
    run: () => execute(merge('--shards-dir', at('many'), '--num-shards', String(shards))),
  }));
  await race('Shards of one episode', sizes, { rounds, reset, check: ({ shards }) => count(300 * shards) });
  remove(at('many'));

  await make('images', 1, 40, 50);
  reset();
  console.log(
    `\nAn image dataset of 920 MB in one file: its merge peaks at ${await peakMegabytes(merge(at('images')))} MB`,
  );
  reset();
  const conversion = [...shardmill, 'lerobot', 'to-video', at('images'), '-o', output, '--codec', 'h264'];
  console.log(`and to-video, with its encoders, at ${await peakMegabytes(conversion)} MB (${await count(2000)})`);
}
