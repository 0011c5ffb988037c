// Running programs and installing packages, for the set-up scripts. It may import nothing from npm.
import { spawnSync } from 'node:child_process';
import { existsSync } from 'node:fs';
import { join } from 'node:path';
import { fileURLToPath } from 'node:url';

export const root = fileURLToPath(new URL('..', import.meta.url));
export const toolsFolder = (name) => join(root, '.tools', name);
export const say = (message) => console.error(`set-up: ${message}`);

export function works(program, ...args) {
  return spawnSync(program, args, { cwd: root, stdio: 'ignore' }).status === 0;
}

/** Runs a program with its output on stderr, and gives whether it succeeded. */
export function run(program, args, env = {}) {
  return spawnSync(program, args, { cwd: root, stdio: ['ignore', 2, 2], env: { ...process.env, ...env } }).status === 0;
}

/** Gives false unless this is root on a system with apt. */
export function aptInstall(packages) {
  if (process.getuid?.() !== 0 || !works('apt-get', '--version')) return false;
  say(`installing with apt: ${packages.join(' ')}`);
  run('apt-get', ['update', '-qq']);
  const options = ['install', '-y', '-qq', '--no-install-recommends', '-o', 'Dpkg::Use-Pty=0'];
  return run('apt-get', [...options, ...packages], { DEBIAN_FRONTEND: 'noninteractive' });
}

/** Installs from conda-forge into `.tools/<name>`, which needs no root. Gives false if there is no conda program. */
export function condaInstall(name, packages) {
  const conda = ['micromamba', 'mamba', 'conda'].find((program) => works(program, '--version'));
  if (!conda) return false;
  const prefix = toolsFolder(name);
  say(`installing from conda-forge into ${prefix}: ${packages.join(' ')}`);
  const verb = existsSync(join(prefix, 'conda-meta')) ? 'install' : 'create';
  return run(conda, [verb, '-y', '-q', '-p', prefix, '--override-channels', '-c', 'conda-forge', ...packages]);
}

/** The one command that installs these, for a person to run. */
export function installAdvice({ apt, brew, dnf }) {
  if (process.platform === 'darwin') return `brew install ${brew.join(' ')}`;
  return works('dnf', '--version') ? `sudo dnf install ${dnf.join(' ')}` : `sudo apt-get install ${apt.join(' ')}`;
}
