// Ordinary programs that crash, write in the background or print a lot, and the GPUs that they are given.
import assert from 'node:assert/strict';
import * as fs from 'node:fs';
import { createRequire, syncBuiltinESMExports } from 'node:module';
import { join } from 'node:path';
import { Writable } from 'node:stream';
import { gzipSync } from 'node:zlib';
import sharp from 'sharp';
import { checkOutput } from '../../dist/src/fanout/check/output-check.js';
import * as library from '../../dist/src/index.js';
import { ProgressView } from '../../dist/src/view/progress.js';
import {
  expectExit,
  isRunning,
  list,
  needs,
  needsPython,
  newFolder,
  python,
  start,
  succeed,
  waitFor,
  writeScript,
} from '../helpers/run.js';
import { longTest, test } from '../helpers/suite.js';
import { assertWholeUnlessCut } from './formats.js';

const onLinux = needs('Linux', process.platform === 'linux');
const ids = (count) => Array.from({ length: count }, (_, id) => id);
const writeManifest = (cwd, all) =>
  fs.writeFileSync(join(cwd, 'm.jsonl'), all.map((id) => `{"id":"${id}"}\n`).join(''));
const texts = (cwd) =>
  list(join(cwd, 'out'))
    .filter((name) => /^\d+\.txt$/.test(name))
    .map((name) => fs.readFileSync(join(cwd, 'out', name), 'utf8'));

function workspace(count) {
  const cwd = newFolder();
  writeManifest(cwd, ids(count));
  return cwd;
}

const FLAGS = '--manifest m.jsonl -o out --pattern {id}.txt --json';
/** Runs `each` for every id `$i` of the worker's share, with `$o` as its output, and then `after`. */
function program(each, { after = ':', manifest = '{chunk_manifest}' }) {
  const script = `for i in $(awk -F'"' "(NR - 1) % $3 == $2 { print \\$4 }" "$1"); do o=out/$i.txt; ${each}; done; ${after}`;
  return ['sh', '-c', script, 'sh', manifest, '{chunk}', '{chunks}'];
}

const fanout = (each, { flags = '--workers 1', ...rest } = {}) => [
  ...`fanout ${FLAGS} --stagger 0 ${flags} --`.split(' '),
  ...program(each, rest),
];

/** The same in this process, which saves a launch. It gives the audit, once the report's `ok` is as expected. */
async function runHere(ok, cwd, each, { after, manifest, ...options } = {}) {
  process.chdir(cwd);
  const outputs = { manifest: 'm.jsonl', output: 'out', pattern: '{id}.txt' };
  const command = program(each, { after, manifest });
  const report = await library.fanout({ ...outputs, command, stagger: 0, workers: 1, ...options });
  assert.equal(report.ok, ok, JSON.stringify(report.failures));
  return report.audit;
}

for (const manifest of ['{chunk_manifest}', '{manifest}']) {
  test(`with ${manifest}, every file of a start that dies is made again`, async () => {
    const cwd = workspace(8);
    const each = '[ -e $o ] && continue; echo head > $o; [ -e died ] && echo tail >> $o';
    const audit = await runHere(true, cwd, each, { after: '[ -e died ] || { touch died; kill -9 $$; }', manifest });
    assert.deepEqual(texts(cwd), Array(8).fill('head\ntail\n'));
    assert.deepEqual(
      audit.setAside.examples.map(({ id, isRedone }) => isRedone && Number(id)),
      ids(8),
    );
  });

  test(`with ${manifest}, an entry that is cut every time costs only itself`, async () => {
    const cwd = workspace(12);
    const each = 'echo head > $o; [ $i = 7 ] && exit 1; echo tail >> $o';
    const audit = await runHere(false, cwd, each, { workers: 2, keepGoing: true, manifest });
    assert.deepEqual([audit.missing.examples, texts(cwd)], [['7'], Array(11).fill('head\ntail\n')]);
    assert.match(audit.setAside.examples[0].cause, /did not end well/);
  });
}

test('a crash at exit costs nothing if the files were renamed or are checked', onLinux, async () => {
  const after = 'kill -SEGV $$';
  await runHere(true, workspace(4), 'echo x > out/.tmp; mv out/.tmp $o', { after });
  await runHere(true, workspace(4), 'echo x > $o', { after, check: 'true' });
  const audit = await runHere(false, workspace(2), 'echo x > $o', { after });
  assert.deepEqual([audit.valid, audit.setAside.count], [0, 2]);
});

longTest('a start has not ended while its background processes write', onLinux, async () => {
  for (const prefix of ['', 'setsid']) {
    const cwd = workspace(2);
    await runHere(true, cwd, `${prefix} sh -c "echo head > $o; sleep 1; echo tail >> $o" >/dev/null 2>&1 & :`);
    assert.deepEqual(texts(cwd), Array(2).fill('head\ntail\n'));
  }
  const cwd = workspace(2);
  await succeed(
    fanout('echo x > $o', { after: 'setsid sleep 600 & echo $! > pid', flags: '--workers 1 --check true' }),
    { cwd },
  );
  await waitFor('the idle process to end', () => !isRunning(Number(fs.readFileSync(join(cwd, 'pid')))));
});

