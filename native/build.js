// Compiles the addon with the system's C compiler. It needs no Python and no download, unlike node-gyp.
//
//   node native/build.js [--strict] [--optional]
//
// --strict makes warnings errors. --optional turns a failure into a notice, for use as an install script.
// CC, CFLAGS and LDFLAGS are honoured. JPEG_PREFIX names a folder with libjpeg-turbo's include/ and lib/.
import { spawnSync } from 'node:child_process';
import { existsSync, mkdirSync, renameSync } from 'node:fs';
import { createRequire } from 'node:module';
import { join } from 'node:path';
import { fileURLToPath } from 'node:url';

const here = fileURLToPath(new URL('.', import.meta.url));
const words = (text = '') => text.split(/\s+/).filter(Boolean);

function jpegFlags() {
  const { JPEG_PREFIX, CONDA_PREFIX } = process.env;
  const prefix = [JPEG_PREFIX, CONDA_PREFIX, '/opt/homebrew/opt/jpeg-turbo', '/usr/local/opt/jpeg-turbo'].find(
    (folder) => folder && existsSync(join(folder, 'include/jpeglib.h')),
  );
  if (!prefix) return ['-ljpeg'];
  const lib = join(prefix, 'lib');
  return ['-isystem', join(prefix, 'include'), '-L', lib, '-Xlinker', '-rpath', '-Xlinker', lib, '-ljpeg'];
}

function build() {
  const target = join(here, 'build', `shardmill-${process.platform}-${process.arch}.node`);
  const temporary = `${target}.${process.pid}`;
  mkdirSync(join(here, 'build'), { recursive: true });
  const [compiler, ...compilerFlags] = words(process.env.CC || 'cc');
  const args = [
    ...compilerFlags,
    ...words('-std=gnu11 -O2 -fPIC -shared -fvisibility=hidden -Wall -Wextra -Wshadow'),
    ...(process.argv.includes('--strict') ? ['-Werror'] : []),
    ...(process.platform === 'darwin' ? ['-undefined', 'dynamic_lookup'] : []),
    ...words(process.env.CFLAGS),
    '-isystem',
    createRequire(import.meta.url)('node-api-headers').include_dir,
    ...['addon.c', 'convert.c', 'encode.c', 'wide.c'].map((name) => join(here, name)),
    ...words(process.env.LDFLAGS),
    ...jpegFlags(),
    '-o',
    temporary,
  ];
  const { error, status, stderr } = spawnSync(compiler, args, { encoding: 'utf8' });
  if (error) throw new Error(`cannot run the C compiler "${compiler}" (${error.code})`);
  if (status !== 0) throw new Error(stderr.trim());
  process.stderr.write(stderr);
  renameSync(temporary, target);
}

try {
  build();
} catch (error) {
  console.error(`The addon did not build: ${error.message}`);
  if (process.argv.includes('--optional')) console.error('shardmill will encode with sharp. See "shardmill doctor".');
  else process.exitCode = 1;
}
