// The cases that take too long for npm test.
import assert from 'node:assert/strict';
import { execFileSync } from 'node:child_process';
import { existsSync, symlinkSync } from 'node:fs';
import { join } from 'node:path';
import { test } from 'node:test';
import fc from 'fast-check';
import { lerobotMerge, lerobotToVideo } from '../../dist/src/index.js';
import { torchPython } from '../../scripts/peers.js';
import { complete, fixture, needsFixtures, peer } from '../helpers/lerobot.js';
import { needs, needsAll, needsPython, newFolder, SEEDED } from '../helpers/run.js';

test(
  'torchcodec reads HEVC output in any order',
  needsAll(needsPython, needs('torchcodec', existsSync(torchPython))),
  async () => {
    const input = join(newFolder(), 'in');
    peer('make(a[0], [11, 8, 13])', input);
    const { output } = await lerobotToVideo({ input, output: join(newFolder(), 'out'), codec: 'hevc' });
    const order = fc.sample(fc.nat(31), SEEDED);
    const code = `import json, sys
from torchcodec.decoders import VideoDecoder
decoder = VideoDecoder(sys.argv[1], seek_mode="approximate")
frames = (decoder.get_frames_at([n]).data[0].float() for n in json.loads(sys.argv[2]))
print([sum(int(f[:, b // 4 * 16 + 8, b % 4 * 16 + 8].mean() > 127) << 7 - b for b in range(8)) for f in frames])`;
    const video = join(output, 'videos/eye/chunk-000/file-000.mp4');
    assert.deepEqual(JSON.parse(execFileSync(torchPython, ['-c', code, video, JSON.stringify(order)])), order);
  },
);

test('150 small shards join with no drift', needsFixtures, async () => {
  const shardsDir = newFolder();
  for (let i = 0; i < 150; i++)
    symlinkSync(fixture(`shards/shard_000${i % 3}`), join(shardsDir, `shard_${String(i).padStart(4, '0')}`));
  const { output } = await complete(lerobotMerge, { shardsDir, numShards: 150 });
  assert.equal(peer('check_pictures(a[0])', output), 2 * 50 * 138);
});
