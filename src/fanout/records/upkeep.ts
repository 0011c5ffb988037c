// The records as a whole, with those of outputs that the manifest no longer names.
import { existsSync } from 'node:fs';
import { join } from 'node:path';
import type { Control } from '../../io/control.js';
import type { Claimant } from '../../job/run/results.js';
import { IdTable } from '../manifest/entries.js';
import { lineHashOf } from '../manifest/read.js';
import type { Outputs } from '../outputs.js';
import { UNFINISHED } from '../run/in-flight.js';
import { moveAside } from '../run/set-aside.js';
import { ANY_LINE, readLedger, STATE } from './ledger.js';
import { compactRecords, MARKS, type OutputRecord, readRecords, RecordWriter } from './log.js';

const MAX_KEPT = 100_000;

/** Numbers the names: the manifest's by their entries, and the others after those. */
class Names {
  readonly others = new IdTable();

  constructor(private readonly outputs: Outputs) {}

  numberOf(name: string): number {
    const entry = this.outputs.entryNamed(name);
    if (entry !== undefined) return entry;
    this.others.add(name);
    return this.outputs.manifest.ids.length + this.others.find(name)!;
  }
}

/** Gives a test for a second reading of the records, which is true for the last one of each name. */
async function findLast(
  jobFolder: string,
  outputs: Outputs,
  signal: AbortSignal | undefined,
): Promise<(record: OutputRecord) => boolean> {
  const names = new Names(outputs);
  let counts = new Uint32Array(outputs.manifest.ids.length);
  const count = ({ name }: OutputRecord): void => {
    const number = names.numberOf(name);
    if (number >= counts.length) {
      const larger = new Uint32Array(number + names.others.length + 1024);
      larger.set(counts);
      counts = larger;
    }
    counts[number]++;
  };
  await readRecords(jobFolder, count, signal);
  return ({ name }) => --counts[names.numberOf(name)] === 0;
}

/** Keeps one record for each name. Unfinished files that have left the manifest are set aside, since no run would redo them. */
export async function compact(
  jobFolder: string,
  outputs: Outputs,
  { signal, onNotice }: Control,
  claimant: Claimant,
): Promise<void> {
  const isLast = await findLast(jobFolder, outputs, signal);
  const keeps = (record: OutputRecord): boolean => {
    const { name, mark } = record;
    if (!isLast(record) || mark === MARKS.forgotten) return false;
    if (outputs.entryNamed(name) !== undefined) return true;
    const path = join(outputs.folder, name);
    if (!existsSync(path)) return false;
    if (mark !== MARKS.started) return true;
    claimant.assertClaim();
    onNotice?.(`setting aside ${path}: ${UNFINISHED}`);
    moveAside(path, jobFolder, name);
    return true;
  };
  await compactRecords(jobFolder, keeps, () => claimant.assertClaim());
}

/** Records what a new plan decides about the files that are there: that all are replaced, or that a release made them. */
export async function recordExisting(
  jobFolder: string,
  outputs: Outputs,
  { command, overwrites }: { command: string; overwrites: boolean },
  { signal }: Control,
): Promise<void> {
  const { states, inherits } = await readLedger(jobFolder, outputs, undefined, signal);
  if (!inherits && !overwrites) return;
  const writer = new RecordWriter(jobFolder, 'plan');
  const isThere = outputs.list((name) => {
    if (inherits && outputs.naming.idOf(name) !== undefined)
      writer.add({ mark: MARKS.made, name, line: ANY_LINE, command });
  });
  for (const [entry, state] of states.entries()) {
    if (!isThere[entry]) continue;
    const name = outputs.nameOf(entry);
    if (overwrites) writer.add({ mark: MARKS.replaced, name });
    else if (state === STATE.inherited)
      writer.add({ mark: MARKS.made, name, line: lineHashOf(outputs.manifest, entry), command });
  }
  writer.flush();
}

/** The job's outputs whose lines have left the manifest. */
export async function listKept(
  jobFolder: string,
  outputs: Outputs,
  signal?: AbortSignal,
): Promise<{ source: string; output: string }[]> {
  const candidates = new IdTable();
  outputs.list((name) => outputs.naming.idOf(name) !== undefined && candidates.add(name));
  if (candidates.length === 0) return [];
  const isOurs = new Uint8Array(candidates.length);
  const visit = ({ name, mark }: OutputRecord): void => {
    const number = candidates.find(name);
    if (number !== undefined) isOurs[number] = Number(mark === MARKS.made || mark === MARKS.replaced);
  };
  await readRecords(jobFolder, visit, signal);
  const names: string[] = [];
  for (let i = 0; i < isOurs.length && names.length < MAX_KEPT; i++) if (isOurs[i]) names.push(candidates.at(i));
  return names.sort().map((name) => ({ source: outputs.naming.idOf(name)!, output: join(outputs.folder, name) }));
}
