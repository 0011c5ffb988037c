import type { PreviewReport } from '../commands/preview/index.js';
import { countOf } from '../io/counts.js';
import { listSome } from '../io/errors.js';
import { PREVIEW } from '../options/commands/preview.js';
import { drawPreview } from '../view/draw.js';
import { cliCommand } from './command.js';
import { runSession } from './session.js';

type Row = PreviewReport['rows'][number];
type Cell = Omit<Row['cells'][number], 'image'> & { hasImage: boolean };

/** The library's report, without the pictures' bytes. */
export type PrintedReport = Omit<PreviewReport, 'rows'> & {
  rows: (Omit<Row, 'cells'> & { cells: Cell[] })[];
  output: string;
};

export const addPreview = cliCommand(PREVIEW, async (options, flags) => {
  const { preview } = await import('../commands/preview/index.js');
  await runSession(
    flags,
    async (control): Promise<PrintedReport> => {
      const report = await preview({ ...options, ...control });
      await drawPreview(report, flags.output);
      const rows = report.rows.map((row) => ({
        ...row,
        cells: row.cells.map(({ image, ...cell }) => ({ ...cell, hasImage: image !== null })),
      }));
      return { ...report, rows, output: flags.output };
    },
    {
      describe: ({ summary, output, failures }) =>
        `Drew ${summary} into ${output}.` +
        (failures.length > 0
          ? `\n${countOf(failures.length, 'rows')} cannot be shown:${listSome(failures.map(({ source, cause }) => `${source}: ${cause}`))}`
          : ''),
    },
  );
});
