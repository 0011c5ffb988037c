// Opens a job folder without changing it.
import { readFileSync, rmSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { errorCode, RefusedError } from '../../io/errors.js';
import { listFolder } from '../../io/fs/files.js';
import { ownTemporary } from '../../io/fs/temp-folder.js';
import { type Conversion, copyRecords } from '../migration/copy.js';
import { convertPlan, fromFormat1, type Plan1 } from '../migration/format-1.js';
import { followMove } from '../migration/move.js';
import type { Job, Plan } from '../types.js';
import { paths, rankName } from './folder.js';
import { FORMAT_VERSION, unreadablePlan } from './format.js';
import { resolveOutput } from './plan.js';

const copies = new Set<string>();

function removeCopy(path: string): void {
  rmSync(path, { recursive: true, force: true });
  copies.delete(path);
}

const removeCopies = (): void => copies.forEach(removeCopy);
const unusedCopies = new FinalizationRegistry(removeCopy);

/** A folder that needs converting may be read-only, or in use by the release that wrote it, so readers get a copy. */
function withConvertedCopy(old: Job, conversion: Conversion): Job {
  let copy: string | undefined;
  const records = (): string => {
    if (copy !== undefined) return copy;
    const path = ownTemporary(tmpdir(), `shardmill-job-${process.getuid?.()}`);
    if (!process.listeners('exit').includes(removeCopies)) process.on('exit', removeCopies);
    copies.add(path);
    unusedCopies.register(records, path);
    const { generation } = old.plan;
    copyRecords(old, conversion, generation, join(paths.plans(path), rankName(generation)), path);
    return (copy = path);
  };
  return { ...old, records, conversion };
}

/** The newest generation, or undefined if the folder has no plan. */
export function openJob(folder: string): Job | undefined {
  const newest = (): string | undefined =>
    listFolder(paths.plans(folder))
      .filter((name) => /^\d+$/.test(name))
      .sort()
      .at(-1);
  const generation = newest();
  if (generation === undefined) return undefined;
  try {
    const stored = JSON.parse(readFileSync(join(paths.plans(folder), generation, 'plan.json'), 'utf8')) as Plan & Plan1;
    if (stored.formatVersion > FORMAT_VERSION)
      throw new RefusedError(
        `${folder} has format ${stored.formatVersion}, from a newer shardmill; upgrade to open it`,
      );
    const isOlder = stored.formatVersion < FORMAT_VERSION;
    if (typeof stored.output !== 'string' || !Array.isArray(isOlder ? stored.stages : stored.phases))
      throw new Error('fields are missing');
    const plan = { ...stored, output: resolveOutput(folder, stored.output) };
    if (isOlder) {
      const old = { folder, plan: convertPlan(folder, plan) };
      return withConvertedCopy(old, fromFormat1(old));
    }
    if (plan.phases.some(({ firstRank, tasks }) => !(firstRank >= 0 && firstRank + tasks <= plan.worldSize)))
      throw new Error('its numbers of tasks disagree');
    const moved = followMove({ folder, plan }, stored.output);
    return moved ? withConvertedCopy({ folder, plan: moved.plan }, moved.conversion) : { folder, plan };
  } catch (error) {
    if (errorCode(error) === 'ENOENT' && newest() !== generation) return openJob(folder); // just replaced
    throw error instanceof RefusedError ? error : unreadablePlan(folder, error);
  }
}
