// Makes a fresh clone ready to run: npm packages, the build and the addon. It skips what is there already.
import { existsSync, rmSync, statSync } from 'node:fs';
import { join } from 'node:path';
import { aptInstall, condaInstall, installAdvice, root, run, say, toolsFolder, works } from './system.js';

function giveUp(message) {
  say(message);
  process.exit(1);
}

function installNpmPackages() {
  const installed = join(root, 'node_modules/.package-lock.json');
  const isCurrent =
    existsSync(installed) && statSync(installed).mtimeMs >= statSync(join(root, 'package-lock.json')).mtimeMs;
  if (isCurrent && existsSync(join(root, 'node_modules/typescript'))) return;
  say('installing npm packages');
  if (!run('npm', ['ci', '--include=dev', '--ignore-scripts', '--no-audit', '--no-fund'])) giveUp('"npm ci" failed');
}

function provideAddon() {
  const tools = toolsFolder('addon');
  const build = (attempt) => {
    if (existsSync(join(tools, 'include/jpeglib.h'))) process.env.JPEG_PREFIX ??= tools;
    if (existsSync(join(tools, 'bin/cc'))) process.env.CC ??= join(tools, 'bin/cc');
    return attempt(process.execPath, 'native/build.js', '--if-stale');
  };
  if (build(works)) return;
  const apt = ['gcc', 'libc6-dev', 'libjpeg-dev'];
  if (!aptInstall(apt)) condaInstall('addon', ['libjpeg-turbo', ...(works('cc', '--version') ? [] : ['c-compiler'])]);
  if (build((program, ...args) => run(program, args))) return;
  rmSync(join(root, 'native/build'), { recursive: true, force: true }); // or an older one would be tested
  const advice = installAdvice({ apt, brew: ['jpeg-turbo'], dnf: ['gcc', 'libjpeg-turbo-devel'] });
  say(`going on without the addon, which is slower. For the tuned path, run: ${advice}`);
}

installNpmPackages();
if (!run('npm', ['run', '--silent', 'build'])) giveUp('the build failed');
provideAddon();
