// What the records say of each entry's output, and so whether a file that passes its check counts.
import { dirname } from 'node:path';
import { shortHash } from '../../job/store/folder.js';
import { openJob } from '../../job/store/open.js';
import { PLACEHOLDER } from '../captions.js';
import { looksUnfilled } from '../check/unfilled.js';
import type { Doubt, Outputs } from '../outputs.js';
import { doubtIn, UNFINISHED } from '../run/in-flight.js';
import { completeCommand, type Program } from '../run/worker.js';
import { MARKS, type OutputRecord, readRecords, wasCompacted } from './log.js';

export const STATE = {
  unknown: 0,
  made: 1,
  /** From a release that kept no records, whose files count. */
  inherited: 2,
  /** A worker may have written it, and nothing has vouched for it since. */
  started: 3,
  replaced: 4,
  otherLine: 5,
  otherCommand: 6,
  otherLineAndCommand: 7,
} as const;

/** The line of an inherited output that no manifest has named yet. */
export const ANY_LINE = '0'.repeat(12);
/** The command of an output that was not in the manifest when --overwrite redid the rest. */
export const BEFORE_OVERWRITE = '0'.repeat(12);
const UNPROVED = 'this job did not make it, and nothing shows that it is whole; --adopt keeps it';
const OTHER_LINE = 'its manifest line has changed since it was made';
const CAUSES: Record<number, string | undefined> = {
  [STATE.started]: UNFINISHED,
  [STATE.replaced]: '--overwrite has it made again',
  [STATE.otherLine]: OTHER_LINE,
  [STATE.otherCommand]: 'another command made it',
  [STATE.otherLineAndCommand]: OTHER_LINE,
};

/** Paths in the folder around the output count without it, so that a project can be moved. */
export function hashOfCommand({ command, env }: Program, output: string): string {
  const variables = Object.entries(env).map(([name, value]) => `${name}=${value}`);
  const text = JSON.stringify([completeCommand(command).command, variables.sort()]);
  return shortHash(text.replaceAll(JSON.stringify(`${dirname(output)}/`).slice(1, -1), '\0'));
}

export interface Ledger {
  /** By entry. */
  states: Uint8Array;
  /** Whether a release began the job, and its files are not on record yet. */
  inherits: boolean;
  /** The causes that the states give, for a file that passes its check. */
  doubt: Doubt;
}

function stateOf(record: OutputRecord, line: string, command: string | undefined): number {
  if (record.mark === MARKS.started) return STATE.started;
  if (record.mark === MARKS.replaced) return STATE.replaced;
  if (record.mark === MARKS.forgotten) return STATE.unknown;
  const isSameLine = record.line === line || record.line === ANY_LINE;
  if (command !== undefined && record.command !== command)
    return isSameLine ? STATE.otherCommand : STATE.otherLineAndCommand;
  return record.line === ANY_LINE ? STATE.inherited : isSameLine ? STATE.made : STATE.otherLine;
}

export const isInherited = (jobFolder: string): boolean =>
  openJob(jobFolder)?.plan.firstFormat === 1 && !wasCompacted(jobFolder);

/** With no `command`, any command's outputs count. With no job, there is nothing to hold a file against. */
export async function readLedger(
  jobFolder: string,
  outputs: Outputs,
  command: string | undefined,
  signal?: AbortSignal,
): Promise<Ledger> {
  const { manifest } = outputs;
  const job = openJob(jobFolder);
  const inherits = isInherited(jobFolder);
  const states = new Uint8Array(manifest.ids.length);
  if (inherits) states.fill(STATE.inherited);
  const hasCaptions = outputs.clips?.captions !== undefined;
  const visit = (record: OutputRecord): void => {
    const entry = outputs.entryNamed(record.name);
    if (entry === undefined) return;
    const line = record.line && outputs.stampOf(entry);
    // `clips` has taken away what was made for other pictures.
    states[entry] = hasCaptions && line !== record.line ? STATE.unknown : stateOf(record, line ?? '', command);
  };
  await readRecords(jobFolder, visit, signal);
  const isNoted = doubtIn(jobFolder, outputs);
  const doubt: Doubt = (entry, mayBeCut) => {
    if (mayBeCut && isNoted(entry)) return UNFINISHED;
    if (states[entry] !== STATE.unknown) return CAUSES[states[entry]];
    if (hasCaptions) return outputs.isPlaceholder(entry) ? PLACEHOLDER : undefined;
    return job && isUnproved(outputs, entry, mayBeCut) ? UNPROVED : undefined;
  };
  return { states, inherits, doubt };
}

/** For a file with no record that passes its check. */
export const isUnproved = (outputs: Outputs, entry: number, mayBeCut: boolean): boolean =>
  mayBeCut || (!outputs.settings.check && looksUnfilled(outputs.pathOf(entry)));

export const hasOtherCommand = (state: number): boolean =>
  state === STATE.otherCommand || state === STATE.otherLineAndCommand;
