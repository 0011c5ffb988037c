// The version of all that a --map module imports, found without running it.
import { createHash } from 'node:crypto';
import { readFileSync, realpathSync } from 'node:fs';
import { createRequire, isBuiltin } from 'node:module';
import { dirname, join, sep } from 'node:path';
import { fileURLToPath, pathToFileURL } from 'node:url';
import { attempt } from '../../io/errors.js';
import { readJson, statIfExists } from '../../io/fs/files.js';

/**
 * A quoted name after `from`, `import`, `require` or `new URL`. It also matches in comments and strings, which at worst
 * redoes work. A name that is computed is not seen.
 */
const SPECIFIER =
  /(?:\bfrom|\bimport|\brequire|\bcreateRequire\([^()]*\)|\bnew\s+URL)(?:[\s(]|\/\*[^*]*\*\/)*(['"`])([^'"`\n]+)\1/g;
const SCRIPT = /\.[cm]?[jt]s$/;

const isFile = (path: string): boolean => attempt(() => statIfExists(path)?.isFile()) ?? false;

/** Every string in a package's `exports` or `imports`, under whichever condition. */
const targetsIn = (value: unknown): string[] =>
  typeof value === 'string' ? [value] : Object.values(value ?? {}).flatMap(targetsIn);

/** `require` cannot resolve a package that is only for `import`, so its manifest leads to its files. */
function filesOfPackage(specifier: string, folders: readonly string[]): string[] {
  const name = /^(@[^/]+\/)?[^/]+/.exec(specifier)?.[0] ?? '';
  const manifest = folders.map((folder) => join(folder, name, 'package.json')).find(isFile);
  if (manifest === undefined) return [];
  const targets = targetsIn(readJson<{ exports?: unknown }>(manifest)?.exports);
  return [manifest, ...targets.map((target) => join(dirname(manifest), target))];
}

function filesNamed(specifier: string, importer: string): string[] {
  if (isBuiltin(specifier)) return [];
  const { resolve } = createRequire(importer);
  const asUrl = attempt(() => fileURLToPath(new URL(specifier, pathToFileURL(importer))));
  const ofPackage = /^[\w@]/.test(specifier) ? filesOfPackage(specifier, resolve.paths(specifier) ?? []) : [];
  const found = [asUrl, attempt(() => resolve(specifier)), ...ofPackage];
  return found.flatMap((path) => (path !== undefined && isFile(path) ? realpathSync(path) : []));
}

/** Undefined if it imports nothing but Node's own modules. An installed package counts by its manifest and entry files. */
export function versionOfImports(module: string): string | undefined {
  const files = new Set(attempt(() => [realpathSync(module)]));
  const hash = createHash('sha256');
  const [first] = files;
  for (const path of files) {
    const content = attempt(() => readFileSync(path)) ?? Buffer.alloc(0);
    hash.update(`${content.length}\n`).update(content);
    if (path !== first && (!SCRIPT.test(path) || path.includes(`${sep}node_modules${sep}`))) continue;
    for (const [, , specifier] of content.toString().matchAll(SPECIFIER))
      for (const found of filesNamed(specifier, path)) files.add(found);
  }
  return files.size > 1 ? hash.digest('hex') : undefined;
}
