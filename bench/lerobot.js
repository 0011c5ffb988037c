// A merge against a plain copy, how it grows with the shards, and the memory for image datasets.
import assert from 'node:assert/strict';
import { readdirSync } from 'node:fs';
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

/** The rows by pyarrow, and the packets by ffmpeg. */
const COUNT = `import glob, subprocess, sys, pyarrow.parquet as pq
find = lambda pattern: glob.glob(sys.argv[1] + "/**/" + pattern, recursive=True)
packets = lambda path: subprocess.check_output([sys.argv[2], "-v", "error", "-i", path, "-c", "copy", "-f", "framecrc", "-"]).count(b"\\n0,")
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
  await ffmpeg('-stream_loop', '-1', '-i', source, ...encoding, at('episode.mp4'));
  await ffmpeg('-stream_loop', '9', '-i', at('episode.mp4'), '-c', 'copy', at('shard.mp4'));
  await make('large', 20, 10, 300, at('shard.mp4'));
  const megabytes = parseInt(await execute(['du', '-s', '--block-size=1000000', at('large')]));
  const ways = [
    { name: 'shardmill', run: () => execute(merge('--shards-dir', at('large'))) },
    { name: 'cp -r', run: () => execute(['cp', '-r', '--reflink=never', at('large'), output]) },
  ];
  await race(`20 shards, two 640x480 cameras, ${megabytes} MB`, ways, {
    rounds,
    reset,
    check: () => count(60_000),
    warmMegabytes: 1500,
  });
  reset();
  console.log(`Peak memory: ${await peakMegabytes(merge('--shards-dir', at('large')))} MB`);
  remove(at('large'));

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
