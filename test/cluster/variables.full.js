// The variables for S3 and the Hub reach tasks on a real Slurm, whatever it is told to export.
import assert from 'node:assert/strict';
import { spawnSync } from 'node:child_process';
import * as fs from 'node:fs';
import { join } from 'node:path';
import { test } from 'node:test';
import { expectExit, newFolder, writeScript } from '../helpers/run.js';
import { useSlurm } from '../helpers/slurm.js';
import { serve, tarOf } from '../helpers/tars.js';

const needsSlurm = useSlurm();

test('tasks and their steps keep settings and secrets, and no secret is stored', needsSlurm, async () => {
  const kept = {
    AWS_PROFILE: "it's $mine",
    HF_ENDPOINT: 'http://127.0.0.1:9',
    HF_TOKEN: 'hf_hidden',
    https_proxy: 'http://me:hidden@127.0.0.1:9',
  };
  const submit = async ([flags, env]) => {
    const cwd = newFolder();
    fs.writeFileSync(join(cwd, 'm.jsonl'), '{"id":"a"}\n');
    const seen = join(newFolder(), 'seen');
    const worker = writeScript(join(cwd, 'w'), `PATH='${process.env.PATH}'; srun /usr/bin/env > ${seen}; exit 1`);
    const line = `fanout --manifest m.jsonl --output-dir o --workers 1 --tasks 1 --cpus-per-task 1 --partition main --wait ${flags}-- ${worker} {output_dir}`;
    await expectExit(1, line.split(' '), { cwd, env: { ...kept, OTHER: '1', ...env } });
    const lines = fs.readFileSync(seen, 'utf8').split('\n');
    for (const [name, value] of Object.entries(kept)) assert.ok(lines.includes(`${name}=${value}`), name);
    assert.ok(!lines.includes('OTHER=1'));
    assert.equal(spawnSync('grep', ['-r', 'hidden', cwd]).status, 1);
  };
  const ways = [
    ['', { SBATCH_EXPORT: 'NONE' }],
    ['--sbatch-arg=--export=NIL ', {}],
    ['', { SLURM_EXPORT_ENV: 'NONE' }],
  ];
  await Promise.all(ways.map(submit));
});

test('retry refuses to go on without the endpoint', async (t) => {
  const shard = await tarOf([['a.txt', 'a']]);
  const host = await serve(t, (_, response) =>
    response.writeHead(200, { etag: '"1"', 'content-length': shard.length }).end(shard),
  );
  const run = (status, line, HF_ENDPOINT) =>
    expectExit(status, line.split(' '), { cwd, env: { HF_ENDPOINT, https_proxy: 'http://127.0.0.1:9' } });
  const cwd = newFolder();
  await run(0, 'cat hf://datasets/me/set/a.tar -o o/%d.tar', `http://${host}`);
  assert.match((await run(2, 'retry o/%d.tar', '')).stderr, /export HF_ENDPOINT='?http:\/\/127/);
  await run(0, 'retry o/%d.tar', `http://${host}`);
});
