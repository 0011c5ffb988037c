import assert from 'node:assert/strict';
import { join } from 'node:path';
import { test } from 'node:test';
import { frames } from '../../dist/src/index.js';
import { DECODERS, range } from '../helpers/clips.js';
import { needsMinio, startMinio } from '../helpers/minio.js';
import { needsPython, python, succeed } from '../helpers/run.js';
import { samplesIn } from '../helpers/samples.js';
import { BYTES, checkCrops, CLIP, folderOf } from './fixtures.js';

test('crops and borders are centred with every decoder, and as PNG', () =>
  checkCrops((i) => [...DECODERS.slice(1).map((name) => [name, 'jpg']), [DECODERS[i % DECODERS.length], 'png']]));

test('webdataset and Hugging Face datasets load clips and frames', needsPython, async () => {
  const rows = range(0, 8).map((i) =>
    JSON.stringify({
      video: CLIP,
      start: i < 6 ? 0 : 0.25,
      caption: i ? `c${i}` : null,
      label: `k${i % 2}`,
      score: i < 7 ? i : 0.5,
    }),
  );
  const cwd = folderOf({ 'm.jsonl': rows.join('\n') });
  await succeed(
    ['clips', '--manifest', 'm.jsonl', '--classes', 'k.txt', '--count', 2, '--size', 32, '-o', 'clips/c-%d.tar'],
    { cwd },
  );
  await frames({ inputs: [CLIP], every: 6, output: join(cwd, 'frames/f-%d.tar') });
  const loaded = python(
    `import json, os, sys
os.chdir(sys.argv[1])
os.environ.update(HF_HOME="hf", HF_HUB_OFFLINE="1", HF_DATASETS_OFFLINE="1")
import datasets, webdataset
datasets.disable_progress_bars()
clips, frames = (datasets.load_dataset(os.path.abspath(name), split="train") for name in ("clips", "frames"))
last = list(webdataset.WebDataset("clips/c-0.tar", shardshuffle=False).decode("pil"))[-1]
print(json.dumps([[(s["txt"], s["cls"], s["json"]["start"], s["json"]["meta"]["score"], s["001.jpg"].size) for s in (clips[7], last)], len(clips), frames[6]["json"]["timestamp"]]))`,
    cwd,
  );
  assert.deepEqual(loaded, [Array(2).fill(['c7', 1, 0.25, 0.5, [32, 32]]), 8, 1.2]);
});

test('a manifest, videos and sidecars in a bucket', needsMinio, async (context) => {
  const minio = await startMinio();
  context.after(() => minio.stop());
  const bucket = await minio.newBucket();
  await bucket.putAll([
    ['d/v/a b.mp4', BYTES],
    ['d/v/a b.txt', 'beside'],
    ['d/m.csv', 'video,caption\nv/a b.mp4,listed\n'],
  ]);
  const env = { AWS_ENDPOINT_URL: minio.endpoint };
  for (const [caption, ...source] of [
    ['beside', `${bucket.url}/d/v/*.mp4`],
    ['listed', '--manifest', `${bucket.url}/d/m.csv`],
  ]) {
    const { bytes } = await succeed(['clips', ...source, '-o', '-'], { env });
    assert.deepEqual(
      [...(await samplesIn(bytes)).values()].map(({ txt }) => txt),
      [caption],
    );
  }
});
