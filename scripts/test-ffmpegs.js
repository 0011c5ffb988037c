// Runs the pipe decoder's tests on conda-forge's newest ffmpeg, and on the oldest that we support.
import { readdirSync } from 'node:fs';
import { join } from 'node:path';
import { condaInstall, root, run, say, toolsFolder, works } from './system.js';

const WANTED = /^(pruning\.test|(pictures|failures|streams)\.(test|full))\.js$/;
const TESTS = readdirSync(join(root, 'test/frames'))
  .flatMap((name) => (WANTED.test(name) ? `test/frames/${name}` : []))
  .concat('test/mp4/sound.test.js', 'test/mp4/cutting.test.js');

for (const [name, spec] of [
  ['ffmpeg-oldest', 'ffmpeg=4.4'],
  ['ffmpeg-newest', 'ffmpeg'],
]) {
  const program = join(toolsFolder(name), 'bin/ffmpeg');
  if (!works(program, '-version') && !condaInstall(name, [spec])) {
    say(`cannot install ${spec}; that needs micromamba, mamba or conda`);
    process.exit(1);
  }
  run('sh', ['-c', '"$0" -version | head -n 1', program]);
  const env = { SHARDMILL_FFMPEG: program, SHARDMILL_TEST_OTHER_FFMPEG: '1' };
  if (!run(process.execPath, ['--test', '--test-reporter=spec', '--test-concurrency=2', ...TESTS], env))
    process.exitCode = 1;
}
