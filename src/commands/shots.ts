import { SHOT_TABLE, type ShotRow, type ShotsSummary } from '../extract/tables/shot-table.js';
import { type TableReport, TableCall } from '../extract/tables/call.js';
import { type WithStreams, withStreams } from '../io/locations/stream.js';
import { refuseValue } from '../options/checks.js';
import { SHOTS } from '../options/commands/tables.js';
import { checkOptions, type OptionsOf, settingsOf } from '../options/table.js';

export type ShotsOptions = OptionsOf<typeof SHOTS>;
export type ShotsReport = TableReport<ShotRow, ShotsSummary>;

/** Makes a table with a row for each shot. Without an `output`, the report has the rows. */
export function shots(options: WithStreams<ShotsOptions>): Promise<ShotsReport> {
  return withStreams(options, async (given: ShotsOptions) => {
    const checked = checkOptions(SHOTS, given);
    const { minSeconds = 0, maxSeconds = Infinity } = checked;
    if (maxSeconds < minSeconds) refuseValue('--max-seconds', 'at least --min-seconds', maxSeconds);
    return (await new TableCall(SHOT_TABLE, checked, settingsOf(SHOTS.options, checked)).run()) as ShotsReport;
  });
}
