// Runs the smoke tests on the later releases of Node, from conda-forge.
import { join } from 'node:path';
import { condaInstall, run, say, toolsFolder, works } from './system.js';

for (const major of [22, 24]) {
  const node = join(toolsFolder(`node-${major}`), 'bin/node');
  if (!works(node, '--version') && !condaInstall(`node-${major}`, [`nodejs=${major}`])) {
    say(`cannot install Node ${major}; that needs micromamba, mamba or conda`);
    process.exit(1);
  }
  run(node, ['--version']);
  if (!run(node, ['--test', '--test-reporter=spec', 'test/product/smoke.full.js'])) process.exitCode = 1;
}
