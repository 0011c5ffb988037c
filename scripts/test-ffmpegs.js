// Runs the pipe decoder's tests on conda-forge's newest ffmpeg, and on the oldest that we support.
import { join } from 'node:path';
import { condaInstall, run, say, toolsFolder, works } from './system.js';

const TESTS = ['pruning.test', 'pictures.test', 'pictures.full', 'failures.test', 'streams.test'].map(
  (name) => `test/frames/${name}.js`,
);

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
