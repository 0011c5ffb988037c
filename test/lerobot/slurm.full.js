import assert from 'node:assert/strict';
import { existsSync } from 'node:fs';
import { join } from 'node:path';
import { test } from 'node:test';
import { fixture, needsFixtures, peer } from '../helpers/lerobot.js';
import { expectExit, hashTree, needsAll, newFolder, succeed } from '../helpers/run.js';
import { useSlurm } from '../helpers/slurm.js';

const needsSlurm = useSlurm();
const convert = (input, output, ...flags) => ['lerobot', 'to-video', input, '-o', output, ...flags];

test(
  'on Slurm the merge waits for every shard, retry finishes a failed one, and the bytes are those of a local run',
  needsAll(needsFixtures, needsSlurm),
  async () => {
    const cwd = newFolder();
    const cluster = ['--slurm', '--wait', '--cpus-per-task', 1, '--mem-per-cpu', '300M', '--time-limit', 5];
    const flags = ['--codec', 'h264', '--tasks', 3];
    await expectExit(1, convert(fixture('images'), 'out', ...flags, ...cluster, '--ffmpeg', './ffmpeg'), { cwd });
    assert.ok(!existsSync(join(cwd, 'out')));
    assert.match((await expectExit(1, ['status', 'out'], { cwd })).stdout, /not a program that can be run/);
    peer("os.symlink(__import__('shutil').which(FFMPEG), a[0])", join(cwd, 'ffmpeg'));
    await succeed(['retry', 'out', '--wait'], { cwd });
    await succeed(convert(fixture('images'), 'here', ...flags), { cwd });
    await succeed(['lerobot', 'merge', '--shards-dir', 'out.shards', '-o', 'again', ...cluster], { cwd });
    for (const name of ['out', 'again']) assert.deepEqual(hashTree(join(cwd, name)), hashTree(join(cwd, 'here')));
  },
);
