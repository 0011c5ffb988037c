// Makes what the package ships and git does not hold. npm runs it for `npm pack`, and for an install from a git URL.
// Only `npm pack` passes --require-addon, which may install a compiler and fails if the addon cannot be bundled.
import { existsSync } from 'node:fs';
import { join } from 'node:path';
import { aptInstall, root, run, say, works } from './system.js';

if (!['typescript', 'esbuild'].every((name) => existsSync(join(root, 'node_modules', name)))) {
  say('installing npm packages');
  const flags = '--global=false --prefix . --include=dev --ignore-scripts --no-audit --no-fund --dry-run=false';
  if (!run('npm', ['ci', ...flags.split(' ')])) process.exit(1);
}
if (!run(join(root, 'node_modules/.bin/tsc'), [])) process.exit(1);
if (!run(process.execPath, ['scripts/bundle.js'])) process.exit(1);

const needsAddon = process.argv.includes('--require-addon');
const bundle = [process.execPath, ['native/build.js', '--bundle', ...(needsAddon ? [] : ['--if-stale'])]];
if (!works(...bundle.flat()) && needsAddon) {
  aptInstall(['gcc', 'libc6-dev', 'libjpeg-dev']);
  if (!run(...bundle)) {
    say('cannot bundle the addon: it needs a C compiler and a static libjpeg-turbo, whose folder JPEG_PREFIX can name');
    process.exit(1);
  }
}
