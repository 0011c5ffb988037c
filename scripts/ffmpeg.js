// Installs the ffmpeg program, which the tests and the benchmarks make their inputs with.
import { delimiter, dirname, join } from 'node:path';
import { aptInstall, condaInstall, installAdvice, root, run, say, toolsFolder, works } from './system.js';

/** Gives the program, and puts it on the PATH. Naming it in SHARDMILL_FFMPEG would choose the pipe decoder. */
export function provideFfmpeg() {
  const own = [join(toolsFolder('ffmpeg'), 'bin/ffmpeg'), join(root, 'node_modules/ffmpeg-static/ffmpeg')];
  const find = () =>
    [process.env.SHARDMILL_FFMPEG, 'ffmpeg', ...own].find((program) => program && works(program, '-version'));
  if (!find() && !aptInstall(['ffmpeg']) && !condaInstall('ffmpeg', ['ffmpeg'])) {
    say("downloading ffmpeg-static's program");
    run(process.execPath, ['node_modules/ffmpeg-static/install.js']);
  }
  const program = find();
  if (!program) {
    say(`ffmpeg is missing. Run: ${installAdvice({ apt: ['ffmpeg'], brew: ['ffmpeg'], dnf: ['ffmpeg'] })}`);
    process.exit(1);
  }
  if (own.includes(program)) process.env.PATH += delimiter + dirname(program);
  return program;
}
