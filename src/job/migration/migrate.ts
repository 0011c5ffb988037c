// Brings a job folder to the current format, and to the place where it now is, before a run changes it.
//
// The converted records are built under a hidden name, and one rename makes them the plan's next generation. The files
// that belong at the top of the folder wait inside that generation, and are then moved up. A kill before the rename
// leaves the old records whole. After it, the next run moves up what is left.
import { existsSync, readdirSync, statSync } from 'node:fs';
import { join } from 'node:path';
import { describeError, RefusedError } from '../../io/errors.js';
import { flushToDisk, listFolder, removeTree, rename } from '../../io/fs/files.js';
import { flushInGroup } from '../../io/fs/flush.js';
import { pause, PLAN_CLAIM, refuseIfClaimed, revokeLapsed, takeClaim } from '../store/claim.js';
import { paths, rankName } from '../store/folder.js';
import { openJob } from '../store/open.js';
import { clearScratch } from '../store/scratch.js';
import type { Job, JobKind, Run } from '../types.js';
import { copyRecords } from './copy.js';

const WAITING = 'migrated';

const entriesBelow = (folder: string): string[] => readdirSync(folder, { recursive: true }).map(String);

async function commitConverted({ folder, plan, conversion }: Job, assertClaim: () => void): Promise<void> {
  const building = paths.building(folder);
  await removeTree(building);
  copyRecords({ folder, plan }, conversion!, plan.generation + 1, building, join(building, WAITING));
  await flushInGroup([building]);
  assertClaim();
  rename(building, join(paths.plans(folder), rankName(plan.generation + 1)));
  flushToDisk(paths.plans(folder));
}

async function moveUp(job: Job, assertClaim: () => void): Promise<void> {
  const waiting = join(paths.generation(job), WAITING);
  for (const name of existsSync(waiting) ? entriesBelow(waiting) : []) {
    assertClaim();
    if (statSync(join(waiting, name)).isFile()) rename(join(waiting, name), join(job.folder, name));
  }
  for (const name of ['.', ...listFolder(waiting)]) flushToDisk(join(job.folder, name));
  for (const name of listFolder(paths.plans(job.folder)))
    if (Number(name) < job.plan.generation) await removeTree(join(paths.plans(job.folder), name));
  await removeTree(waiting);
}

const isMigrated = (job: Job | undefined): boolean =>
  !job || (!job.records && !existsSync(join(paths.generation(job), WAITING)));

/** Tasks of the older release write format 1, so it refuses while one runs, or with `waits` waits for it. */
export async function migrateJob(folder: string, kind: JobKind, run: Omit<Run, 'job'>, waits = false): Promise<void> {
  for (; !isMigrated(openJob(folder)); await pause(run.signal)) {
    const claim = await takeClaim(folder, PLAN_CLAIM, true);
    if ('rival' in claim) continue;
    try {
      const old = openJob(folder)!;
      if (isMigrated(old)) return;
      await revokeLapsed(folder);
      if (
        await refuseIfClaimed(folder).then(
          () => false,
          (error: unknown) => waits || Promise.reject(error),
        )
      )
        continue;
      // The first release built every result in a visible folder.
      await clearScratch({ ...run, job: old }, { writesFolder: true }, claim);
      if (old.records) await commitConverted(old, claim.assertClaim);
      const job = openJob(folder)!;
      await moveUp(job, claim.assertClaim);
      if (old.plan.formatVersion === 1 && job.plan.kind === kind.name) await kind.afterMigration?.({ ...run, job });
      return;
    } catch (error) {
      run.signal?.throwIfAborted();
      if (error instanceof RefusedError) throw error;
      throw new RefusedError(`cannot bring the job in ${folder} up to date: ${describeError(error)}`);
    } finally {
      claim.release();
    }
  }
}
