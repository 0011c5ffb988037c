import type { Argv } from 'yargs';
import type { DoctorReport } from '../commands/doctor.js';
import { formatTable } from '../view/format.js';
import { decoderChoiceFlags, switchFlag } from './flags.js';
import { type GlobalFlags, runSession } from './session.js';

function describe(report: DoctorReport, commonCodecs: readonly string[]): string {
  const { ffmpeg } = report;
  const common = commonCodecs.filter((codec) => ffmpeg?.decoders.includes(codec));
  const table = formatTable([
    ['node', report.node],
    ['decoder', report.decoder ?? 'none'],
    ['libav', report.libav ? `${report.libav} (from node-av)` : 'not loaded'],
    [
      'ffmpeg',
      ffmpeg
        ? `${ffmpeg.version} at ${ffmpeg.path} (from ${ffmpeg.foundBy})`
        : `not found${report.decoder ? '; only "lerobot to-video" needs it' : ''}`,
    ],
    ['its codecs', ffmpeg ? `${common.join(', ')} and ${ffmpeg.decoders.length - common.length} more` : 'none'],
    ['tone mapping', report.decoder === 'libav' || ffmpeg?.toneMapping ? 'yes' : 'no'],
    ['encoder', report.encoder === 'native' ? `native (libjpeg-turbo ${report.libjpegTurbo})` : 'sharp (slower)'],
    [
      'vector instructions',
      (report.vectorInstructions ?? 'unknown without the addon') + (report.avx512 ? ', avx512' : ''),
    ],
    ['usable cores', String(report.cores)],
  ]);
  return [table, ...report.problems.map((problem) => `\nTo fix: ${problem}`)].join('\n');
}

export function addDoctor(cli: Argv<GlobalFlags>): void {
  cli.command(
    'doctor',
    'Say what is installed, and how to fix what is missing',
    (command) =>
      command
        .options({ build: switchFlag('Compile the addon first'), ...decoderChoiceFlags })
        .example('$0 doctor --build', 'After an install that blocked scripts'),
    async (argv) => {
      const { doctor, COMMON_CODECS } = await import('../commands/doctor.js');
      await runSession(argv, (control) => doctor({ ...argv, ...control }), {
        describe: (report) => describe(report, COMMON_CODECS),
        isData: true,
      });
    },
  );
}
