import assert from 'node:assert/strict';
import { execSync } from 'node:child_process';
import { mkdirSync } from 'node:fs';
import { join } from 'node:path';
import { test } from 'node:test';
import { makeClip, numberShown } from '../helpers/clips.js';
import { list, MAIN, needsPython, newFolder, python, succeed } from '../helpers/run.js';
import { membersIn } from '../helpers/tars.js';
import { checkEveryStage } from './every-stage.js';

const words = (text) => text.split(' ');

test('no stage loses, doubles or changes a sample, in many runs', () => checkEveryStage(60));

test('videos go to shuffled shards through a pipe, and Python loads them', needsPython, async () => {
  const cwd = newFolder();
  mkdirSync(join(cwd, 'v'));
  for (const name of ['take.1', '__odd__']) makeClip(join(cwd, `v/${name}.mp4`), '-c:v libx264 -movflags faststart');
  const { bytes } = await succeed(words('frames v -o - --every 30'), { cwd });
  await succeed(words('cat -s all -o train-%06d.tar --max-size 1G'), { cwd, input: bytes });
  const code = `
import json, sys, webdataset
samples = webdataset.WebDataset(sys.argv[1], shardshuffle=False).decode("pil")
print(json.dumps(sorted([s["__key__"], s["jpg"].size, s["json"]["frame"], repr(s["json"]["timestamp"])] for s in samples)))`;
  const expected = ['./__odd__', 'take.1'].flatMap((video) => [
    [`${video}/00000`, [160, 64], 0, '0.0'],
    [`${video}/00030`, [160, 64], 30, '1.0'],
  ]);
  assert.deepEqual(python(code, join(cwd, 'train-000000.tar')), expected);
  assert.equal(await numberShown((await membersIn(bytes))[2][1]), 30);
  assert.deepEqual(list(cwd), ['train-000000.tar', '.train-%06d.tar.job', 'v'].sort());
});

test('a member over 8 GiB goes through, and GNU tar reads it', () => {
  const options = { cwd: newFolder(), encoding: 'utf8', stdio: 'pipe', shell: '/bin/bash' };
  // Only the header is taken from GNU tar; the rest is a hole, so the input costs no disk.
  const size = 2 ** 33 + 1;
  execSync(
    `truncate -s ${size} a.bin; tar -cf - a.bin | head -c 512 > in.tar; truncate -s ${2 ** 33 + 2048} in.tar`,
    options,
  );
  const command = `"${process.execPath}" "${MAIN}" cat in.tar --rekey --no-source`;
  assert.match(
    execSync(`set -o pipefail; ${command} | tar -tvf -`, options),
    new RegExp(` ${size} .* 000000000.bin\n$`),
  );
});
