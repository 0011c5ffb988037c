import { PROBE_TABLE, type ProbeRow, type ProbeSummary } from '../extract/tables/probe-table.js';
import { type TableReport, TableCall } from '../extract/tables/call.js';
import { type WithStreams, withStreams } from '../io/locations/stream.js';
import { PROBE } from '../options/commands/tables.js';
import { checkOptions, type OptionsOf, settingsOf } from '../options/table.js';

export type ProbeOptions = OptionsOf<typeof PROBE>;
export type ProbeReport = TableReport<ProbeRow, ProbeSummary>;

/** Makes a table with a row for each video. Without an `output`, the report has the rows. */
export function probe(options: WithStreams<ProbeOptions>): Promise<ProbeReport> {
  return withStreams(options, async (given: ProbeOptions) => {
    const checked = checkOptions(PROBE, given);
    return (await new TableCall(PROBE_TABLE, checked, settingsOf(PROBE.options, checked)).run()) as ProbeReport;
  });
}
