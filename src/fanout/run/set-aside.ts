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

const causesFolder = (jobFolder: string): string => join(jobFolder, 'set-aside-causes');
const asidePath = (jobFolder: string, { naming }: Outputs, id: string): string =>
  join(jobFolder, 'set-aside', naming.nameOf(id));

function moveAside(path: string, target: string): void {
  fs.mkdirSync(dirname(target), { recursive: true });
  try {
    ifExists(() => fs.renameSync(path, target));
  } catch (error) {
    if (errorCode(error) !== 'EXDEV') throw error;
    fs.cpSync(path, target, { recursive: true });
    fs.rmSync(path, { recursive: true });
  }
}

/** `node` is the prefix of a node's files in the job folder. With a `claimant`, a run that was taken over moves nothing. */
export function setAside(
  causes: ReadonlyMap<number, string>,
  outputs: Outputs,
  { jobFolder, node }: { jobFolder: string; node: string },
  { onNotice }: Control,
  claimant: Claimant | undefined,
): void {
  claimant?.assertClaim();
  if (causes.size === 0) return;
  fs.mkdirSync(causesFolder(jobFolder), { recursive: true });
  let count = 0;
  for (const [entry, cause] of causes) {
    const id = outputs.manifest.ids.at(entry);
    const path = outputs.pathOf(entry);
    claimant?.assertClaim();
    if (count++ < MAX_NOTICES) onNotice?.(`setting aside ${path}: ${cause}`);
    moveAside(path, asidePath(jobFolder, outputs, id));
    fs.appendFileSync(join(causesFolder(jobFolder), `${node || 'all'}.jsonl`), `${JSON.stringify({ id, cause })}\n`);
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
  output: string,
  open: () => Promise<Outputs>,
  where: { jobFolder: string; node: string },
  control: Control,
  claimant: Claimant,
): Promise<void> {
  const { notes, written } = readNotes(where.jobFolder, output, where.node);
  if (written.length > 0) {
    const outputs = await open();
    const real = realFolder(output);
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
      moveAside(pathOf(index), join(where.jobFolder, 'set-aside', name));
    });
    setAside(causes, outputs, where, control, claimant);
  }
  claimant.assertClaim();
  for (const note of notes) fs.rmSync(note, { force: true });
}
