// The files in the output folder that a run may neither count nor replace until a flag says which.
import type { Control } from '../../io/control.js';
import { formatCount } from '../../io/counts.js';
import { listSome, RefusedError } from '../../io/errors.js';
import { findJobFolder } from '../finished.js';
import { realFolder } from '../run/in-flight.js';
import { type Entries, entriesWhere } from '../manifest/entries.js';
import type { Outputs } from '../outputs.js';
import { hasOtherCommand, isUnproved, readLedger, STATE } from './ledger.js';

const some = (entries: Entries, { pathOf }: Outputs): string =>
  `(${formatCount(entries.length)} in all):${listSome(Array.from(entries.subarray(0, 3), pathOf))}`;

export function refuseOtherCommand(entries: Entries, outputs: Outputs): void {
  if (entries.length === 0) return;
  throw new RefusedError(
    `outputs were made by a command with other arguments or another --env, or before an --overwrite that left them out ${some(entries, outputs)}\n` +
      'Use the earlier command to resume, --overwrite to redo all, or --adopt to keep them if the change does not affect them.',
  );
}

/** Another job's records may say that files are cut or out of date, and this job's would not show it. */
async function refuseOtherJob(
  jobFolder: string,
  there: Entries,
  outputs: Outputs,
  command: string,
  signal?: AbortSignal,
): Promise<void> {
  const other = findJobFolder(outputs.folder);
  if (other === undefined || realFolder(other) === realFolder(jobFolder)) return;
  const { states } = await readLedger(other, outputs, command, signal);
  const harmless: number[] = [STATE.unknown, STATE.made, STATE.inherited];
  const doubted = entriesWhere(there, (entry) => !harmless.includes(states[entry]));
  if (doubted.length === 0) return;
  throw new RefusedError(
    `the job in ${other} left outputs unfinished, or made them from other lines or another command ${some(doubted, outputs)}\n` +
      "Use that job's --logs-dir and --job-name, --overwrite to redo all, or --adopt to keep them as they are.",
  );
}

/** `planned` is the hash of the stored plan's command, which made the files that a release left with no records. */
export async function refuseUnsettled(
  jobFolder: string,
  outputs: Outputs,
  { command, planned }: { command: string; planned: string | undefined },
  { signal }: Control,
): Promise<void> {
  // A worker's files are on record before they appear, so the records are read second: they then explain all that was seen.
  const isThere = outputs.list();
  const there = entriesWhere(outputs.all, (entry) => isThere[entry] === 1);
  if (there.length === 0) return;
  await refuseOtherJob(jobFolder, there, outputs, command, signal);
  const { states, inherits } = await readLedger(jobFolder, outputs, command, signal);
  const isOther = (state: number): boolean =>
    hasOtherCommand(state) || (inherits && state === STATE.inherited && planned !== command);
  refuseOtherCommand(
    entriesWhere(there, (entry) => isOther(states[entry])),
    outputs,
  );
  if (outputs.settings.check ?? outputs.clips?.captions) return;
  const foreign = entriesWhere(there, (entry) => states[entry] === STATE.unknown);
  const isDoubted = new Uint8Array(states.length);
  await outputs.check(foreign, { signal }, undefined, (entry, verdict) => {
    if (verdict.state === 'valid' && isUnproved(outputs, entry, verdict.mayBeCut ?? false)) isDoubted[entry] = 1;
  });
  const unproved = entriesWhere(foreign, (entry) => isDoubted[entry] === 1);
  if (unproved.length === 0) return;
  throw new RefusedError(
    `this job did not make some outputs, and nothing shows that they are whole ${some(unproved, outputs)}\n` +
      'Pass --check to test them, --adopt to keep them as they are, or --overwrite to redo all.',
  );
}
