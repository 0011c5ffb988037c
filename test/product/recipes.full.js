// Runs the text of docs/recipes.md on small data in the real layouts, and reads the results in Python.
import assert from 'node:assert/strict';
import { mkdirSync, readFileSync, renameSync, writeFileSync } from 'node:fs';
import { dirname, join } from 'node:path';
import { describe, test } from 'node:test';
import { root } from '../../scripts/system.js';
import { ffmpeg, makeClip, numbersInFolder, range } from '../helpers/clips.js';
import { blocksIn, fileNameOf, readPage, runExample } from '../helpers/docs.js';
import { assertClose, peer } from '../helpers/lerobot.js';
import { needsMinio, startMinio } from '../helpers/minio.js';
import { hashTree, list, needsAll, needsPython, newFolder, python, sha256, succeed } from '../helpers/run.js';
import { useSlurm } from '../helpers/slurm.js';
import { edit as edited, STILL } from '../shots/edited.js';

const needsSlurm = useSlurm();

// webdataset works without torch, but takes seconds to import it if it is there.
process.env.PYTHONPATH = newFolder();
writeFileSync(join(process.env.PYTHONPATH, 'torch.py'), 'raise ModuleNotFoundError("torch")');

const recipes = new Map(
  readPage('docs/recipes.md')
    .split(/^## /m)
    .slice(1)
    .map((text) => [text.split('\n')[0], blocksIn(text)]),
);
const tests = new Map();

/** A test of the recipe with this heading. `follow` runs its blocks in order, and gives what the last one printed. */
function testRecipe(heading, claim, options, body) {
  tests.set(heading, () =>
    test(`${heading}: ${claim}`, options, (context) => {
      const cwd = newFolder();
      function put(path, content) {
        mkdirSync(dirname(join(cwd, path)), { recursive: true });
        writeFileSync(join(cwd, path), content);
      }
      async function follow({ env, edit = (code) => code } = {}) {
        let printed;
        for (const { language, code } of recipes.get(heading)) {
          const file = fileNameOf(code);
          if (file) put(file, code);
          else if (['bash', 'python'].includes(language))
            printed = await runExample(language, edit(code), { cwd, env });
        }
        return printed;
      }
      return body({ cwd, put, follow, context, blocks: recipes.get(heading) });
    }),
  );
}

const clipBytes = (name, encoding, options) => readFileSync(makeClip(join(newFolder(), name), encoding, options));

/** The samples of each folder, as webdataset decodes them. A picture becomes its size. */
const readSamples = (cwd, ...folders) =>
  python(
    `import glob, json, sys, webdataset
read = lambda folder: webdataset.WebDataset(sorted(glob.glob(folder + "/*.tar")), shardshuffle=False).decode("pil")
plain = lambda value: value.tolist() if hasattr(value, "tolist") else getattr(value, "size", None)
print(json.dumps([list(read(folder)) for folder in sys.argv[1:]], default=plain))`,
    ...folders.map((folder) => join(cwd, folder)),
  );

function assertClips(samples, side) {
  for (const sample of samples) {
    const sizes = Object.keys(sample).flatMap((field) => (field.endsWith('.jpg') ? [sample[field]] : []));
    assert.deepEqual(
      sizes,
      range(0, 16).map(() => [side, side]),
    );
  }
}

function assertShuffled(samples) {
  const keys = samples.map((sample) => sample.__key__);
  assert.notDeepEqual(keys, keys.toSorted());
}

/** Shots of a second each, by their seeds, after ffmpeg's `flags`. */
function footage(seeds, flags) {
  const [from, to] = ['from.mp4', 'to.mp4'].map((name) => join(newFolder(), name));
  writeFileSync(from, edited(...seeds));
  ffmpeg([['-i', from], flags, [to]]);
  return readFileSync(to);
}

testRecipe(
  'Raw footage to a captioned dataset for Wan',
  'each moving shot is there once, and a corrected caption stays',
  needsPython,
  async ({ cwd, put, follow }) => {
    const slowed = (...seeds) => footage(seeds, '-vf setpts=2.2*PTS,fps=16 -preset ultrafast');
    async function rowsAfterRun() {
      // A small bucket saves the time of encoding.
      const edit = (code) => code.replace('for_="wan"', '$&, buckets="128x64"');
      await follow({ env: { CUDA_VISIBLE_DEVICES: '0' }, edit });
      const lines = readFileSync(join(cwd, 'data/metadata.jsonl'), 'utf8').trim().split('\n');
      return lines.map((line) => JSON.parse(line));
    }
    const modelled = (row) => `A clip of ${readFileSync(join(cwd, 'data', row.file_name)).length} bytes`;
    put('raw/a.mp4', slowed(1, STILL));
    const [first, ...others] = await rowsAfterRun();
    assert.deepEqual([first.caption, first.frames, first.fps, others], [modelled(first), 33, 16, []]);

    put(`data/${first.id}.txt`, 'corrected');
    put('raw/b.mp4', slowed(1, 2));
    const rows = await rowsAfterRun();
    assert.deepEqual(
      rows.map((row) => [row.id[0], Math.round(row.start), row.caption]),
      [
        ['a', 0, 'corrected'],
        ['b', 2, modelled(rows[1])],
      ],
    );
  },
);

testRecipe(
  'An unknown folder to labelled clips with sound',
  'no video is in both splits, and no test shot in either',
  needsPython,
  async ({ cwd, put, follow }) => {
    const withSound = (...seeds) => footage(seeds, '-f lavfi -i sine -c:v copy -t ' + seeds.length);
    put('found/cats/a.mp4', withSound(1, 2, 3, 4));
    put('found/dogs/b.mp4', withSound(5, 6, 7, 8));
    put('found/dogs/broken.mp4', 'no video');
    put('found/dogs/silent.mp4', edited(10));
    put('test/t.mp4', footage([2], '-vf scale=160:90'));
    function read() {
      const splits = python(
        `import glob, io, json, sys, wave, webdataset
def facts(sample):
    sound, about = wave.open(io.BytesIO(sample["wav"])), json.loads(sample["json"])
    assert (sound.getframerate(), sound.getnchannels(), sound.getnframes()) == (16000, 1, 16000)
    return [about["video"], about["start"], int(sample["cls"])]
print(json.dumps([[facts(sample) for sample in webdataset.WebDataset(shard, shardshuffle=False)] for shard in glob.glob(sys.argv[1])]))`,
        join(cwd, 'sets/*/*.tar'),
      );
      const videos = splits.flatMap((samples) => [...new Set(samples.map(([video]) => video))]);
      assert.equal(new Set(videos).size, videos.length);
      return splits.flat().sort();
    }
    const shotsOf = (video, starts, label) => starts.map((start) => [video, start, label]);
    assert.match(await follow(), /^left out: .*broken\.mp4 .*\nleft out: .*silent\.mp4 no sound\n$/);
    assert.deepEqual(read(), [...shotsOf('cats/a.mp4', [0, 2, 3], 0), ...shotsOf('dogs/b.mp4', [0, 1, 2, 3], 1)]);

    renameSync(join(cwd, 'found/cats/a.mp4'), join(cwd, 'found/dogs/a.mp4'));
    await follow({ edit: (code) => code.replace('shots=True', '$&, overwrite=True') });
    assert.deepEqual(read(), [...shotsOf('dogs/a.mp4', [0, 2, 3], 1), ...shotsOf('dogs/b.mp4', [0, 1, 2, 3], 1)]);
  },
);

testRecipe(
  'Images with masks and boxes',
  'each box still frames its mask and its object',
  needsPython,
  async ({ cwd, put, follow }) => {
    python(
      `import json, os, sys
from PIL import Image
os.chdir(sys.argv[1])
for folder in "images", "masks", "boxes": os.mkdir(folder)
for i in range(12):
    size, (x, y, w, h) = [(128, 64), (320, 512)][i % 2], (4 * i, 8, 40, 24 + 2 * i)
    for path, value in (f"images/k{i}.jpg", 255), (f"masks/k{i}.png", i + 1):
        picture = Image.new("L", size)
        picture.paste(value, (x, y, x + w, y + h))
        picture.save(path)
    with open(f"boxes/k{i}.json", "w") as file: json.dump({"annotations": [{"bbox": [x, y, w, h]}]}, file)
print("null")`,
      cwd,
    );
    put('benchmark.txt', 'k0\nk1.jpg\n');
    put('takedowns.csv', 'reason,key\nasked,k2\n');
    await follow();
    const found = python(
      `import glob, io, json, sys, webdataset
from PIL import Image
found = []
for sample in webdataset.WebDataset(glob.glob(sys.argv[1] + "/sets/*/*.tar"), shardshuffle=False):
    image, mask = (Image.open(io.BytesIO(sample[field])) for field in ("jpg", "png"))
    x, y, w, h = json.loads(sample["json"])["annotations"][0]["bbox"]
    boxes = [[x, y, x + w, y + h], mask.getbbox(), image.convert("L").point(lambda value: value > 127).getbbox()]
    found.append([sample["__key__"], sample["__url__"].split("/")[-2], image.size, mask.size, sorted(set(mask.tobytes())), boxes])
print(json.dumps(found))`,
      cwd,
    );
    const splitOf = (key) => (parseInt(sha256(key).slice(0, 12), 16) / 2 ** 48 < 0.8 ? 'train' : 'val');
    const size = [256, 256];
    assert.deepEqual(
      found.map((row) => row.slice(0, -1)).sort(),
      range(3, 12)
        .map((i) => [`k${i}`, splitOf(`k${i}`), size, size, [0, i + 1]])
        .sort(),
    );
    for (const [box, ...seen] of found.map((row) => row.at(-1))) assertClose(seen, [box, box], 1);
  },
);

// The recipe's many tasks become one, since each takes Slurm a second or so.
const [where, cpuFlags, gpuFlags] = needsSlurm.skip
  ? [`with no cluster flags (a run with them ${needsSlurm.skip})`, '', 'devices=0']
  : ['on a real Slurm', 'partition="main", tasks=1, wait=True', 'partition="main", gpus=1, wait=True'];

testRecipe(
  'Embeddings for clips in a bucket, on Slurm',
  `each clip is there once, with its own embedding, ${where}`,
  needsAll(needsPython, needsMinio),
  async ({ cwd, put, follow, context, blocks }) => {
    const minio = await startMinio();
    context.after(() => minio.stop());
    const bucket = await minio.newBucket();
    const manifest = `${blocks.find(({ language }) => language === 'csv').code}videos/b.mp4,0.5,1,A cat\n`;
    const clip = clipBytes('v.mp4', undefined, { height: 224 });
    await bucket.putAll([['raw/clips.csv', manifest], ...[...'ab'].map((name) => [`raw/videos/${name}.mp4`, clip])]);
    await follow({
      env: { AWS_ENDPOINT_URL: minio.endpoint },
      edit: (code) =>
        code
          .replace(/^cpu = .*/m, `cpu = dict(${cpuFlags})`)
          .replace(/^gpu = .*/m, `gpu = dict(${gpuFlags}, chunk_size=3)`)
          .replaceAll('s3://lab', bucket.url),
    });
    put('train.tar', await bucket.get('train/000000.tar'));
    const found = python(
      `import io, json, sys, numpy, webdataset
print(json.dumps([[s["txt"].decode(), json.loads(s["json"])["start"], s["mp4"].hex(), numpy.load(io.BytesIO(s["emb.npy"])).tobytes().hex()]
    for s in webdataset.WebDataset([sys.argv[1]], shardshuffle=False)]))`,
      join(cwd, 'train.tar'),
    );
    assert.deepEqual(found.map((row) => row.slice(0, 2)).sort(), [
      ['A cat', 0.5],
      ['A dog runs, then stops', 0],
      ['The dog sits', 1],
    ]);
    for (const [, , mp4, embedding] of found) assert.equal(embedding, sha256(Buffer.from(mp4, 'hex')));
  },
);

testRecipe('SA-V for SAM 2', 'each frame finds its masks', needsPython, async ({ cwd, put, follow, blocks }) => {
  const clip = clipBytes('v.mp4', undefined, { frames: 14, rate: 24 });
  const names = ['sav_000001', 'sav_000002', 'sav_001001'];
  for (const name of names) {
    const stem = `sav_train/${name.slice(0, 7)}/${name}`;
    const masklet = range(0, 14, 4).map((frame) => [{ size: [64, 160], counts: `${name} ${frame}` }]);
    put(`${stem}.mp4`, clip);
    put(`${stem}_manual.json`, JSON.stringify({ video_id: name, masklet }));
    put(`${stem}_auto.json`, '{}');
  }
  await follow();
  // As JSONRawDataset does, this takes every name in the folders for a video or a frame.
  const config = blocks.find(({ language }) => language === 'yaml').code;
  const setting = (name) => new RegExp(`${name}: (.*)`).exec(config)[1];
  const found = python(
    `import json, os, sys
from PIL import Image
images, masks, step = sys.argv[1:]
found = []
for video in sorted(os.listdir(images)):
    masklet = json.load(open(f"{masks}/{video}_manual.json"))["masklet"]
    for number in sorted(int(name.split(".")[0]) for name in os.listdir(f"{images}/{video}")):
        [mask] = masklet[number // int(step)]
        assert list(Image.open(f"{images}/{video}/{number:05d}.jpg").size) == mask["size"][::-1]
        found.append(mask["counts"])
print(json.dumps(found))`,
    join(cwd, setting('img_folder')),
    join(cwd, setting('gt_folder')),
    setting('ann_every'),
  );
  assert.deepEqual(
    found,
    names.flatMap((name) => range(0, 14, 4).map((frame) => `${name} ${frame}`)),
  );
  assert.deepEqual(await numbersInFolder(join(cwd, 'sav/frames', names[2])), [0, 4, 8, 12]);
});

testRecipe(
  'UCF101 to labelled clips',
  'splits and labels are the official ones',
  needsPython,
  async ({ cwd, put, follow }) => {
    const clip = clipBytes('v.avi', '-c:v mpeg4 -vtag XVID', { frames: 20, height: 120, rate: 25 });
    const classes = ['Archery', 'Hammering', 'HammerThrow'];
    const inGroups = (...groups) =>
      classes.flatMap((name, label) => groups.map((group) => [`${name}/v_${name}_${group}_c01.avi`, label]));
    const train = inGroups('g08', 'g09');
    const held = inGroups('g01');
    for (const [video] of [...train, ...held]) put(`UCF-101/${video}`, clip);
    put('ucfTrainTestlist/classInd.txt', classes.map((name, label) => `${label + 1} ${name}\r\n`).join(''));
    put('ucfTrainTestlist/trainlist01.txt', train.map(([video, label]) => `${video} ${label + 1}\r\n`).join(''));
    put('ucfTrainTestlist/testlist01.txt', held.map(([video]) => `${video}\r\n`).join(''));

    const printed = await follow();
    const sets = readSamples(cwd, 'ucf/train', 'ucf/test');
    assert.deepEqual(
      sets.map((samples) => samples.map(({ json, cls }) => [json.video, cls]).sort()),
      [train.sort(), held.sort()],
    );
    assertClips(sets.flat(), 112);
    assertShuffled(sets[0]);
    assert.equal(printed, sets[0].map(({ cls }) => `(16, 112, 112, 3) ${cls}\n`).join(''));

    const { json } = await succeed('clips UCF-101 --label-from-folder --classes new.txt -o ucf.tar --json'.split(' '), {
      cwd,
    });
    assert.deepEqual(json.classes, ['Archery', 'HammerThrow', 'Hammering']);
  },
);

/** Writes v2.x datasets. Each row's picture shows the first number of its state. */
const MAKE_OLD_DATASETS = `import sys; sys.path.insert(0, sys.argv[1]); from peer import *
def make_old(root, version, camera, tasks, first_id, length=5):
    paths = {"data_path": "data/chunk-{episode_chunk:03d}/episode_{episode_index:06d}.parquet",
             "video_path": "videos/chunk-{episode_chunk:03d}/{video_key}/episode_{episode_index:06d}.mp4"}
    os.makedirs(f"{root}/meta"), os.makedirs(f"{root}/videos/chunk-000/{camera}")
    frame, numbers = np.arange(length), range(len(tasks))
    for n in numbers:
        place = lambda name: root + "/" + paths[name].format(episode_chunk=0, episode_index=n, video_key=camera)
        index = n * length + frame
        data = {"observation.state": pa.array([[first_id + i, 0] for i in index], pa.list_(pa.float32(), 2))}
        data.update(timestamp=np.float32(frame / 30), frame_index=frame, episode_index=frame * 0 + n, index=index, task_index=frame * 0 + n)
        write(place("data_path"), pa.table(data))
        pictures = np.array([draw(first_id + int(i), 64) for i in index]).tobytes()
        subprocess.run([FFMPEG, *"-v error -f rawvideo -pix_fmt rgb24 -s 64x64 -r 30 -i - -pix_fmt yuv420p -g 2".split(), place("video_path")], input=pictures, check=True)
    def save(name, *records):
        with open(f"{root}/meta/{name}", "w") as file:
            file.writelines(json.dumps(record) + "\\n" for record in records)
    features = {camera: {"dtype": "video", "shape": [64, 64, 3], "names": ["height", "width", "channels"]}}
    features["observation.state"] = {"dtype": "float32", "shape": [2], "names": None}
    features.update({key: {"dtype": dtype, "shape": [1], "names": None} for key, dtype in BOOKKEEPING.items()})
    totals = {f"total_{name}": len(tasks) for name in ("episodes", "tasks", "videos")}
    save("info.json", dict(codebase_version=version, robot_type="so100", fps=30, chunks_size=1000, total_chunks=1, total_frames=length * len(tasks), features=features, **totals, **paths))
    save("tasks.jsonl", *({"task_index": n, "task": tasks[n]} for n in numbers))
    save("episodes.jsonl", *({"episode_index": n, "tasks": [tasks[n]], "length": length} for n in numbers))
    stats = {camera: {name: [[[value]]] * 3 for name, value in dict(min=0.0, max=1.0, mean=0.4, std=0.3).items()}}
    if version == "v2.0":
        save("stats.json", stats)
    else:
        save("episodes_stats.jsonl", *({"episode_index": n, "stats": {camera: {**stats[camera], "count": [length]}}} for n in numbers))
make_old(sys.argv[2] + "/monday", "v2.0", "observation.images.top", ["pick", "place"], 0)
make_old(sys.argv[2] + "/tuesday", "v2.1", "observation.images.front", ["wipe", "pick"], 10)
print("null")`;

testRecipe(
  'Merge two old LeRobot datasets',
  'each row keeps its task and its picture',
  needsPython,
  async ({ cwd, follow }) => {
    python(MAKE_OLD_DATASETS, join(root, 'test/lerobot'), cwd);
    const hashInputs = () => ['monday', 'tuesday'].map((name) => hashTree(join(cwd, name)));
    const before = hashInputs();
    await follow();
    const [{ info, tasks, rows }, pictures] = peer('[dump(a[0]), check_pictures(a[0])]', join(cwd, 'week'));
    assert.deepEqual([info.codebase_version, info.total_episodes, tasks.length, pictures], ['v3.0', 4, 3, 20]);
    assert.deepEqual(list(join(cwd, 'week/videos')), ['observation.images.front']);
    assert.deepEqual(
      rows.map((row) => [row.index, row['observation.state'][0], row.episode_index, tasks[row.task_index].task]),
      ['pick', 'place', 'wipe', 'pick'].flatMap((task, n) => range(5 * n, 5 * n + 5).map((i) => [i, i, n, task])),
    );
    assert.deepEqual(hashInputs(), before);
  },
);

test('every recipe has a test', () => assert.deepEqual([...tests.keys()], [...recipes.keys()]));

// Side by side, since the one on Slurm mostly waits.
describe('the recipes', { concurrency: 3 }, () => {
  for (const declare of tests.values()) declare();
});
