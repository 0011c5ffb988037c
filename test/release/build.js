// Builds a released commit from git history into `.tools/releases`, with the packages of its own lock file.
import { execFileSync } from 'node:child_process';
import * as fs from 'node:fs';
import { dirname, join } from 'node:path';
import { root, toolsFolder, works } from '../../scripts/system.js';
import { isRunning, ORIGINAL_ENV, waitFor } from '../helpers/run.js';

const BUILD_LIMIT_SECONDS = 1800;

export const releaseFolder = (commit) => join(toolsFolder('releases'), commit);
export const canBuild = (commit) =>
  fs.existsSync(releaseFolder(commit)) || works('git', 'cat-file', '-e', `${commit}^{commit}`);

/** The lock is a link to its owner's process id. One whose owner has died is removed, for the next try to take. */
function tryLock(lock) {
  try {
    fs.symlinkSync(String(process.pid), lock);
    return true;
  } catch (error) {
    if (error.code !== 'EEXIST') throw error;
  }
  try {
    if (!isRunning(fs.readlinkSync(lock))) fs.rmSync(lock);
  } catch (error) {
    if (error.code !== 'ENOENT') throw error;
  }
  return false;
}

/** The folder gets its name only once it is complete, so even two builders at once cannot leave half of one. */
function build(commit, target) {
  const folder = fs.mkdtempSync(`${target}.building-`);
  const run = (program, ...args) => execFileSync(program, args, { cwd: folder, env: ORIGINAL_ENV, stdio: 'pipe' });
  try {
    const archive = execFileSync('git', ['archive', commit], { cwd: root, maxBuffer: 1 << 30 });
    execFileSync('tar', ['-x', '-C', folder], { input: archive });
    run(
      'npm',
      'ci',
      '--prefix',
      '.',
      '--include=dev',
      '--ignore-scripts',
      '--prefer-offline',
      '--no-audit',
      '--no-fund',
    );
    run(join(folder, 'node_modules/.bin/tsc'));
    works(process.execPath, join(folder, 'native/build.js')); // the addon is optional
    fs.chmodSync(folder, 0o755);
    if (!fs.existsSync(target)) fs.renameSync(folder, target);
  } finally {
    fs.rmSync(folder, { recursive: true, force: true });
  }
}

/** Of the test files that run side by side, one builds and the others wait for it. */
export async function provideRelease(commit) {
  const target = releaseFolder(commit);
  if (fs.existsSync(target)) return;
  const lock = `${target}.lock`;
  fs.mkdirSync(dirname(target), { recursive: true });
  await waitFor(`the build of ${commit}`, () => tryLock(lock), BUILD_LIMIT_SECONDS);
  try {
    if (!fs.existsSync(target)) build(commit, target);
  } finally {
    fs.rmSync(lock, { force: true });
  }
}
