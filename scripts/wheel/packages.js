// The npm packages that the command needs at run time, and their licences.
import { existsSync, readdirSync, readFileSync } from 'node:fs';
import { dirname, join } from 'node:path';
import { root } from '../system.js';

export const manifestOf = (folder) => JSON.parse(readFileSync(join(root, folder, 'package.json'), 'utf8'));

/** As Node would find it. */
function locate(name, from) {
  const folder = join(from, 'node_modules', name);
  if (existsSync(join(root, folder, 'package.json'))) return folder;
  return from === '.' ? undefined : locate(name, dirname(from));
}

/** Their folders, relative to the root. Our own optional packages are FFmpeg, so they stay out. */
export function productionPackages() {
  const folders = new Set(['.']);
  for (const from of folders) {
    const { dependencies, optionalDependencies } = manifestOf(from);
    const optional = from === '.' ? {} : { ...optionalDependencies };
    for (const name of Object.keys({ ...dependencies, ...optional })) {
      const folder = locate(name, from);
      if (!folder && !(name in optional)) throw new Error(`${name} is not installed: run "npm ci"`);
      // Some releases of npm install the binaries for musl, and for WebAssembly, too.
      if (folder && !/^@types\/|musl|wasm32/.test(name)) folders.add(folder);
    }
  }
  return [...folders].slice(1).sort();
}

export function describeLicence(folder) {
  const { name, version, license, repository } = manifestOf(folder);
  const names = readdirSync(join(root, folder)).filter(
    (file) => /^(licen[cs]e|copying|notice)/i.test(file) || (name.includes('libvips') && file === 'README.md'),
  );
  if (!license && names.length === 0) throw new Error(`${name} names no licence`);
  const source = repository?.url ?? repository ?? `https://www.npmjs.com/package/${name}`;
  const texts = names.map((file) => readFileSync(join(root, folder, file), 'utf8').trim());
  return [`==== ${name} ${version}\nLicence: ${license ?? 'see below'}\nSource: ${source}`, ...texts].join('\n\n');
}
