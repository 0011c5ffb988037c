// The records as a whole, with those of outputs that the manifest no longer names.
import { existsSync } from 'node:fs';
import { join } from 'node:path';
import type { Control } from '../../io/control.js';
import type { Claimant } from '../../job/run/results.js';
import { IdTable } from '../manifest/entries.js';
import type { Outputs } from '../outputs.js';
import { UNFINISHED } from '../run/in-flight.js';
import { moveAside } from '../run/set-aside.js';
import { ANY_LINE, BEFORE_OVERWRITE, isInherited, readLedger, STATE } from './ledger.js';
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

interface Compaction {
  /** Only this node's files are compacted, since other nodes may be writing. */
  node?: string;
  /** By entry. The records of those whose state is `unknown` go. */
  states?: Uint8Array;
  /** Whether --overwrite was given. It cannot redo the outputs that have left the manifest, so their records say so. */
  overwrites?: boolean;
}

/** Gives a test for a second reading of the records, which is true for the last one of each name, unless none is to stay. */
async function findLast(
  jobFolder: string,
  outputs: Outputs,
  { node, states }: Compaction,
  signal: AbortSignal | undefined,
): Promise<((record: OutputRecord) => boolean) | undefined> {
  const names = new Names(outputs);
  let counts = new Uint32Array(0);
  const count = ({ name }: OutputRecord): void => {
    const number = names.numberOf(name);
    if (states?.[number] === STATE.unknown) return;
    if (number >= counts.length) {
      const larger = new Uint32Array(outputs.manifest.ids.length + 2 * names.others.length);
      larger.set(counts);
      counts = larger;
    }
    counts[number]++;
  };
  await readRecords(jobFolder, count, signal, node);
  if (counts.length === 0) return undefined;
  return ({ name }) => {
    const number = names.numberOf(name);
    return counts[number] > 0 && --counts[number] === 0;
  };
}

/** Keeps one record for each name. Unfinished files that have left the manifest are set aside, since no run would redo them. */
export async function compact(
  jobFolder: string,
  outputs: Outputs,
  { signal, onNotice }: Control,
  claimant: Claimant,
  compaction: Compaction,
): Promise<void> {
  const { node, overwrites } = compaction;
  const isLast = await findLast(jobFolder, outputs, compaction, signal);
  const rewrite = (record: OutputRecord): OutputRecord | undefined => {
    const { name, mark } = record;
    if (!isLast?.(record)) return undefined;
    // A node's record may overrule one in a file that stays.
    if (node !== undefined) return record;
    if (mark === MARKS.forgotten) return undefined;
    if (outputs.entryNamed(name) !== undefined) return record;
    const path = join(outputs.folder, name);
    if (!existsSync(path)) return undefined;
    if (mark === MARKS.made && overwrites) return { ...record, command: BEFORE_OVERWRITE };
    if (mark !== MARKS.started) return record;
    claimant.assertClaim();
    onNotice?.(`setting aside ${path}: ${UNFINISHED}`);
    moveAside(path, jobFolder, name);
    return record;
  };
  await compactRecords(jobFolder, node, isLast && rewrite, () => claimant.assertClaim());
}

/** Records what a new plan decides about the files that are there: that all are replaced, or that a release made them. */
export async function recordExisting(
  jobFolder: string,
  outputs: Outputs,
  { command, overwrites }: { command: string; overwrites: boolean },
  { signal }: Control,
): Promise<void> {
  const inherits = isInherited(jobFolder);
  if (!inherits && !overwrites) return;
  const states = overwrites ? undefined : (await readLedger(jobFolder, outputs, undefined, signal)).states;
  const writer = new RecordWriter(jobFolder, 'plan');
  const isThere = outputs.list((name) => {
    if (inherits && outputs.naming.idOf(name) !== undefined)
      writer.add({ mark: MARKS.made, name, line: ANY_LINE, command });
  });
  for (let entry = 0; entry < isThere.length; entry++) {
    if (!isThere[entry]) continue;
    const name = outputs.nameOf(entry);
    if (overwrites) writer.add({ mark: MARKS.replaced, name });
    else if (states?.[entry] === STATE.inherited)
      writer.add({ mark: MARKS.made, name, line: outputs.stampOf(entry), command });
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
