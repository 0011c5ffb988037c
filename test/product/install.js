// The package as a stranger gets it: packed from a fresh copy of the sources, and installed outside the checkout.
import assert from 'node:assert/strict';
import { execFileSync } from 'node:child_process';
import {
  chmodSync,
  copyFileSync,
  existsSync,
  mkdirSync,
  readFileSync,
  rmSync,
  symlinkSync,
  writeFileSync,
} from 'node:fs';
import { basename, dirname, join } from 'node:path';
import { before, test } from 'node:test';
import { locateProgram } from '../../dist/src/io/process/child.js';
import { root, works } from '../../scripts/system.js';
import { FFMPEG } from '../helpers/clips.js';
import { codeBlocks, makeExampleData } from '../helpers/docs.js';
import { list, needs, needsAll, needsPython, newFolder, ORIGINAL_ENV } from '../helpers/run.js';

// These take a minute and need the npm registry.
const inCi = process.env.CI === 'true' ? { skip: false } : { skip: 'runs with CI=true' };
const isRoot = process.getuid() === 0;
const folder = newFolder();
const [source, tarball, fromTarball] = ['source', 'shardmill.tgz', 'from-tarball'].map((name) => join(folder, name));
const env = Object.fromEntries(
  Object.entries(ORIGINAL_ENV).filter(([name]) => !/^npm_(package|lifecycle|config_local)/.test(name)),
);
const run = (cwd, program, ...args) => execFileSync(program, args, { cwd, env, encoding: 'utf8', stdio: 'pipe' });

const asUser = isRoot ? { uid: 65_534, gid: 65_534 } : {};
const home = join(folder, 'home');

/** A folder for the PATH that holds these programs and no other. */
function pathWith(...programs) {
  const bin = newFolder();
  chmodSync(bin, 0o755);
  for (const program of programs) symlinkSync(locateProgram(program), join(bin, basename(program)));
  return bin;
}
const TOOLS = [process.execPath, 'bash', 'tar', 'grep'];

function newProject(cwd) {
  mkdirSync(cwd);
  for (const path of [dirname(folder), folder, cwd]) chmodSync(path, path === cwd ? 0o777 : 0o755);
  writeFileSync(join(cwd, 'package.json'), '{"type": "module"}');
  chmodSync(join(cwd, 'package.json'), 0o666);
}

/** As a user with no rights, no compiler, no ffmpeg and no install scripts. */
function installTarball(cwd, ...flags) {
  newProject(cwd);
  const registry = run(root, 'npm', 'config', 'get', 'registry').trim();
  const own = { HOME: home, PATH: pathWith(process.execPath, 'npm'), npm_config_cache: join(home, 'cache') };
  const args = [
    'install',
    '--no-audit',
    '--no-fund',
    '--prefer-offline',
    '--ignore-scripts',
    `--registry=${registry}`,
    ...flags,
    tarball,
  ];
  execFileSync('npm', args, { cwd, env: { ...env, ...own }, stdio: 'pipe', ...asUser });
}

/** As that user: `frames` and `clips`, each through a pipe into `cat`. Gives the decoder and the encoder that they used. */
function use(installed, ...programs) {
  const cwd = join(installed, `work-${list(installed).length}`);
  newProject(cwd);
  copyFileSync(join(folder, 'data/videos/a.mp4'), join(cwd, 'a.mp4'));
  const script = '"$0" $1 a.mp4 -o - --json 2> report | "$0" cat -s 10 -o all.tar && tar -tf all.tar | grep -c jpg';
  const options = { cwd, env: { PATH: pathWith(...TOOLS, ...programs), HOME: cwd }, encoding: 'utf8', ...asUser };
  const paths = Object.entries({ frames: 15, clips: 16 }).map(([command, pictures]) => {
    const args = ['-o', 'pipefail', '-c', script, join(installed, 'node_modules/.bin/shardmill'), command];
    assert.equal(execFileSync('bash', args, { ...options, stdio: 'pipe' }), `${pictures}\n`);
    const { decoder, encoder } = JSON.parse(readFileSync(join(cwd, 'report'), 'utf8').trim().split('\n').at(-1));
    return `${decoder} ${encoder}`;
  });
  return [...new Set(paths)].join();
}

before(async () => {
  if (inCi.skip) return;
  await makeExampleData(join(folder, 'data'));
  for (const name of run(root, 'git', 'ls-files', '-co', '--exclude-standard')
    .split('\n')
    .filter((file) => file && existsSync(join(root, file)))) {
    mkdirSync(dirname(join(source, name)), { recursive: true });
    copyFileSync(join(root, name), join(source, name));
  }
  run(
    source,
    'sh',
    '-c',
    'git init -q && git add -A && git -c user.name=test -c user.email=test@localhost commit -qm test',
  );
  const [{ filename }] = JSON.parse(run(source, 'npm', 'pack', '--json'));
  copyFileSync(join(source, filename), tarball);
  newProject(home);
  installTarball(fromTarball);
});

