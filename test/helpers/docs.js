// The examples in the manual, and the data that they work on.
import { execFile } from 'node:child_process';
import { mkdirSync, readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { promisify } from 'node:util';
import sharp from 'sharp';
import { peerPython } from '../../scripts/peers.js';
import { root } from '../../scripts/system.js';
import { makeClip } from './clips.js';
import { peer } from './lerobot.js';
import { list, MAIN, newFolder, writeScript } from './run.js';
import { keysFor, tarOf } from './tars.js';

export const PAGES = [
  'README.md',
  'CONTRIBUTING.md',
  ...list(join(root, 'docs'))
    .filter((name) => name.endsWith('.md'))
    .map((name) => `docs/${name}`),
];

export const readPage = (page) => readFileSync(join(root, page), 'utf8');

export const blocksIn = (text) =>
  [...text.matchAll(/^```(\w+)\n([^]*?)^```/gm)].map(([, language, code]) => ({ language, code }));

/** Blocks marked `bash`, `python` and `ts` are run. Those marked `sh` need a cluster, a network or a user's own program. */
export const codeBlocks = (page, language) =>
  blocksIn(readPage(page)).flatMap((block) => (block.language === language ? block.code : []));

const bin = newFolder();
writeScript(join(bin, 'shardmill'), `exec "${process.execPath}" "${MAIN}" "$@"`);
// Python gets the clone's module, and that runs the clone's command.
writeFileSync(
  join(bin, 'sitecustomize.py'),
  `from shardmill import _runtime\n_runtime.command = lambda: ${JSON.stringify([process.execPath, MAIN])}\n`,
);
const pythonPath = `${bin}:${join(root, 'python')}\${PYTHONPATH:+:$PYTHONPATH}`;
writeScript(join(bin, 'python'), `PYTHONDONTWRITEBYTECODE=1 PYTHONPATH="${pythonPath}" exec "${peerPython}" "$@"`);

/** A block that starts with a file's name is a program for other blocks to run. */
export const fileNameOf = (code) => /^# (\w+\.py)\n/.exec(code)?.[1];

/** Runs `bash` or `python` code with `shardmill` and the readers' `python` on the PATH. Gives its stdout. */
export async function runExample(language, code, { cwd, env }) {
  const flags = language === 'bash' ? ['-e', '-o', 'pipefail'] : [];
  const options = { cwd, env: { ...process.env, ...env, PATH: `${bin}:${process.env.PATH}` } };
  return (await promisify(execFile)(language, [...flags, '-c', code], options)).stdout;
}

export async function makeExampleData(folder, { hasDatasets = false } = {}) {
  for (const name of 'abc') makeClip(join(folder, `videos/${name}.mp4`));
  writeFileSync(join(folder, 'clips.csv'), 'video,start,end,caption\nvideos/a.mp4,0,1,one\nvideos/b.mp4,0.5,2,two\n');
  mkdirSync(join(folder, 'in'));
  const picture = await sharp({ create: { width: 32, height: 24, channels: 3, background: 'teal' } })
    .jpeg()
    .toBuffer();
  for (const shard of [0, 1, 2, 3]) {
    const members = keysFor(`s${shard}-`, 50).flatMap((key) => [
      [`${key}.jpg`, picture],
      [`${key}.json`, '{"id": 1}'],
      [`${key}.txt`, `the caption of ${key}`],
    ]);
    writeFileSync(join(folder, `in/in-00${shard}.tar`), await tarOf(members));
  }
  if (hasDatasets)
    peer(
      '[make(a[0] + "/images", [5, 6, 4])] + [make(f"{a[0]}/shards/shard_000{i}", [5, 6], 11 * i, "-pix_fmt yuv420p") for i in range(3)]',
      folder,
    );
}
