// The wheels as a stranger gets them: installed by a user with no rights, who has no node, ffmpeg or compiler.
// SHARDMILL_TEST_WHEELS names a folder of wheels to test, in place of new ones.
import assert from 'node:assert/strict';
import { execFileSync, spawn, spawnSync } from 'node:child_process';
import { once } from 'node:events';
import * as fs from 'node:fs';
import { basename, dirname, join } from 'node:path';
import { before, describe, test } from 'node:test';
import { locateProgram } from '../../dist/src/io/process/child.js';
import { providePythonTools, pythonTool } from '../../scripts/peers.js';
import { root } from '../../scripts/system.js';
import { auditWheel } from '../../scripts/wheel/audit.js';
import { provideWheelTools, wheelTool } from '../../scripts/wheel/tools.js';
import { ffmpeg, makeClip } from '../helpers/clips.js';
import { copyOf, DATA, needsFixtures, peer } from '../helpers/lerobot.js';
import { hashTree, list, MAIN, needs, needsAll, needsProgram, newFolder, succeed, waitFor } from '../helpers/run.js';
import { useSlurm } from '../helpers/slurm.js';

const needsTools = needsAll(
  needs('Linux and micromamba', process.platform === 'linux' && providePythonTools() && provideWheelTools()),
  needsProgram('cc'),
);
const asUser = process.getuid() === 0 ? { uid: 65_534, gid: 65_534 } : {};
const words = (text) => text.split(' ');

function openFolder() {
  const folder = newFolder();
  fs.chmodSync(dirname(folder), 0o755);
  fs.chmodSync(folder, 0o777);
  return folder;
}

const home = openFolder();
const wheels = process.env.SHARDMILL_TEST_WHEELS ?? join(home, 'wheels');
const programs = openFolder();
for (const path of words('bash sbatch squeue scontrol sinfo scancel').map(locateProgram).filter(Boolean))
  fs.symlinkSync(path, join(programs, basename(path)));

/** An installation is the folder of its command, and the variables that it needs. */
const optionsFor = ({ bin, env }, cwd) => ({
  cwd,
  env: { HOME: home, PATH: `${bin}:${programs}`, ...env },
  encoding: 'utf8',
  ...asUser,
});

function run(installed, cwd, [program, ...args], status = 0) {
  const result = spawnSync(program, args, optionsFor(installed, cwd));
  assert.equal(result.status, status, `${program} ${args.join(' ')}\n${result.error ?? result.stderr}`);
  return result.stdout;
}
const report = (installed, cwd, line, status) =>
  JSON.parse(run(installed, cwd, words(`shardmill ${line} --json`), status));

function pipInstall([python, ...options], ...args) {
  const install = words('install --quiet --no-index --no-cache-dir --disable-pip-version-check --find-links');
  run({ bin: programs }, home, [python, '-m', 'pip', ...options, ...install, wheels, ...args]);
}

const oldest = { name: 'Python 3.9', python: pythonTool('python'), bin: join(home, 'oldest/bin') };
const newest = { name: 'the newest Python', python: wheelTool('python'), bin: join(home, `it's new/bin`) };
const [mainSite, ffmpegSite] = [join(home, 'main'), join(home, 'a b=c,d')];
const apart = { bin: join(mainSite, 'bin'), env: { PYTHONPATH: `${mainSite}:${ffmpegSite}` } };
const inPackage = (path) => join(mainSite, 'shardmill/_package', path);

const videos = join(home, 'videos');
let expectedFrames;

before(async () => {
  if (needsTools.skip) return;
  if (!process.env.SHARDMILL_TEST_WHEELS) execFileSync('npm', ['run', 'wheel', '--', wheels], { cwd: root });
  for (const { python, bin } of [oldest, newest]) {
    // The pip of the base spares each environment one of its own.
    run({ bin: programs }, home, [python, '-m', 'venv', '--without-pip', dirname(bin)]);
    pipInstall([python, '--python', join(bin, 'python')], 'shardmill');
  }
  pipInstall([newest.python], '--no-deps', '--target', mainSite, 'shardmill');
  pipInstall([newest.python], '--target', ffmpegSite, 'shardmill-ffmpeg');
  for (const name of ['a', 'b']) makeClip(join(videos, `${name}.mp4`), '-c:v libx264', { frames: 24 });
  const cwd = newFolder();
  await succeed(['frames', videos, '-o', 'frames'], { cwd });
  expectedFrames = hashTree(join(cwd, 'frames'));
  assert.equal(Object.keys(expectedFrames).filter((name) => name.endsWith('.jpg')).length, 12);
});

