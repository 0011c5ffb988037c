import assert from 'node:assert/strict';
import * as fs from 'node:fs';
import { join } from 'node:path';
import { test } from 'node:test';
import { expectExit, list, needsAll, needsPython, succeed, waitFor } from '../helpers/run.js';
import { queued, slurm, useSlurm } from '../helpers/slurm.js';
import { CHUNKED, fanout, words, workspace } from './workspace.js';

const needsSlurm = useSlurm();

test(
  'on Slurm, each node uses its own GPUs and survives a requeue, and retry finishes',
  needsAll(needsSlurm, needsPython),
  async () => {
    const { cwd, events } = workspace(24, { 5: { do: 'hang', once: true }, 8: { do: 'raise', once: true } });
    const { json } = await succeed(
      fanout('--partition main --tasks 2 --gpus 2 --cpus-per-task 2 --chunk-size 1 --retries 0', CHUNKED),
      { cwd },
    );
    await waitFor('the hang', () => events('pids').length > 0);
    slurm('scancel', '--batch', '--signal=USR2', `${json.slurm.jobIds[0]}_1`);
    await waitFor('the queue to empty', () => queued().length === 0, 120);
    fs.rmSync(join(cwd, 'out/2.npz'));
    await expectExit(1, words('status out'), { cwd });
    await succeed(words('retry out --wait'), { cwd });
    assert.deepEqual((await succeed(words('status out --json'), { cwd })).json.items.done, 24);
    assert.deepEqual(
      [[...new Set(events('start').map(({ device }) => device))].sort(), list(join(cwd, 'out')).length],
      [['0', '1'], 24],
    );
    // The signal can fall between the other worker's last write and its exit.
    assert.ok([25, 26].includes(events('made').length), `${events('made').length} were made`);
    assert.match(
      (await succeed([...words('fanout --manifest m.jsonl -o other --slurm --gpus 2 --dry-run -- true')], { cwd }))
        .stdout,
      /--cpus-per-task=8\n.*--gres=gpu:2/,
    );
  },
);
