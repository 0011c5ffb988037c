import assert from 'node:assert/strict';
import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import { test } from 'node:test';
import { makeClip } from '../helpers/clips.js';
import { needsMinio, startMinio } from '../helpers/minio.js';
import { newFolder, succeed } from '../helpers/run.js';
import { samplesIn } from '../helpers/samples.js';

const BYTES = readFileSync(makeClip(join(newFolder(), 'clip.mp4')));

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
