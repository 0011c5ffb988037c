import type { Argv } from 'yargs';
import { drawPreview } from '../view/draw.js';
import { decoderChoiceFlags, pngFlag, positionals } from './flags.js';
import { samplingFlags } from './frames.js';
import { type GlobalFlags, runSession } from './session.js';
import { inputFlags } from './shard-flags.js';

export function addPreview(cli: Argv<GlobalFlags>): void {
  cli.command(
    'preview',
    'Draw a contact sheet of a video, frames, shards or a dataset',
    (command) =>
      command
        .usage(
          '$0 preview PATH -o SHEET.png\n\nPATH is a video, a frame tree, tar shards or a LeRobot dataset. Only a sample is read.',
        )
        .options({
          output: { ...pngFlag('output', 'The picture', 'o'), demandOption: true },
          ...inputFlags,
          ...decoderChoiceFlags,
          ...samplingFlags,
        })
        .group(Object.keys(samplingFlags), 'Which frames of a video:')
        .example('$0 preview clip.mp4 --fps 1 -o sheet.png', 'What "frames --fps 1" would take')
        .example('$0 preview train -o sheet.png', 'Pictures, keys and captions of a few shards'),
    async (argv) => {
      const { preview } = await import('../commands/preview/index.js');
      await runSession(
        argv,
        async (control) => {
          const report = await preview({ ...argv, inputs: positionals(argv), ...control });
          await drawPreview(report, argv.output);
          const rows = report.rows.map((row) => ({
            ...row,
            cells: row.cells.map(({ image, ...cell }) => ({ ...cell, hasImage: image !== null })),
          }));
          return { ...report, rows, output: argv.output };
        },
        { describe: ({ summary, output }) => `Drew ${summary} into ${output}.` },
      );
    },
  );
}
