// Starts the command or a helper process. Node takes longer to load their hundreds of modules than to start, so
// scripts/bundle.js joins those into one script, whose bytecode is kept beside it. Where there is no such script, or
// tsc has changed something since, the modules themselves run. SHARDMILL_BUNDLE=0 asks for those.
//
//   node bin/start.cjs MODULE    runs a module of dist
//   node bin/start.cjs           makes the bytecode for this release of Node
const fs = require('node:fs');
const { join, relative, resolve } = require('node:path');
const { pathToFileURL } = require('node:url');
const { Script } = require('node:vm');

const DIST = join(__dirname, '../dist');
const BUNDLES = join(DIST, 'bundles');

/** When tsc last changed anything. */
const compiledAt = () => fs.statSync(join(DIST, '.tsbuildinfo'), { throwIfNoEntry: false })?.mtimeMs;
const cacheOf = (path) => `${path}.${process.version}-${process.arch}.cache`;

function readIfAny(path, encoding) {
  try {
    return fs.readFileSync(path, encoding);
  } catch {
    return undefined;
  }
}

/** The scripts' names, by module. */
function currentScripts() {
  const index = JSON.parse(readIfAny(join(BUNDLES, 'index.json'), 'utf8') ?? '{}');
  const isInstalled = !fs.existsSync(join(DIST, '../tsconfig.json'));
  const isCurrent = isInstalled || (index.compiledAt !== undefined && index.compiledAt === compiledAt());
  return (isCurrent && index.scripts) || {};
}

const packages = new Map();
const urlOf = (module) => pathToFileURL(join(DIST, module)).href;
const load = async (name) => packages.set(name, { __esModule: true, ...(await import(name)) });

/** What a script has in place of `import`. It prepares a module's packages before it runs that module. */
const host = {
  urlOf,
  import: (name) => import(name),
  prepare: (names) => Promise.all(names.filter((name) => !packages.has(name)).map(load)),
  package: (name) => packages.get(name),
  builtin: require,
};

async function start(module) {
  const name = process.env.SHARDMILL_BUNDLE === '0' ? undefined : currentScripts()[module];
  const filename = name && join(BUNDLES, name);
  const source = name && readIfAny(filename, 'utf8');
  if (!source) return import(urlOf(module));
  return new Script(source, { filename, cachedData: readIfAny(cacheOf(filename)) }).runInThisContext()(host);
}

function writeCodeCaches() {
  for (const name of Object.values(currentScripts())) {
    const filename = join(BUNDLES, name);
    if (fs.existsSync(cacheOf(filename))) continue;
    // The cache holds this name, and may be used in another folder.
    const script = new Script(fs.readFileSync(filename, 'utf8'), { filename: name });
    fs.writeFileSync(`${filename}.${process.pid}`, script.createCachedData());
    fs.renameSync(`${filename}.${process.pid}`, cacheOf(filename));
  }
}

module.exports = { BUNDLES, compiledAt, start, writeCodeCaches };

if (require.main === module) {
  if (process.argv[2]) void start(relative(DIST, resolve(process.argv[2])));
  else writeCodeCaches();
}
