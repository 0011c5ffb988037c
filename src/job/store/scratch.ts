// Where results are built. Each claim on a task has a folder of its own, so a run that was paused and lost its claim
// cannot touch the work of the one that took over.
import { randomUUID } from 'node:crypto';
import { mkdirSync, realpathSync, renameSync, statSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { dirname, join } from 'node:path';
import { errorCode, ifExists } from '../../io/errors.js';
import { canWrite, listFolder, removeIfEmpty, removeTree, statIfExists } from '../../io/fs/files.js';
import type { HeldClaim } from './claim.js';
import { besideOutput, placeOfOutput, rankName, shortHash } from './folder.js';
import type { JobKind, Run } from '../types.js';

/** The parent of the scratch folders: beside the output, or inside it if a rename could not cross. `tmpDir` is for remote outputs. */
export function scratchRoot(
  jobFolder: string,
  output: string,
  kind: Pick<JobKind, 'writesFolder'>,
  tmpDir?: string,
): string {
  const place = placeOfOutput(output);
  if (!place?.canRename) {
    const parent = tmpDir ?? (place ? tmpdir() : undefined);
    return parent === undefined
      ? join(jobFolder, 'partial')
      : join(parent, `.shardmill-${shortHash(jobFolder)}.partial`);
  }
  if (!statIfExists(output)?.isDirectory()) return besideOutput(output, '.partial', kind);
  const real = realpathSync(output);
  const fitsBeside = statSync(dirname(real)).dev === statSync(real).dev && canWrite(`${real}.partial`);
  return fitsBeside ? `${real}.partial` : join(real, '.partial');
}

/** Jobs with different job folders can share one output, so the name holds the job's too. */
export function scratchFolder(
  { job: { folder, plan }, tuning }: Run,
  kind: JobKind,
  rank: number,
  claim: HeldClaim,
): string {
  return join(
    scratchRoot(folder, plan.output, kind, tuning.tmpDir),
    `${shortHash(folder)}-${rankName(rank)}-${claim.id}`,
  );
}

/** Makes a scratch folder. It tries again, since other tasks remove the shared parent when they find it empty. */
export function makeScratch(path: string): void {
  for (let attempt = 0; ; attempt++) {
    try {
      mkdirSync(path, { recursive: true });
      return;
    } catch (error) {
      if (errorCode(error) !== 'ENOENT' || attempt === 5) throw error;
    }
  }
}

/** Removes what earlier claims left, on one task or on all. */
export async function clearScratch(
  { job: { folder, plan }, tuning }: Run,
  kind: Pick<JobKind, 'writesFolder'>,
  claim: HeldClaim,
  rank?: number,
): Promise<void> {
  const prefix = `${shortHash(folder)}-${rank === undefined ? '' : rankName(rank)}`;
  const root = scratchRoot(folder, plan.output, kind, tuning.tmpDir);
  const names = listFolder(root).filter((name) => name.startsWith(prefix));
  claim.assertClaim();
  for (const name of names) {
    // Its owner may wake up, and must not find half of a result to publish.
    const doomed = join(root, `${prefix}-${randomUUID()}`);
    ifExists(() => renameSync(join(root, name), doomed));
    await removeTree(doomed);
  }
  removeIfEmpty(root);
}
