// Builds the two wheels for this machine's architecture. They reach DIR only if both pass the audit.
//
//   npm run wheel -- DIR
import { execFile } from 'node:child_process';
import { cpSync, existsSync, mkdtempSync, readdirSync, rmSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join, resolve } from 'node:path';
import { promisify } from 'node:util';
import { root, run } from './system.js';
import { auditWheel } from './wheel/audit.js';
import { fillFfmpeg, fillMain } from './wheel/contents.js';
import { provideWheelTools, wheelTool } from './wheel/tools.js';

async function build(fill, folder) {
  fill(folder);
  await promisify(execFile)(wheelTool('hatchling'), ['build', '--target', 'wheel', '--directory', 'out'], {
    cwd: folder,
  });
  const [name] = readdirSync(join(folder, 'out'));
  await auditWheel(join(folder, 'out', name));
  return { name, path: join(folder, 'out', name) };
}

async function buildBoth(target, scratch) {
  if (!provideWheelTools()) throw new Error('hatchling and auditwheel come from conda-forge: install micromamba');
  if (!run('npm', ['run', '--silent', 'build'])) throw new Error('"npm run build" failed');
  const results = await Promise.allSettled([fillFfmpeg, fillMain].map((fill) => build(fill, join(scratch, fill.name))));
  for (const { reason } of results) if (reason) throw reason;
  for (const { value } of results) {
    cpSync(value.path, join(target, value.name));
    console.log(join(target, value.name));
  }
}

const [folder, ...rest] = process.argv.slice(2);
if (!folder || folder.startsWith('-') || rest.length > 0 || process.platform !== 'linux') {
  console.error('Usage, on Linux: npm run wheel -- DIR');
  process.exit(2);
}
// A fresh clone has no npm packages yet, and its machine may have no compiler or libjpeg-turbo.
if (!['node_modules/typescript', 'native/build'].every((path) => existsSync(join(root, path))))
  await import('./setup.js');
const scratch = mkdtempSync(join(tmpdir(), 'shardmill-wheel-'));
try {
  // npm runs a script in the root, and INIT_CWD is where it was called.
  await buildBoth(resolve(process.env.INIT_CWD ?? '.', folder), scratch);
} catch (error) {
  console.error(`The wheels did not build: ${error.message}`);
  process.exitCode = 1;
} finally {
  rmSync(scratch, { recursive: true, force: true });
}
