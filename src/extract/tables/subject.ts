// What `probe` and `shots` each bring to the making of a table.
import type { Control } from '../../io/control.js';
import type { PROBE, SHOTS, TABLE_TUNING } from '../../options/commands/tables.js';
import type { Checked, Settings } from '../../options/table.js';
import type { TrainerName } from '../../options/trainers.js';
import type { Cells, ColumnTypes } from '../../table/writer.js';
import type { VideoBytes } from '../../video/decoder.js';
import type { TablesService } from '../workers/tables-service.js';
import type { VideoPool } from '../workers/video-pool.js';
import type { Entry, Findings } from './findings.js';

export type TableSettings = Partial<Settings<typeof PROBE.options> & Settings<typeof SHOTS.options>>;
export type TableTuning = Checked<typeof TABLE_TUNING>;

/** What shapes only the table, so that a change of it decodes nothing. */
export interface Shape {
  minSeconds?: number;
  where?: string;
  /** Names that open from any working folder. */
  against?: string[];
  for?: TrainerName;
}

export interface Subject<Row extends Cells = Cells, Summary extends object = object> {
  name: 'probe' | 'shots';
  columns: ColumnTypes<Row>;
  onStart?(control: Control): void;
  /** What is stored of one video. It is plain data. `scratch` and the paths that start with it are free. */
  examine(
    pool: VideoPool<TablesService>,
    source: VideoBytes,
    scratch: string,
    settings: TableSettings,
  ): Promise<object>;
  rowsOf(entry: Entry, findings: Findings): Row[];
  /** For rows that depend on each other. It is shown them all, and gives what completes each when they come again. */
  relate?(blocks: AsyncIterable<Row[]>, shape: Shape, control: Control): Promise<{ complete(row: Row): void }>;
  startSummary(): { add(row: Row): void; finish(): Summary };
  /** For a shape that adds columns. */
  shapedBy?(shape: Shape): Subject<Row, Summary>;
}