longTest('a background writer that pauses is not taken for an idle helper', onLinux, async () => {
  const flags = '--workers 1 --retries 0 --stall-timeout 5';
  const pausing = fanout('(echo head > $o; while :; do echo working; sleep 0.2; done) & :', { flags });
  const idle = fanout('echo x > $o', { after: 'sleep 600 & :', flags });
  const [{ json }] = await Promise.all([
    expectExit(1, pausing, { cwd: workspace(1) }),
    succeed(idle, { cwd: workspace(1) }),
  ]);
  assert.equal(json.audit.valid, 0);
});

test('a link is no rename', onLinux, async () => {
  for (const link of ['ln -s ../data', 'ln data']) {
    const each = `: > data; ${link} $o; echo head > data; exit 1`;
    assert.equal((await runHere(false, workspace(1), each, { retries: 0 })).valid, 0);
  }
});

longTest("a file that shardmill's own death cut is redone after a move, or another manifest's run", async () => {
  const args = fanout(
    '[ -e $o ] && continue; echo head > $o; [ -e died ] || { touch died; kill -9 $PPID; exit; }; echo tail >> $o',
  );
  for (const isMoved of [true, false]) {
    let cwd = workspace(1);
    await start(args, { cwd }).result;
    if (isMoved) {
      fs.renameSync(cwd, (cwd += '-moved'));
      await expectExit(1, ['audit', ...FLAGS.split(' ')], { cwd });
    } else {
      writeManifest(cwd, ['other']);
      await succeed(args, { cwd });
      writeManifest(cwd, [0]);
    }
    await succeed(args, { cwd });
    assert.deepEqual(texts(cwd), ['head\ntail\n']);
  }
});

longTest('new entries come before those that failed, and status and retry count entries', async () => {
  const cwd = workspace(40);
  const args = fanout('echo $i >> order; [ $i -ge 100 ] || exit 1; echo x > $o', { flags: '--workers 1 --retries 0' });
  assert.match((await expectExit(1, args, { cwd })).json.failures[0].cause, /stopped early.*--keep-going/s);
  writeManifest(cwd, ids(40).toSpliced(17, 0, 100, 101));
  fs.rmSync(join(cwd, 'order'));
  assert.equal((await expectExit(1, args, { cwd })).json.audit.valid, 2);
  assert.match(fs.readFileSync(join(cwd, 'order'), 'utf8'), /^100\n101\n/);
  fs.rmSync(join(cwd, 'out/100.txt'));
  const { items } = (await expectExit(1, ['status', 'out', '--json'], { cwd })).json;
  assert.deepEqual([items.done, items.total], [1, 42]);
  assert.match((await expectExit(1, ['retry', 'out'], { cwd })).stderr, /^2 of 42 entries done/m);
});

test('SIGTERM stops an audit in the middle of a --check', async () => {
  const cwd = workspace(1);
  await runHere(true, cwd, 'echo x > $o');
  const { child, result } = start(['audit', ...FLAGS.split(' '), '--check', 'touch began; sleep 600; true'], { cwd });
  await waitFor('the check', () => fs.existsSync(join(cwd, 'began')));
  child.kill('SIGTERM');
  assert.equal((await result).status, 143);
});

test('lines that nobody reads are counted, not kept', () => {
  const stalled = new Writable({ write: () => undefined });
  const view = new ProgressView(stalled);
  for (let line = 0; line < 100_000; line++) view.notice('x'.repeat(99));
  assert.ok(stalled.writableLength < 2 << 20);
});