test('the tarball holds what users need, with an addon that needs no libjpeg', inCi, () => {
  const names = run(folder, 'tar', '-tf', tarball)
    .trim()
    .split('\n')
    .map((name) => name.slice('package/'.length));
  assert.deepEqual(
    names.filter(
      (name) =>
        !/^(bin\/|dist\/(src|workers)\/|dist\/bundles\/[\w-]+\.js(on)?$|node_modules\/|docs\/[\w-]+\.(md|png)$|native\/(bundled\/|\w+\.(c|h|js)$)|LICENSE$|(README|CHANGELOG)\.md$|package\.json$)/.test(
          name,
        ),
    ),
    [],
  );
  const bundled = join(fromTarball, 'node_modules/shardmill/native/bundled');
  const [licence, addon] = list(bundled);
  assert.match(readFileSync(join(bundled, licence), 'utf8'), /Independent JPEG Group|IJG/);
  assert.doesNotMatch(run(bundled, 'ldd', addon), /jpeg/);
});

test('it has the tested binary of node-av, and not the package whose script downloads an ffmpeg', inCi, () => {
  const binary = `node_modules/@seydx/node-av-${process.platform}-${process.arch}/package.json`;
  const versionIn = (project) => JSON.parse(readFileSync(join(project, binary))).version;
  assert.equal(versionIn(fromTarball), versionIn(root));
  assert.ok(!existsSync(join(fromTarball, 'node_modules/node-av')));
});

test('it carries an AWS SDK of its own, which runs on Node 20', inCi, () => {
  const modules = join(fromTarball, 'node_modules/shardmill/node_modules');
  const scopes = ['@aws-sdk', '@smithy'];
  const namesIn = (parent) => scopes.flatMap((scope) => list(join(parent, scope)).map((name) => `${scope}/${name}`));
  assert.deepEqual(
    [namesIn(modules), namesIn(join(fromTarball, 'node_modules'))],
    [namesIn(join(root, 'node_modules')), []],
  );
  for (const name of namesIn(modules))
    assert.match(JSON.parse(readFileSync(join(modules, name, 'package.json'))).engines.node, /^>= ?(1\d|20)\b/, name);
});

test(
  'a TypeScript program made of the examples in the manual type-checks and runs',
  needsAll(inCi, needsPython),
  async () => {
    const cwd = join(fromTarball, 'program');
    await makeExampleData(cwd, { hasDatasets: true });
    symlinkSync(join(root, 'node_modules/@types'), join(fromTarball, 'node_modules/@types-of-node'));
    const examples = ['README.md', 'docs/library.md'].flatMap((page) => codeBlocks(page, 'ts'));
    for (const [index, code] of examples.entries()) writeFileSync(join(cwd, `${index}.ts`), code);
    const compilerOptions = {
      strict: true,
      module: 'NodeNext',
      target: 'ES2023',
      typeRoots: ['../node_modules/@types-of-node'],
      types: ['node'],
    };
    writeFileSync(join(cwd, 'tsconfig.json'), JSON.stringify({ compilerOptions }));
    run(cwd, join(root, 'node_modules/.bin/tsc'));
    for (const index of examples.keys()) run(cwd, process.execPath, `${index}.js`);
    const exported = run(
      cwd,
      process.execPath,
      '--input-type=module',
      '-e',
      "console.log(Object.keys(await import('shardmill')).join())",
    );
    for (const name of exported.trim().split(','))
      assert.match(examples.join(), new RegExp(`\\b${name}\\b`), `no example uses ${name}`);
  },
);

test('without its optional packages it decodes through pipes', inCi, () => {
  installTarball(join(folder, 'lean'), '--omit=optional');
  assert.equal(use(join(folder, 'lean'), FFMPEG), 'ffmpeg native');
});

test('it reaches the tuned path; with no addon that loads it runs on sharp, until one is built', inCi, () => {
  assert.equal(use(fromTarball), 'libav native');
  const bundled = join(fromTarball, 'node_modules/shardmill/native/bundled');
  writeFileSync(join(bundled, list(bundled)[1]), 'for another platform');
  assert.equal(use(fromTarball), 'libav sharp');
  rmSync(bundled, { recursive: true });
  run(fromTarball, 'node_modules/.bin/shardmill', 'doctor', '--build');
  assert.equal(use(fromTarball), 'libav native');
});

test(
  'an install from a git URL reaches the tuned path',
  needsAll(inCi, needs('git', works('git', '--version'))),
  () => {
    const cwd = join(folder, 'from-git');
    newProject(cwd);
    run(cwd, 'npm', 'install', '--no-audit', '--no-fund', '--prefer-offline', `git+file://${source}`);
    assert.equal(use(cwd), 'libav native');
  },
);
