// Joins the compiled modules of the command, and of each helper and of the shards' threads, into one script each: see bin/start.cjs.
// Run it after tsc. It rewrites only what has changed.
import { createHash } from 'node:crypto';
import * as fs from 'node:fs';
import { isBuiltin } from 'node:module';
import { dirname, join, relative, resolve } from 'node:path';
import { build } from 'esbuild';
import { BUNDLES, compiledAt, writeCodeCaches } from '../bin/start.cjs';
import { root } from './system.js';

const ENTRIES = [
  'src/cli/main.js',
  'workers/frames.js',
  'workers/shards.js',
  'workers/tables.js',
  'workers/video-tools.js',
];
const dist = join(root, 'dist');
const INDEX = join(BUNDLES, 'index.json');
const shortHash = (text) => createHash('sha256').update(text).digest('hex').slice(0, 12);
const BUNDLER = shortHash(fs.readFileSync(new URL(import.meta.url)));

function read(module) {
  const text = fs.readFileSync(join(dist, module), 'utf8');
  if (/^import \w.* from 'node:|import\.meta(?!\.url)/m.test(text))
    throw new Error(`${module} must import from Node by name, and use only the url of import.meta`);
  return text;
}

/** Packages stay where npm put them, and are reached through `host`. `packagesOf` gives those that a module needs first. */
function ownModules(packagesOf) {
  const rewrite = (path) =>
    read(path)
      .replaceAll('import.meta.url', `host.urlOf(${JSON.stringify(path)})`)
      .replaceAll(/\bimport\((?:'(\.[^']+)'\))?/g, (call, own) => {
        if (!own) return 'host.import(';
        return `host.prepare(${JSON.stringify(packagesOf(join(dirname(path), own)))}).then(() => ${call})`;
      });
  return {
    name: 'own modules',
    setup(bundler) {
      bundler.onResolve({ filter: /./ }, ({ path, importer }) =>
        path.startsWith('.')
          ? { path: relative(dist, resolve(dist, dirname(importer), path)), namespace: 'own' }
          : { path, namespace: isBuiltin(path) ? 'builtin' : 'package' },
      );
      bundler.onLoad({ filter: /./ }, ({ path, namespace }) => ({
        contents: namespace === 'own' ? rewrite(path) : `module.exports = host.${namespace}(${JSON.stringify(path)});`,
      }));
    },
  };
}

async function bundle(entry) {
  const link = (packagesOf) =>
    build({
      stdin: { contents: `import * as all from './${entry}'; exported = all;` },
      plugins: [ownModules(packagesOf)],
      bundle: true,
      format: 'esm',
      platform: 'node',
      metafile: true,
      write: false,
      logOverride: { 'import-is-undefined': 'error' },
    });
  const { inputs } = (await link(() => [])).metafile;
  const packagesOf = (module) => {
    const needed = new Set([`own:${module}`]);
    for (const name of needed)
      for (const { path, kind } of inputs[name].imports) if (kind === 'import-statement') needed.add(path);
    return [...needed].filter((name) => name.startsWith('package:')).map((name) => name.slice('package:'.length));
  };
  const [{ text }] = (await link(packagesOf)).outputFiles;
  // What `host` gives needs no wrapping, which would copy each of its exports for each module that imports it.
  const body = text.replaceAll(/__toESM\((require_\w+\(\))\)/g, '$1');
  return `(async function (host) {\n'use strict';\nlet exported;\nawait host.prepare(${JSON.stringify(packagesOf(entry))});\n${body}return exported;\n})\n`;
}

function writeIfChanged(name, text) {
  const path = join(BUNDLES, name);
  if (fs.existsSync(path) && fs.readFileSync(path, 'utf8') === text) return;
  fs.writeFileSync(`${path}.${process.pid}`, text);
  fs.renameSync(`${path}.${process.pid}`, path);
}

async function bundleAll() {
  const index = { compiledAt: compiledAt(), bundler: BUNDLER, scripts: {} };
  fs.mkdirSync(BUNDLES, { recursive: true });
  for (const entry of ENTRIES) {
    const text = await bundle(entry);
    // V8 would take the code cache of any script of the same length, so the name tells them apart.
    index.scripts[entry] = entry.replace(/.*\/(.*)\.js/, `$1-${shortHash(text)}.js`);
    writeIfChanged(index.scripts[entry], text);
  }
  writeIfChanged('index.json', `${JSON.stringify(index)}\n`);
  const current = ['index.json', ...Object.values(index.scripts)];
  for (const name of fs.readdirSync(BUNDLES))
    if (!current.some((own) => name.startsWith(own))) fs.rmSync(join(BUNDLES, name), { force: true });
}

const earlier = fs.existsSync(INDEX) ? JSON.parse(fs.readFileSync(INDEX, 'utf8')) : {};
if (earlier.bundler !== BUNDLER || earlier.compiledAt !== compiledAt()) await bundleAll();
writeCodeCaches();
