import type { DoctorReport } from '../commands/doctor.js';
import { formatTable } from '../view/format.js';
import { DOCTOR } from '../options/commands/doctor.js';
import { cliCommand } from './command.js';
import { runSession } from './session.js';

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
        : `not found${report.decoder ? ', and not needed' : ''}`,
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

export const addDoctor = cliCommand(DOCTOR, async (options, flags) => {
  const { doctor, COMMON_CODECS } = await import('../commands/doctor.js');
  await runSession(flags, (control) => doctor({ ...options, ...control }), {
    describe: (report) => describe(report, COMMON_CODECS),
    isData: true,
  });
});