test('each worker is left one GPU, in the variables of CUDA and ROCm', async (context) => {
  let driver = '/dev/nvidiactl';
  const { existsSync } = fs;
  const isThere = (path) => (/^\/dev\/(kfd|nvidiactl)$/.test(path) ? path === driver : existsSync(path));
  const { mock } = context.mock.method(createRequire(import.meta.url)('node:fs'), 'existsSync', isThere);
  syncBuiltinESMExports();
  context.after(() => {
    mock.restore();
    syncBuiltinESMExports();
  });
  const unset = { CUDA_VISIBLE_DEVICES: undefined, HIP_VISIBLE_DEVICES: undefined, ROCR_VISIBLE_DEVICES: undefined };
  const show = 'printf %s "$CUDA_VISIBLE_DEVICES/$HIP_VISIBLE_DEVICES/$ROCR_VISIBLE_DEVICES" > $o';
  const seen = async (env, devices, workers) => {
    const cwd = workspace(2);
    const notices = [];
    const options = { workers, devices, retries: 0, onNotice: (notice) => notices.push(notice) };
    const original = process.env;
    process.env = { ...original, ...unset, ...env };
    await runHere(true, cwd, show, { ...options, manifest: '{manifest}' }).finally(() => (process.env = original));
    return [...texts(cwd), ...(/nvidia-smi.*Unable/.test(notices.join()) ? ['warned'] : [])].join(' ');
  };
  const allocated = { SLURM_JOB_ID: '1', CUDA_VISIBLE_DEVICES: '4,5', ROCR_VISIBLE_DEVICES: '4,5' };
  assert.equal(await seen(allocated), '4/4/ 5/5/');
  assert.equal(await seen({ ROCR_VISIBLE_DEVICES: '4,5' }), '4/4/ 5/5/');
  const [a, b] = ['GPU-0123456789abcdef', 'GPU-fedcba9876543210'];
  assert.equal(await seen({ ROCR_VISIBLE_DEVICES: `${a},${b}` }), `0/0/${a} 0/0/${b}`);
  assert.equal(
    await seen({ CUDA_VISIBLE_DEVICES: 'MIG-a', ROCR_VISIBLE_DEVICES: 'MIG-a' }),
    'MIG-a/MIG-a/ MIG-a/MIG-a/',
  );
  assert.equal(await seen({ CUDA_VISIBLE_DEVICES: '1', HIP_VISIBLE_DEVICES: '' }), '1/1/ 1/1/');
  assert.equal(await seen(allocated, undefined, 2), '-1/-1/ -1/-1/');
  assert.equal(await seen({ ROCR_VISIBLE_DEVICES: '4,5,6', HIP_VISIBLE_DEVICES: '0,2' }), '0/0/4,5,6 2/2/4,5,6');
  assert.equal(await seen({ CUDA_VISIBLE_DEVICES: '2,-1,1' }), '2/2/ 2/2/');
  const smi =
    'echo "GPU 0: A (UUID: GPU-a)"; echo "Unable to determine the device handle"; echo "GPU 2: A (UUID: GPU-c)"; exit 255';
  const PATH = `${join(writeScript(join(newFolder(), 'nvidia-smi'), smi), '..')}:${process.env.PATH}`;
  assert.equal(await seen({ PATH }), 'GPU-a/GPU-a/ GPU-c/GPU-c/ warned');
  assert.equal(await seen({ PATH }, ['2']), 'GPU-c/GPU-c/ GPU-c/GPU-c/ warned');
  assert.equal(await seen({ PATH, SLURM_JOB_ID: '1', SLURM_JOB_GPUS: '2' }), 'GPU-c/GPU-c/ GPU-c/GPU-c/ warned');
  driver = '/dev/kfd';
  assert.equal(await seen(allocated), '0/0/4 0/0/5');
  assert.equal(await seen(allocated, undefined, 2), '-1/-1/4,5 -1/-1/4,5');
  assert.equal(await seen({ ROCR_VISIBLE_DEVICES: '0,1' }), '0/0/ 1/1/');
  const { stderr } = await expectExit(2, fanout(show, { flags: '--devices 0,5' }), {
    cwd: workspace(1),
    env: allocated,
  });
  assert.match(stderr, /--devices 0 is outside/);
});

test('a known format is whole as Python writes it, and never when it is cut', needsPython, async () => {
  const cwd = newFolder();
  const script = `
import json, os, struct, sys, tarfile, wave, zipfile, numpy, pyarrow, pyarrow.parquet
from PIL import Image
os.chdir(sys.argv[1])
noise = numpy.random.default_rng(0).integers(0, 255, (40, 40, 3), "uint8")
with zipfile.ZipFile("a.pt", "w") as archive: archive.writestr("a/data/0", noise.tobytes())
for name in ("a.png", "a.jpg"): Image.fromarray(noise).save(name)
with open("a.json", "w") as file: json.dump({"loss": [float("nan"), -float("inf"), 1.5]}, file, indent=1)
with wave.open("a.wav", "wb") as sound: sound.setparams((1, 2, 8000, 0, "NONE", "")); sound.writeframes(noise.tobytes())
with tarfile.open("a.tar", "w") as archive: archive.add("a.wav"); archive.add("a.pt")
header = json.dumps({"__metadata__": {"a": "b"}, "x": {"dtype": "U8", "shape": [4800], "data_offsets": [0, 4800]}}).encode()
with open("a.safetensors", "wb") as file: file.write(struct.pack("<Q", len(header)) + header + noise.tobytes())
pyarrow.parquet.write_table(pyarrow.table({"x": range(99)}), "a.parquet")
print(0)`;
  python(script, cwd);
  await assertWholeUnlessCut(cwd, 8);
});

test('a whole file in another format than its name says is not damaged', async () => {
  const picture = await sharp({ create: { width: 8, height: 8, channels: 3, background: 'red' } })
    .jpeg()
    .toBuffer();
  const files = {
    'gzip.tar': gzipSync(Buffer.alloc(1024)),
    'motion.jpg': Buffer.concat([picture, Buffer.alloc(99, 'v')]),
    'sphere.wav': 'NIST_1A\n   1024\n',
    'utf16.json': Buffer.from('\uFEFF{"a": 1}', 'utf16le'),
    'jq.json': '{\n  "a": "}\\""\n}\n{\n  "a": 2\n}\n',
  };
  for (const [name, content] of Object.entries(files)) {
    const path = join(newFolder(), name);
    fs.writeFileSync(path, content);
    assert.deepEqual(await checkOutput(path, {}), { state: 'valid', bytes: content.length, mayBeCut: true }, name);
  }
});
