// Puts a new generation of the plan in the place of the last one.
import { chmodSync, mkdirSync, statSync } from 'node:fs';
import { basename, dirname, join } from 'node:path';
import { attempt } from '../../io/errors.js';
import { flushToDisk, listFolder, removeTree, rename, writeDurably } from '../../io/fs/files.js';
import type { Job } from '../types.js';
import type { HeldClaim } from './claim.js';
import { paths } from './folder.js';
import { type Histories, type JournalRecord, writeJournal } from './journal.js';
import { type Draft, writePlan } from './plan.js';

export interface Generation {
  job: Job;
  draft: Draft;
  /** The records that it starts with. */
  histories: Histories;
  /** Those of its inputs that results of earlier generations were made from. */
  usedInputs: string[];
}

function writeExecutorFile({ folder, plan }: Job): void {
  const executor = { job_name: basename(folder), tasks: plan.worldSize, world_size: plan.worldSize, tool: 'shardmill' };
  writeDurably(paths.executor(folder), `${JSON.stringify(executor, null, 4)}\n`);
}

function makePrivate(folder: string): void {
  mkdirSync(folder, { recursive: true });
  attempt(() => chmodSync(folder, statSync(folder).mode & ~0o007)); // it may be a teammate's
}

/** Builds the generation under a hidden name, and renames it into place once the old markers are gone. */
export async function storeGeneration(
  { job, draft, histories, usedInputs }: Generation,
  claim: HeldClaim,
  isPrivate = false,
): Promise<void> {
  const { folder } = job;
  const building = paths.building(folder);
  await removeTree(building);
  claim.assertClaim();
  writePlan(building, folder, draft);
  if (usedInputs.length > 0) writeDurably(paths.usedInputs(building), JSON.stringify({ usedInputs }));
  if (isPrivate) for (const name of ['journal', 'attempts']) makePrivate(join(building, name));
  const take = (id: string): JournalRecord[] => {
    const { owner, cause } = histories.get(id) ?? {};
    histories.delete(id);
    // A result whose repeat failed is still ours, and not done.
    return owner ? [cause === undefined ? owner : { ...owner, state: 'replace' }] : [];
  };
  for (const [rank, items] of draft.itemsByRank.entries()) {
    const records = items.flatMap(({ id }) => take(id));
    writeJournal(paths.journal(building, rank), records);
  }
  // Items that left the plan keep their records, so their results are still known as ours if they come back.
  writeJournal(paths.unplanned(building), [...histories.keys()].flatMap(take));
  for (const name of ['completions', 'stats', 'logs', 'starts']) {
    claim.assertClaim();
    await removeTree(join(folder, name));
  }
  claim.assertClaim();
  for (const name of ['completions', 'stats', 'logs']) mkdirSync(join(folder, name), { recursive: true });
  if (isPrivate) for (const name of ['logs', 'slurm_logs']) makePrivate(join(folder, name));
  writeExecutorFile(job);
  const older = listFolder(paths.plans(folder)).filter((name) => name !== basename(building));
  rename(building, paths.generation(job));
  flushToDisk(paths.plans(folder));
  attempt(() => flushToDisk(dirname(folder))); // a user may have the right to write there, and not to read
  for (const name of older) await removeTree(join(paths.plans(folder), name));
}
