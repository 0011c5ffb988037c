// The commands that write. Each runs in a fresh folder with a copy of its inputs, and writes below `out/`.
import { existsSync, mkdirSync, readFileSync, rmSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { gzipSync } from 'node:zlib';
import { minioProgram, peerPython } from '../../scripts/peers.js';
import { makeClip } from '../helpers/clips.js';
import { peer } from '../helpers/lerobot.js';
import { writeScript } from '../helpers/run.js';
import { tarOf, writeShards } from '../helpers/tars.js';
import { makeReplacement } from './replacements.js';

const VIDEOS = ['videos/a.mp4', 'videos/b.mp4', 'videos/c.mkv', 'videos/d.avi'];
const SHARDS = ['tars/a.tar', 'tars/b.tar', 'tars/c.tar.gz'];
const DATASET = ['data/chunk-000/file-000.parquet', 'meta/episodes/chunk-000/file-000.parquet', 'meta/info.json'];
const videos = VIDEOS.join(' ');
const shards = SHARDS.join(' ');
const files = Array.from({ length: 40 }, (_, i) => `files/${i}.bin`);

/** It writes in two steps and skips what exists, as users' programs do. */
const WORKER = `tr -dc '0-9\\n' < "$1" | while read -r id; do
  [ -e "$2/$id.txt" ] && continue
  { /bin/echo "start of $id" && sleep 0.01 && /bin/echo end; } > "$2/$id.txt" || exit 1
done`;

/**
 * `inputs` are the files that it reads. `unit` says which files must appear together. With `takesAnyInput`, a changed
 * input may be a sound one. With `showsPartial`, a user's own program writes under the final names.
 * `undisturbed` are further files that it reads, and that no fault touches.
 * `ownScratch` matches what the user's own command leaves when it is killed.
 * `replaced` is the input that gets a replacement, and `tree` the folder that can be named in place of the inputs.
 * With `bucket`, it works on MinIO, and its output is copied to `out/` after each run. In `has`, `job` means that it keeps a job folder, `tasks` that it can be split, and `slurm` that it is one task there.
 * With `isTable`, a run that fails for an input that it may not read still writes the rows of the others.
 * With `links`, it writes beside its inputs, so `out/` has a link to each.
 */
const ALL = {
  'frames to folders': {
    line: `frames ${videos} -o out/frames`,
    inputs: VIDEOS,
    unit: /^frames\/\w+/,
    replaced: VIDEOS[0],
    tree: 'videos',
    has: 'children job tasks',
  },
  'frames to shards': {
    line: `frames ${videos} -o out/f-%d.tar --videos-per-shard 2 --decoder ffmpeg`,
    inputs: VIDEOS,
    replaced: VIDEOS[0],
    tree: 'videos',
    has: 'children threads job tasks',
  },
  'frames shuffled': {
    line: `frames ${videos} -s all --seed 1 -o out/f-%d.tar --max-size 200K --videos-per-shard 2 --index`,
    inputs: VIDEOS,
    replaced: VIDEOS[0],
    tree: 'videos',
    has: 'children job tasks',
  },
  'frames to one tar': { line: `frames ${videos} -o out/f.tar`, inputs: VIDEOS, has: 'children' },
  'frames to stdout': {
    line: `frames ${videos} -o - --decoder ffmpeg`,
    inputs: VIDEOS,
    has: 'children threads stdout',
  },
  'frames from http': {
    line: 'frames URL/videos/a.mp4 URL/videos/d.avi -o out/frames',
    inputs: [],
    unit: /^frames\/\w+/,
    has: 'children http',
  },
  'clips from a manifest': {
    line: 'clips --manifest clips.csv --count 4 -o out/c-%d.tar --videos-per-shard 2 --index',
    inputs: VIDEOS,
    undisturbed: ['clips.csv'],
    replaced: VIDEOS[0],
    has: 'children job tasks',
  },
  'clips of whole videos': {
    line: `clips ${videos} --clip-seconds 0.5 --count 4 -o out/c-%d.tar --videos-per-shard 2 --decoder ffmpeg`,
    inputs: VIDEOS,
    replaced: VIDEOS[0],
    tree: 'videos',
    has: 'children threads job tasks',
  },
  'mp4 clips to shards': {
    line: 'clips --manifest clips.csv --format mp4 --count 4 --fps 10 -o out/c-%d.tar --videos-per-shard 2',
    inputs: VIDEOS,
    undisturbed: ['clips.csv'],
    replaced: VIDEOS[0],
    has: 'children job tasks',
  },
  'mp4 clips to a folder': {
    line: 'clips --manifest clips.csv --format mp4 --count 4 --fps 10 -o out/clips',
    inputs: VIDEOS,
    undisturbed: ['clips.csv'],
    unit: /^clips\/.*/,
    replaced: VIDEOS[0],
    has: 'children job tasks',
  },
  'mp4 clips of whole videos to a folder': {
    line: `clips ${videos} --format mp4 --clip-seconds 0.6 --short-side 64 -o out/clips`,
    inputs: VIDEOS,
    unit: /^clips\/.*/,
    replaced: VIDEOS[0],
    tree: 'videos',
    has: 'children job tasks',
  },
  'mp4 clips of shots to a folder': {
    line: `clips ${videos} --shots --max-seconds 0.6 --format mp4 --short-side 64 -o out/clips`,
    inputs: VIDEOS,
    unit: /^clips\/.*/,
    tree: 'videos',
    has: 'children job tasks',
  },
  'mp4 clips from a stream to a folder': {
    line: 'clips URL/videos.tar --format mp4 --count 4 --fps 10 -o out/clips',
    inputs: [],
    has: 'children http',
  },
  'mp4 clips in a bucket': {
    line: 'clips BUCKET/videos/ --format mp4 --count 4 --fps 10 -o BUCKET/OUT/clips --logs-dir logs',
    inputs: [],
    has: 'children bucket',
  },
  probe: {
    line: `probe ${videos} -o out/videos.csv`,
    isTable: true,
    inputs: VIDEOS,
    takesAnyInput: true,
    replaced: VIDEOS[0],
    tree: 'videos',
    has: 'children job tasks',
  },
  shots: {
    line: `shots ${videos} -o out/shots.parquet --max-seconds 0.5`,
    isTable: true,
    inputs: VIDEOS,
    takesAnyInput: true,
    replaced: VIDEOS[0],
    tree: 'videos',
    has: 'children job tasks',
  },
  'probe of a stream': {
    line: 'probe URL/videos.tar -o out/videos.jsonl --decoder ffmpeg',
    isTable: true,
    inputs: [],
    has: 'children threads http',
  },
  'cat to one tar': { line: `cat ${shards} -s 50 --seed 1 -o out/all.tar.gz`, inputs: SHARDS, has: '' },
  'cat to shards': {
    line: `cat ${shards} -s all --seed 1 --memory 1M -o out/t-%d.tar --max-count 70 --index`,
    inputs: SHARDS,
    replaced: SHARDS[0],
    tree: 'tars',
    has: 'job tasks',
  },
  'cat in stages': {
    line: `cat ${shards} -s all --seed 1 -o out/t-%d.tar --shards 4 --task 0/1`,
    inputs: SHARDS,
    replaced: SHARDS[0],
    tree: 'tars',
    has: 'job',
  },
  'cat through stages': {
    line: `cat ${shards} --map stage.mjs --where sizes.bin>99 --split a=3,b=1 -o out/{split}-%d.tar --max-count 60`,
    inputs: SHARDS,
    undisturbed: ['stage.mjs'],
    replaced: SHARDS[0],
    tree: 'tars',
    has: 'threads job tasks',
  },
  'cat in phases, in order': {
    line: `cat ${shards} --map stage.mjs -o out/t-%d.tar --max-count 60 --cores 3`,
    inputs: SHARDS,
    undisturbed: ['stage.mjs'],
    replaced: SHARDS[0],
    tree: 'tars',
    has: 'threads job',
  },
  'cat in phases, shuffled': {
    line: `cat ${shards} --map stage.mjs -s all --seed 1 -o out/t-%d.tar --max-count 60 --cores 3`,
    inputs: SHARDS,
    undisturbed: ['stage.mjs'],
    replaced: SHARDS[0],
    tree: 'tars',
    has: 'threads job',
  },
  'cat to a command': {
    line: `cat ${shards} --max-count 100 --logs-dir logs -o`,
    ownScratch: /^out\/\.\d+-\d+$/,
    last: 'pipe:cat > out/.%d-$$ && sync out/.%d-$$ && mv out/.%d-$$ out/%d.tar && sync out',
    inputs: SHARDS,
    replaced: SHARDS[0],
    tree: 'tars',
    has: 'children job tasks',
  },
  'cat to stdout': { line: `cat ${shards}`, inputs: SHARDS, has: 'stdout' },
  'cat from http': {
    line: `cat ${SHARDS.map((name) => `URL/${name}`).join(' ')} --no-source -o out/t-%d.tar --max-count 100`,
    inputs: [],
    has: 'http',
  },
  'frames in a bucket': {
    line: 'frames BUCKET/videos/ -o BUCKET/OUT/frames --logs-dir logs',
    inputs: [],
    has: 'children bucket',
  },
  'clips shuffled in a bucket': {
    line: 'clips BUCKET/videos/ --clip-seconds 0.5 --count 4 -s all --seed 1 -o BUCKET/OUT/c-%d.tar --max-size 200K --logs-dir logs',
    inputs: [],
    has: 'children bucket',
  },
  'cat in a bucket': {
    line: 'cat BUCKET/tars/ -o BUCKET/OUT/t-%d.tar --max-count 60 --index --logs-dir logs',
    inputs: [],
    has: 'bucket',
  },
  'frames from a stream to folders': {
    line: 'frames URL/videos.tar -o out/frames',
    inputs: [],
    unit: /^frames\/\w+/,
    has: 'children http',
  },
  'frames from a stream to shards': {
    line: 'frames URL/videos.tar -o out/f-%d.tar --videos-per-shard 1',
    inputs: [],
    has: 'children http',
  },
  pack: {
    line: 'pack files -o out/p-%d.tar --max-count 15',
    inputs: files,
    takesAnyInput: true,
    replaced: files[3],
    tree: 'files',
    has: 'job',
  },
  index: { line: `index ${shards} -o out`, inputs: SHARDS, replaced: SHARDS[0], tree: 'tars', has: 'tasks' },
  'index for Energon': {
    line: 'index out --for energon',
    inputs: SHARDS.slice(0, 2),
    unit: /.*/,
    replaced: SHARDS[0],
    has: 'tasks links',
  },
  preview: { line: 'preview videos/a.mp4 --count 6 -o out/sheet.png', inputs: VIDEOS.slice(0, 1), has: 'children' },
  fanout: {
    line: 'fanout --manifest m.jsonl -o out/texts --pattern {id}.txt --workers 2 --stagger 0 --retries 1 -- ./worker {chunk_manifest} {output_dir}',
    inputs: ['m.jsonl', 'worker'],
    takesAnyInput: true,
    showsPartial: true,
    replaced: 'm.jsonl',
    has: 'children job tasks',
  },
  audit: {
    line: 'audit --manifest m.jsonl -o out/none',
    inputs: ['m.jsonl'],
    takesAnyInput: true,
    cleanExit: 1,
    has: '',
  },
  'lerobot select': {
    line: 'lerobot select set0 --episodes 1 -o out/chosen',
    inputs: DATASET.map((name) => `set0/${name}`),
    unit: /^chosen/,
    has: 'threads python job',
  },
  'lerobot export': {
    line: 'lerobot export set0 --to v2.1 -o out/old',
    inputs: [...DATASET, 'videos/eye/chunk-000/file-000.mp4'].map((name) => `set0/${name}`),
    unit: /^old/,
    has: 'threads python job slurm',
  },
  'lerobot merge': {
    line: 'lerobot merge set0 set1 set2 -o out/merged --video-files-size-in-mb 0.02',
    inputs: [0, 1, 2].flatMap((i) =>
      [...DATASET, 'videos/eye/chunk-000/file-000.mp4'].map((name) => `set${i}/${name}`),
    ),
    unit: /^merged/,
    replaced: 'set1/videos/eye/chunk-000/file-000.mp4',
    has: 'threads python job slurm',
  },
  'lerobot to-video': {
    line: 'lerobot to-video images -o out/video --codec h264',
    inputs: DATASET.map((name) => `images/${name}`),
    unit: /^video/,
    replaced: 'images/meta/tasks.parquet',
    has: 'children threads python job tasks',
  },
};

export const hasPython = existsSync(peerPython);
export const hasMinio = existsSync(minioProgram);
export const SCENARIOS = Object.entries(ALL)
  .map(([name, scenario]) => ({ name, cleanExit: 0, ...scenario }))
  .filter(({ has }) => (hasPython || !has.includes('python')) && (hasMinio || !has.includes('bucket')));

export async function makeInputs(folder) {
  for (const [i, name] of VIDEOS.entries())
    makeClip(join(folder, name), '-c:v libx264 -vf scale=480:192', { frames: 40 + i });
  writeFileSync(
    join(folder, 'videos.tar'),
    await tarOf(VIDEOS.map((name) => [name, readFileSync(join(folder, name))])),
  );
  for (const name of ['tars', 'files']) mkdirSync(join(folder, name));
  // These come to more than 3 MiB, from which `cat --map` runs in phases.
  await writeShards(join(folder, 'tars'), { a: 90, b: 110, c: 80 }, (i) => (i * 7919) % 30_000);
  writeFileSync(join(folder, SHARDS[2]), gzipSync(readFileSync(join(folder, 'tars/c.tar'))));
  rmSync(join(folder, 'tars/c.tar'));
  for (const name of files) writeFileSync(join(folder, name), Buffer.alloc(50_000, name));
  writeFileSync(join(folder, 'm.jsonl'), Array.from({ length: 24 }, (_, id) => `{"id": ${id}}\n`).join(''));
  const rows = [0, 0.5].flatMap((start) => VIDEOS.map((name) => `${name},${start},from ${start}\n`));
  writeFileSync(join(folder, 'clips.csv'), `video,start,caption\n${rows.join('')}`);
  writeFileSync(join(folder, 'stage.mjs'), 'export default (sample) => sample;');
  writeScript(join(folder, 'worker'), WORKER);
  if (hasPython)
    peer(
      '[make(a[0] + "/images", [30, 20, 25])] + [make(f"{a[0]}/set{i}", [40, 30], 70 * i, "-pix_fmt yuv420p") for i in range(3)]',
      folder,
    );
  for (const name of new Set(SCENARIOS.flatMap(({ replaced }) => replaced ?? []))) await makeReplacement(folder, name);
}
