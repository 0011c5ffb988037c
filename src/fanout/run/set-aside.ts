// Damaged and doubted outputs move into the job folder, so that the program makes them again and nothing is lost.
import * as fs from 'node:fs';
import { dirname, join } from 'node:path';
import type { Control } from '../../io/control.js';
import { errorCode, ifExists } from '../../io/errors.js';
import { listFolder, parseJson } from '../../io/fs/files.js';
import type { Claimant } from '../../job/run/results.js';
import { checkEntries } from '../check/checker.js';
import { entriesBelow } from '../manifest/entries.js';
import { readNotes, realFolder, UNFINISHED } from './in-flight.js';
import type { Outputs } from '../outputs.js';

const MAX_NOTICES = 10;
const MAX_CAUSES = 100_000;

const causesFolder = (jobFolder: string): string => join(jobFolder, 'set-aside-causes');
const asidePath = (jobFolder: string, { naming }: Outputs, id: string): string =>
  join(jobFolder, 'set-aside', naming.nameOf(id));

/** An older file of that name gets a number, unless it is one that may be replaced. */
export function moveAside(path: string, jobFolder: string, name: string, replaces = false): void {
  const target = join(jobFolder, 'set-aside', name);
  fs.mkdirSync(dirname(target), { recursive: true });
  if (!replaces && fs.existsSync(target)) {
    let number = 1;
    while (fs.existsSync(`${target}.~${number}~`)) number++;
    fs.renameSync(target, `${target}.~${number}~`);
  }
  try {
    ifExists(() => fs.renameSync(path, target));
  } catch (error) {
    if (errorCode(error) !== 'EXDEV') throw error;
    fs.cpSync(path, target, { recursive: true });
    fs.rmSync(path, { recursive: true });
  }
}

/**
 * `node` is the prefix of a node's files in the job folder. With a `claimant`, a run that was taken over moves nothing.
 * `replaceable` marks, by entry, what this run's own failures have put there, so that retries do not pile up. */
export function setAside(
  causes: Iterable<[number, string]>,
  outputs: Outputs,
  { jobFolder, node }: { jobFolder: string; node: string },
  { onNotice }: Control,
  claimant: Claimant | undefined,
  replaceable?: Uint8Array,
): void {
  claimant?.assertClaim();
  let count = 0;
  for (const [entry, cause] of causes) {
    const id = outputs.manifest.ids.at(entry);
    const path = outputs.pathOf(entry);
    claimant?.assertClaim();
    if (count++ < MAX_NOTICES) onNotice?.(`setting aside ${path}: ${cause}`);
    moveAside(path, jobFolder, outputs.nameOf(entry), replaceable?.[entry] === 1);
    if (replaceable) replaceable[entry] = 1;
    if (count > MAX_CAUSES) continue;
    if (count === 1) fs.mkdirSync(causesFolder(jobFolder), { recursive: true });
    const file = join(causesFolder(jobFolder), `${node || 'all'}.jsonl`);
    fs.appendFileSync(file, `${JSON.stringify({ id, cause })}\n`);
  }
  if (count > MAX_NOTICES) onNotice?.(`setting aside ${count - MAX_NOTICES} more`);
}

/** By id, why each file that still lies there was set aside. */
export function listSetAside(jobFolder: string, outputs: Outputs): Map<string, string> {
  const causes = new Map<string, string>();
  for (const name of listFolder(causesFolder(jobFolder)))
    for (const line of fs.readFileSync(join(causesFolder(jobFolder), name), 'utf8').split('\n')) {
      const { id, cause } = parseJson<{ id: string; cause: string }>(line) ?? {};
      if (id !== undefined && fs.existsSync(asidePath(jobFolder, outputs, id))) causes.set(id, cause!);
    }
  return causes;
}

/** Sets aside what may have been cut when shardmill itself was killed: on one node, or with no `node` on all. */
export async function recoverFromKill(
  outputs: Outputs,
  where: { jobFolder: string; node: string },
  control: Control,
  claimant: Claimant,
): Promise<void> {
  const { notes, written } = readNotes(where.jobFolder, outputs.folder, where.node);
  if (written.length > 0) {
    const real = realFolder(outputs.folder);
    const pathOf = (index: number): string => join(written[index].folder, written[index].name);
    const causes = new Map<number, string>();
    const { signal } = control;
    await checkEntries(entriesBelow(written.length), pathOf, outputs.settings, { signal }, (index, verdict) => {
      if (verdict.state !== 'valid' || !verdict.mayBeCut) return;
      const { folder, name } = written[index];
      const entry = folder === real ? outputs.entryNamed(name) : undefined;
      if (entry !== undefined) return void causes.set(entry, UNFINISHED);
      claimant.assertClaim();
      // It belongs to another manifest, whose next run would take it for done.
      control.onNotice?.(`setting aside ${pathOf(index)}: ${UNFINISHED}`);
      moveAside(pathOf(index), where.jobFolder, name);
    });
    setAside(causes, outputs, where, control, claimant);
  }
  claimant.assertClaim();
  for (const note of notes) fs.rmSync(note, { force: true });
}
