// Compiles the addon with the system's C compiler. It needs no Python and no download, unlike node-gyp.
//
//   node native/build.js [--strict] [--install] [--bundle] [--if-stale] [--into DIR]
//
// --strict makes warnings errors. --install builds only if the package's own addon does not load, and turns a failure
// into a notice. --bundle builds that one: with libjpeg-turbo linked in, and its licence beside it.
// --if-stale keeps an addon that loads, unless a source has changed since.
// CC, CFLAGS and LDFLAGS are honoured. JPEG_PREFIX names a folder with libjpeg-turbo's include/ and lib/.
import { spawnSync } from 'node:child_process';
import { copyFileSync, existsSync, mkdirSync, readdirSync, readFileSync, renameSync, statSync } from 'node:fs';
import { createRequire } from 'node:module';
import { join, resolve } from 'node:path';
import { fileURLToPath } from 'node:url';
import { parseArgs } from 'node:util';

const require = createRequire(import.meta.url);
const here = fileURLToPath(new URL('.', import.meta.url));
const words = (text = '') => text.split(/\s+/).filter(Boolean);
const flag = { type: 'boolean' };
const { values } = parseArgs({
  options: { strict: flag, install: flag, bundle: flag, 'if-stale': flag, into: { type: 'string' } },
});
const { strict, install, bundle } = values;
const folder = values.into ?? join(here, bundle ? 'bundled' : 'build');
const [, VERSION] = /INTERFACE_VERSION (\d+)/.exec(readFileSync(join(here, 'addon.c'), 'utf8'));
const NAME = `shardmill-v${VERSION}-${process.platform}-${process.arch}.node`;

const { JPEG_PREFIX, CONDA_PREFIX } = process.env;
const prefix = [JPEG_PREFIX, CONDA_PREFIX, '/opt/homebrew/opt/jpeg-turbo', '/usr/local/opt/jpeg-turbo'].find(
  (one) => one && existsSync(join(one, bundle ? 'lib/libjpeg.a' : 'include/jpeglib.h')),
);

function jpegFlags() {
  const lib = prefix && join(prefix, 'lib');
  const include = prefix ? ['-isystem', join(prefix, 'include')] : [];
  if (!bundle) return [...include, ...(prefix ? ['-L', lib, '-Xlinker', '-rpath', '-Xlinker', lib] : []), '-ljpeg'];
  // Debian's static library is meant for programs. It fits a shared object once its symbols are local: see encode.c.
  const local = process.platform === 'linux' ? words('-DWRAPS_STDERR -Wl,--wrap=stderr -Wl,--exclude-libs,ALL -s') : [];
  return [...include, ...local, prefix ? join(lib, 'libjpeg.a') : '-l:libjpeg.a'];
}

function findLicence() {
  const names = prefix
    ? ['LICENSE.md', 'share/doc/libjpeg-turbo/LICENSE.md', 'doc/LICENSE.md'].map((name) => join(prefix, name))
    : ['doc/libjpeg62-turbo/copyright', 'doc/libjpeg-turbo8/copyright', 'licenses/libjpeg-turbo/LICENSE.md'].map(
        (name) => `/usr/share/${name}`,
      );
  const found = names.find((name) => existsSync(name));
  if (!found) throw new Error(`libjpeg-turbo's licence is in none of ${names.join(', ')}`);
  return found;
}

function build() {
  const temporary = join(folder, `${NAME}.${process.pid}`);
  mkdirSync(folder, { recursive: true });
  if (bundle) copyFileSync(findLicence(), join(folder, 'LICENSE.libjpeg-turbo'));
  const [compiler, ...compilerFlags] = words(process.env.CC || 'cc');
  const args = [
    ...compilerFlags,
    ...words('-std=gnu11 -O2 -ftree-vectorize -fPIC -shared -fvisibility=hidden -Wall -Wextra -Wshadow'),
    ...(strict ? ['-Werror'] : []),
    ...(process.platform === 'darwin' ? ['-undefined', 'dynamic_lookup'] : []),
    ...words(process.env.CFLAGS),
    '-isystem',
    require('node-api-headers').include_dir,
    ...words('addon.c convert.c decode.c encode.c measure.c resize.c jpeg_coder.c jpeg_avx2.c jpeg_avx512.c').map(
      (name) => join(here, name),
    ),
    ...words(process.env.LDFLAGS),
    ...jpegFlags(),
    '-lm',
    '-o',
    temporary,
  ];
  const { error, status, stderr } = spawnSync(compiler, args, { encoding: 'utf8' });
  if (error) throw new Error(`cannot run the C compiler "${compiler}" (${error.code})`);
  if (status !== 0) throw new Error(stderr.trim());
  process.stderr.write(stderr);
  renameSync(temporary, join(folder, NAME));
}

function loadsFrom(place) {
  try {
    return Boolean(require(resolve(place, NAME)));
  } catch {
    return false;
  }
}

function isCurrent() {
  if (!loadsFrom(folder)) return false;
  const builtAt = statSync(join(folder, NAME)).mtimeMs;
  const sources = readdirSync(here).filter((name) => /\.(c|h|js)$/.test(name));
  return sources.every((name) => statSync(join(here, name)).ctimeMs < builtAt);
}

try {
  const isThere = install ? loadsFrom(join(here, 'bundled')) : values['if-stale'] && isCurrent();
  if (!isThere) build();
} catch (error) {
  console.error(`The addon did not build: ${error.message}`);
  if (install) console.error('shardmill will encode with sharp. See "shardmill doctor".');
  else process.exitCode = 1;
}
