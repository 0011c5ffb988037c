import assert from 'node:assert/strict';
import { execFileSync } from 'node:child_process';
import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import { test } from 'node:test';
import { makeClip } from '../helpers/clips.js';
import { newFolder } from '../helpers/run.js';
import { extract, H264, LARGE, testSharingAmongHelpers, testSharingOverPipes } from './long-videos.js';

testSharingOverPipes('a.mkv', '-c:v libx265 -preset ultrafast -x265-params log-level=none');
testSharingAmongHelpers('a.ts', H264);
testSharingAmongHelpers('a.avi', '-c:v mpeg4 -bf 2 -q:v 4');
testSharingAmongHelpers('a.webm', '-c:v libvpx-vp9 -deadline realtime -cpu-used 8');

test('a shared video keeps its order in an archive, also from a tar, and when its parts fail and it is redone whole', async () => {
  const folder = newFolder();
  makeClip(join(folder, 'a.mp4'), `${H264} ${LARGE}`, { frames: 240 });
  execFileSync('tar', ['-cf', 'videos.tar', 'a.mp4'], { cwd: folder });
  const run = (...args) => extract(join(folder, 'videos.tar'), 'x.tar', ...args);
  const runs = await Promise.all([
    run(['--workers', 1]),
    run(['--workers', 3]),
    run(['--workers', 3], 'case "$*" in *ivf*) exit 1;; esac'),
  ]);
  for (const { output, left } of runs)
    assert.deepEqual([readFileSync(output).equals(readFileSync(runs[0].output)), left], [true, ['x.tar']]);
});
