// Small inputs for every command. Each is made once, and copied into the folders of the tests that name it.
import * as fs from 'node:fs';
import { join } from 'node:path';
import { makeClip } from '../helpers/clips.js';
import { peer } from '../helpers/lerobot.js';
import { newFolder, writeScript } from '../helpers/run.js';
import { writeShards } from '../helpers/tars.js';

/** Only the last of the shards, and of the files, has members of this size. */
export const LARGE_BYTES = 100_000;

const MAKERS = {
  videos(path) {
    for (const [i, name] of ['a', 'b', 'c', 'd'].entries())
      makeClip(`${path}/${name}.mp4`, undefined, { frames: 9 + i });
    fs.writeFileSync(`${path}/clips.csv`, 'video,caption\na.mp4,one\nb.mp4,two\nc.mp4,three\nd.mp4,four\n');
  },
  async tars(path) {
    fs.mkdirSync(path);
    await writeShards(path, { a: 70, b: 90, c: 60 });
    await writeShards(path, { d: 20 }, () => LARGE_BYTES);
  },
  files(path) {
    fs.mkdirSync(path);
    for (let i = 10; i < 30; i++)
      fs.writeFileSync(`${path}/${i}.bin`, Buffer.alloc(i < 29 ? 100 : LARGE_BYTES, `${i}`));
  },
  damaged(path) {
    fs.mkdirSync(path);
    for (const name of ['x.mp4', 'x.tar']) fs.writeFileSync(`${path}/${name}`, Buffer.alloc(3000, 'not a header'));
  },
  program(path) {
    fs.mkdirSync(path);
    fs.writeFileSync(`${path}/m.jsonl`, Array.from({ length: 6 }, (_, id) => `{"id": ${id}}\n`).join(''));
    // It overwrites what exists, so an entry that is handed out twice shows.
    writeScript(`${path}/worker`, `for id in $(tr -dc '0-9\\n' < "$1"); do echo "made $id" > "$2/$id.txt"; done`);
  },
  /** The second dataset has a video of more than LARGE_BYTES. */
  sets(path) {
    const encoding = '"-pix_fmt yuv420p -vf noise=alls=60:allf=t -crf 5 -preset ultrafast"';
    peer(`[make(a[0] + "/a", [3, 2], 0, ${encoding}), make(a[0] + "/b", [40, 40], 5, ${encoding})]`, path);
  },
  images: (path) => peer('make(a[0], [6, 4, 5, 3])', path),
};

const originals = newFolder();

/** Leaves `folder` with these inputs and nothing else. Paths go into some outputs, so runs to compare share a folder. */
export async function resetFolder(folder, names) {
  fs.rmSync(folder, { recursive: true, force: true });
  fs.mkdirSync(join(folder, 'out'), { recursive: true });
  for (const name of names) {
    if (!fs.existsSync(join(originals, name))) await MAKERS[name](join(originals, name));
    fs.cpSync(join(originals, name), join(folder, name), { recursive: true });
  }
}

export const FANOUT_OUTPUTS = '--manifest program/m.jsonl -o out/texts --pattern {id}.txt';
export const FANOUT = `fanout ${FANOUT_OUTPUTS} --workers 1 --stagger 0`;
export const WORKER = '-- program/worker {chunk_manifest} {output_dir}';
