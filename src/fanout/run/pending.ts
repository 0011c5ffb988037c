// What a share has to do, and what must be in place before its workers start.
import { mkdirSync, rmSync } from 'node:fs';
import { dirname } from 'node:path';
import type { Control } from '../../io/control.js';
import { attempt, RefusedError } from '../../io/errors.js';
import type { Claimant } from '../../job/run/results.js';
import { Causes, type Entries, entriesWhere, placeIn } from '../manifest/entries.js';
import type { Doubt, Outputs } from '../outputs.js';
import { hasOtherCommand, type Ledger, STATE } from '../records/ledger.js';
import type { Recorder } from '../records/recorder.js';
import { refuseOtherCommand } from '../records/refusals.js';
import { setAside } from './set-aside.js';

const MIN_SUSPICIOUS_FAILURES = 10;

interface Start {
  outputs: Outputs;
  ledger: Ledger;
  recorder: Recorder;
  where: { jobFolder: string; node: string };
  /** What to do about files that another command made. */
  existing: 'refuse' | 'adopt' | 'overwrite';
  control: Control;
  claimant: Claimant;
}

/** An id whose folder cannot be made fails by itself, in the program. */
function makeFolders(entries: Entries, { pathOf, folder }: Outputs): void {
  let last = folder;
  for (const entry of entries) {
    const parent = dirname(pathOf(entry));
    if (parent !== last) attempt(() => mkdirSync(parent, { recursive: true }));
    last = parent;
  }
}

/** A program that skips the files which exist would take them for its own. The table keeps their text. */
function removePlaceholders(entries: Entries, { outputs, ledger, claimant }: Start): void {
  for (const entry of outputs.clips?.captions ? entries : []) {
    if (ledger.states[entry] === STATE.made || !outputs.isPlaceholder(entry)) continue;
    claimant.assertClaim();
    rmSync(outputs.pathOf(entry));
  }
}

/**
 * Records the files that count, sets the others aside, and gives the entries that are left to make. It refuses if a
 * mistyped --array or a broken --check is the likelier cause of damage.
 */
export async function preparePending(entries: Entries, start: Start): Promise<Entries> {
  const { outputs, ledger, recorder, existing, control } = start;
  const { states } = ledger;
  removePlaceholders(entries, start);
  const causes = new Causes(entries);
  let doubted = 0;
  const doubt: Doubt = (entry, mayBeCut) => {
    const isAdopted = existing === 'adopt' && (states[entry] === STATE.unknown || states[entry] === STATE.otherCommand);
    const cause = isAdopted ? undefined : ledger.doubt(entry, mayBeCut);
    if (cause !== undefined) doubted++;
    return cause;
  };
  const pending = await outputs.findUndone(entries, control, doubt, causes);
  const inTheWay = entriesWhere(pending, (entry) => causes.get(entry) !== undefined);
  const { array, check } = outputs.settings;
  const failsAll = doubted === 0 && inTheWay.length >= MIN_SUSPICIOUS_FAILURES && pending.length === entries.length;
  if ((array ?? check) !== undefined && failsAll && existing !== 'overwrite')
    throw new RefusedError(
      `all ${inTheWay.length} existing outputs fail (${causes.get(inTheWay[0])}); correct --array or --check, or remove them to have them redone`,
    );
  if (existing === 'refuse')
    refuseOtherCommand(
      entriesWhere(inTheWay, (entry) => hasOtherCommand(states[entry])),
      outputs,
    );
  setAside(causes, outputs, start.where, control, start.claimant);
  if (!outputs.isFlat) makeFolders(pending, outputs);
  await recorder.mark(
    entriesWhere(pending, (entry) => states[entry] !== STATE.started),
    'started',
  );
  recorder.made(entriesWhere(entries, (entry) => states[entry] !== STATE.made && placeIn(pending, entry) < 0));
  return pending;
}
