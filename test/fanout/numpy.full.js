// NumPy programs that do not reach their end.
import assert from 'node:assert/strict';
import * as fs from 'node:fs';
import { join } from 'node:path';
import { test } from 'node:test';
import { peerPython } from '../../scripts/peers.js';
import { expectExit, list, needsPython, start, succeed, waitFor } from '../helpers/run.js';
import { fanout, workspace } from './workspace.js';

const program = (body, extension = 'npy') =>
  fanout(`--workers 1 --retries 0 --pattern {id}.${extension}`, [
    peerPython,
    '-c',
    `import json, os, sys, time, numpy as np\nids = [json.loads(line)["id"] for line in open(sys.argv[1])]\n${body}`,
    '{chunk_manifest}',
  ]);

test('memmaps that a crash left half filled do not count, even if others came after them', needsPython, async () => {
  const { cwd } = workspace(3);
  const args = program(`
for id in ids:
    out = np.lib.format.open_memmap(f"out/{id}.npy", "w+", "f4", (10, 4))
    out[: 3 if id == 0 else 10] = 1
    del out
    time.sleep(0.6)
sys.exit(0 in ids)`);
  assert.deepEqual((await expectExit(1, args, { cwd })).json.audit.missing.examples, ['0']);
});

for (const signal of ['SIGTERM', 'SIGKILL'])
  test(`${signal} costs np.save only its last files, even if they are all zeros`, needsPython, async () => {
    const { cwd } = workspace(12);
    const args = program(`
for id in ids:
    if id == 10 and not os.path.exists("stopped"): time.sleep(600)
    np.save(f"out/{id}.npy", np.zeros(8))
    time.sleep(0.03)`);
    const { child, result } = start(args, { cwd });
    const folder = join(cwd, 'out.job/made');
    const records = () => list(folder).map((name) => fs.readFileSync(join(folder, name), 'utf8'));
    await waitFor('the records', () => fs.existsSync(folder) && /^\+.* 8\.npy/m.test(records().join('')));
    child.kill(signal);
    await result;
    fs.writeFileSync(join(cwd, 'stopped'), '');
    await succeed(args, { cwd });
    assert.deepEqual(list(join(cwd, 'out.job/set-aside')), ['9.npy']);
  });

for (const signal of ['SIGKILL', 'SIGTERM'])
  test(`several memmaps that were filled with -1 do not count after ${signal}`, needsPython, async () => {
    const { cwd } = workspace(3);
    const args = program(`
maps = []
for id in ids:
    maps.append(np.lib.format.open_memmap(f"out/{id}.npy", "w+", "f4", (10, 4)))
    maps[-1][:] = -1
    time.sleep(0.03)
os.kill(os.getpid(), __import__("signal").${signal})`);
    assert.equal((await expectExit(1, args, { cwd })).json.audit.valid, 0);
  });

test('archives that a program closes and reopens do not count after its crash', needsPython, async () => {
  const { cwd } = workspace(3);
  const body = `
import zipfile
for name in ("codes", "more"):
    for id in ids:
        if (name, id) == ("more", 1): os.kill(os.getpid(), 9) if len(ids) > 1 else sys.exit(1)
        with zipfile.ZipFile(f"out/{id}.npz", "a") as archive, archive.open(f"{name}.npy", "w") as file: np.save(file, np.ones(3))
        time.sleep(0.03)`;
  assert.deepEqual((await expectExit(1, program(body, 'npz'), { cwd })).json.audit.missing.examples, ['1']);
});

// Between a program's death and the news of it, it holds no file. Each of these makes that time long enough for several looks.
for (const [situation, prelude] of Object.entries({
  'something keeps its pipes open': 'subprocess.Popen(["/bin/sleep", "3"], env={}, start_new_session=True)',
  'the script that started it outlives it': `
if os.fork():
    os.wait()
    time.sleep(2)
    sys.exit(143)`,
}))
  test(`the memmaps of a stopped program do not count while ${situation}`, needsPython, async () => {
    const { cwd } = workspace(3);
    const args = program(`
import subprocess
${prelude}
maps = []
for id in ids:
    maps.append(np.lib.format.open_memmap(f"out/{id}.npy", "w+", "f4", (10, 4)))
    maps[-1][:] = -1
    time.sleep(0.03)
os.kill(os.getpid(), 15)`);
    assert.equal((await expectExit(1, args, { cwd })).json.audit.valid, 0);
  });