function workspace() {
  const cwd = openFolder();
  fs.cpSync(videos, join(cwd, 'videos'), { recursive: true });
  fs.writeFileSync(join(cwd, 'ids.jsonl'), '{"id": "a"}\n{"id": "b"}\n');
  return cwd;
}
const FANOUT = words('fanout --manifest ids.jsonl --pattern {id}.txt --workers 1 --output-dir');

for (const installed of [oldest, newest]) {
  test(`with ${installed.name}, the commands run on the tuned path`, needsTools, () => {
    const cwd = workspace();
    const { decoder, encoder, ffmpeg: program, problems } = report(installed, cwd, 'doctor');
    assert.deepEqual([decoder, encoder, program, problems], ['libav', 'native', null, []]);
    report(installed, cwd, 'frames videos -o frames');
    assert.deepEqual(hashTree(join(cwd, 'frames')), expectedFrames);

    const pipe = 'shardmill clips videos --format mp4 --count 8 -o - | shardmill cat -s 10 -o clips.tar';
    run(installed, cwd, ['bash', '-o', 'pipefail', '-c', pipe]);
    const names = execFileSync('tar', ['-xvf', 'clips.tar'], { cwd, encoding: 'utf8' }).match(/.*\.mp4$/gm);
    const countFrames = (name) => String(ffmpeg(['-i', [join(cwd, name)], '-f framecrc -'])).match(/^0,/gm).length;
    assert.deepEqual(names.map(countFrames), [8, 8]);

    report(installed, cwd, 'preview clips.tar -o sheet.png');
    assert.equal(fs.readFileSync(join(cwd, 'sheet.png')).toString('latin1', 1, 4), 'PNG');
  });

  test(`with ${installed.name}, the module runs, also under fanout`, needsTools, () => {
    const cwd = workspace();
    const program = `import shardmill
shardmill.frames("videos", output="frames")
print(len(shardmill.probe("videos")))
try:
    shardmill.frames("absent", output="none")
except shardmill.RefusedError:
    print("refused")`;
    assert.equal(run(installed, cwd, ['python', '-c', program]), '2\nrefused\n');
    assert.deepEqual(hashTree(join(cwd, 'frames')), expectedFrames);
    const worker = `import shardmill
for entry, path in shardmill.entries():
    open(path, "w").write(entry["id"])`;
    fs.writeFileSync(join(cwd, 'worker.py'), worker);
    run(installed, cwd, ['python', '-m', 'shardmill', ...FANOUT, ...words('out -- python worker.py {chunk_manifest}')]);
    for (const id of ['a', 'b']) assert.equal(fs.readFileSync(join(cwd, `out/${id}.txt`), 'utf8'), id);
  });

  test(`with ${installed.name}, a worker inherits what it would from Node alone`, needsTools, () => {
    const script = `exec > "$1/a.txt"; export -p; trap -p; while read -r line; do [[ $line = Sig[IB]* ]] && echo $line; done < /proc/$$/status
      echo /proc/self/fd/*; echo b > "$1/b.txt"`;
    fs.writeFileSync(join(home, 'inherited.sh'), script);
    const inherited = (command, env) => {
      const cwd = workspace();
      const worker = ['bash', join(home, 'inherited.sh'), '{output_dir}', '{chunk_manifest}'];
      run({ ...installed, env }, cwd, [...command, ...FANOUT, 'out', '--', ...worker]);
      const text = fs.readFileSync(join(cwd, 'out/a.txt'), 'utf8');
      return text.replaceAll(cwd, '').replace(/^declare -x (MASTER_PORT|SHARDMILL_\w+)=.*/gm, '$1');
    };
    for (const env of [{}, { LC_CTYPE: 'POSIX' }]) {
      const expected = inherited([process.execPath, MAIN], env);
      assert.match(expected, /declare -x HOME=[^]*SigIgn/);
      assert.equal(inherited(['shardmill'], env), expected);
    }
  });
}

test('the process becomes Node, with its descriptors, signals and exit codes', needsTools, async () => {
  const cwd = workspace();
  run(oldest, cwd, ['bash', '-c', 'shardmill frames videos -o a.tar --events 7 7> events']);
  assert.match(fs.readFileSync(join(cwd, 'events'), 'utf8'), /"report"/);
  run(oldest, cwd, words('shardmill frames absent -o none'), 2);
  fs.writeFileSync(join(cwd, 'videos/c.mp4'), 'no video');
  run(oldest, cwd, words('shardmill frames videos -o some'), 1);

  const endOf = async ([program, ...first], signal) => {
    const folder = workspace();
    const worker = ['python', '-c', 'import signal; open("started", "w"); signal.pause()', '{chunk_manifest}'];
    const child = spawn(program, [...first, ...FANOUT, 'out', '--', ...worker], {
      ...optionsFor(oldest, folder),
      stdio: 'ignore',
    });
    const ended = once(child, 'exit');
    await waitFor('the worker', () => fs.existsSync(join(folder, 'started')) || child.exitCode !== null);
    const [running] = fs.readFileSync(`/proc/${child.pid}/cmdline`, 'utf8').split('\0');
    child.kill(signal);
    return [basename(running), ...(await ended)];
  };
  for (const signal of ['SIGINT', 'SIGTERM'])
    assert.deepEqual(await endOf(['shardmill'], signal), await endOf([process.execPath, MAIN], signal));
});

test('lerobot to-video needs no ffmpeg program either', needsAll(needsTools, needsFixtures), () => {
  const cwd = workspace();
  copyOf('images', join(cwd, 'images'));
  for (const [codec, gop] of Object.entries({ libsvtav1: 2, h264: 7, hevc: 7 })) {
    report(newest, cwd, `lerobot to-video images -o ${codec} --codec ${codec} --gop ${gop} --workers 1`);
    assert.equal(peer('check_pictures(a[0])', join(cwd, codec)), 56);
    const video = join(cwd, codec, 'videos/observation.images.front/chunk-000/file-000.mp4');
    const packets = String(ffmpeg(['-i', [video], '-c copy -f framecrc -']))
      .match(/^0,.*/gm)
      .map((line) => line.split(/, */));
    assert.ok(
      packets.every(([, dts, pts]) => dts === pts),
      'no frame is delayed',
    );
    assert.match(
      ffmpeg(['-i', [video], '-frames:v 1 -f yuv4mpegpipe -']).toString('latin1', 0, 120),
      /XCOLORRANGE=LIMITED/,
    );
  }
  run(newest, cwd, words('shardmill lerobot to-video images -o none --codec libaom-av1'), 2);
  const cut = "lambda v: v[:20] + [{'bytes': v[20]['bytes'][:90]}] + v[21:]";
  peer(`replace(a[0], 'observation.images.front', ${cut})`, join(cwd, 'images', DATA));
  const { failures } = report(newest, cwd, 'lerobot to-video images -o damaged --codec h264 --workers 1', 1);
  assert.match(failures[0].cause, /front, episode 1: .*cannot decode a picture/);
});

test('wheels in two folders find each other, and the advice for a missing one is for pip', needsTools, () => {
  const cwd = workspace();
  report(apart, cwd, 'frames videos -o frames');
  assert.deepEqual(hashTree(join(cwd, 'frames')), expectedFrames);
  const { problems } = report({ ...apart, env: { PYTHONPATH: mainSite } }, cwd, 'doctor', 1);
  assert.match(problems[0], /shardmill-ffmpeg is not installed.*pip install/);
  assert.doesNotMatch(problems.join(), /npm/);
});

test('no addon is built into an installation, where it would outlast an upgrade', needsTools, () => {
  assert.match(report(apart, home, 'doctor --build', 1).problems.join(), /leave out --build/);
  assert.ok(!fs.existsSync(inPackage('native/build')));
});

test('every package loads, and V8 takes every code cache', needsTools, () => {
  const program = `const fs = require('fs');
    const { scripts } = require('./dist/bundles/index.json');
    const isRejected = (path) => new vm.Script(fs.readFileSync(path, 'utf8'), {
      cachedData: fs.readFileSync(\`\${path}.\${process.version}-\${process.arch}.cache\`) }).cachedDataRejected;
    console.log([...new Set(Object.values(scripts).map((name) => isRejected('dist/bundles/' + name)))].join());
    for (const name of Object.keys(require('./package.json').dependencies)) if (!name.includes('fonts')) import(name);`;
  const python = [newest.python, '-c', 'import json, shardmill._runtime as r; print(json.dumps(r.command()))'];
  const node = JSON.parse(run(apart, home, python)).slice(0, -1);
  assert.equal(run(apart, inPackage('.'), [...node, '-e', program]), 'false\n');
});

test('they hold the licences, and no tool or path of the build', needsTools, () => {
  const licence = (site, name) =>
    fs.readFileSync(
      join(
        site,
        list(site).find((entry) => entry.endsWith('.dist-info')),
        'licenses',
        name,
      ),
      'utf8',
    );
  for (const [site, name, text] of [
    [mainSite, 'LICENSE', /MIT/],
    [mainSite, 'licenses/node.txt', /^Node.js is licensed/],
    [mainSite, 'licenses/libjpeg-turbo.txt', /Independent JPEG Group|IJG/],
    [mainSite, 'licenses/LGPL-3.0-only.txt', /LESSER GENERAL PUBLIC LICENSE\s+Version 3/],
    [ffmpegSite, 'licenses/GPL-3.0-only.txt', /GNU GENERAL PUBLIC LICENSE\s+Version 3/],
    [ffmpegSite, 'licenses/ffmpeg-build.txt', /--enable-gpl/],
    [ffmpegSite, 'README.md', /github.com\/seydx\/jellyfin-ffmpeg/],
  ])
    assert.match(licence(site, name), text);

  const files = fs.readdirSync(inPackage('.'), { recursive: true });
  const sources = files.flatMap((name) => /^dist\/((?:src|workers)\/.*)\.js$/.exec(name)?.[1] ?? []);
  assert.ok(sources.includes('src/cli/main'));
  assert.deepEqual(
    sources.filter((name) => !fs.existsSync(join(root, `${name}.ts`))),
    [],
  );
  const { packages: locked } = JSON.parse(fs.readFileSync(join(root, 'package-lock.json')));
  const packages = files
    .filter((name) => name.endsWith('/package.json'))
    .map(dirname)
    .filter((name) => locked[name]);
  assert.ok(packages.includes('node_modules/sharp'));
  const listed = licence(mainSite, 'licenses/packages.txt');
  for (const name of packages) {
    assert.ok(!locked[name].dev && !/ffmpeg|node-av/.test(name), name);
    assert.ok(listed.includes(`==== ${name.split('node_modules/').at(-1)} ${locked[name].version}\n`), name);
  }
  const patterns = ['-e', root, '-e', 'shardmill-wheel-'];
  const found = spawnSync('grep', ['-rlF', ...patterns, inPackage('.')], { encoding: 'utf8' });
  assert.deepEqual([found.stdout, found.status], ['', 1]);
});

test('the audit fails a newer symbol, a library from outside, and a wheel over 100 MB', needsTools, async () => {
  const name = `t-1-py3-none-manylinux_2_28_${process.arch === 'x64' ? 'x86_64' : 'aarch64'}.whl`;
  const wheelOf = (call, ...flags) => {
    const cwd = newFolder();
    for (const folder of ['t', 't-1.dist-info']) fs.mkdirSync(join(cwd, folder));
    const input = `int ${call}(void); int f(void) { return ${call}(); }`;
    execFileSync('cc', [...words('-shared -fPIC -o t/t.node -x c - -x none'), ...flags], { cwd, input });
    fs.writeFileSync(join(cwd, 't-1.dist-info/RECORD'), 't/t.node,,\n');
    execFileSync(newest.python, ['-m', 'zipfile', '-c', name, 't', 't-1.dist-info'], { cwd });
    return join(cwd, name);
  };
  const good = wheelOf('getpid');
  await auditWheel(good);
  await assert.rejects(auditWheel(wheelOf('gettid')), /needs more than that tag allows[^]*GLIBC_2\.30/);
  await assert.rejects(auditWheel(wheelOf('jpeg_std_error', '-ljpeg')), /needs more than that tag allows[^]*libjpeg/);
  fs.truncateSync(good, 100e6 + 1);
  await assert.rejects(auditWheel(good), /PyPI takes/);
});

// In a suite, so that this file has the cluster only from here on.
describe('on Slurm', needsTools, () => {
  const needsSlurm = useSlurm();

  test('tasks that are given no environment find Node and FFmpeg', needsSlurm, async () => {
    const { SLURM_CONF, SHARDMILL_POLL_SECONDS } = process.env;
    fs.chmodSync(dirname(SLURM_CONF), 0o755);
    const line = 'frames videos -o frames --decoder libav --partition main --tasks 2 --cpus-per-task 1 --wait';
    const submit = async ({ bin, env }) => {
      const cwd = workspace();
      const options = optionsFor({ bin, env: { ...env, SLURM_CONF, SHARDMILL_POLL_SECONDS } }, cwd);
      const child = spawn('shardmill', [...words(line), '--sbatch-arg=--export=NIL'], options);
      const [said, [status]] = await Promise.all([child.stderr.toArray(), once(child, 'exit')]);
      assert.equal(status, 0, said.join(''));
      assert.deepEqual(hashTree(join(cwd, 'frames')), expectedFrames);
    };
    await Promise.all([oldest, newest, apart].map(submit));
  });
});
