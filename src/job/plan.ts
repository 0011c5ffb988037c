// The stored plan: `plans/<generation>/` holds `plan.json`, `items.jsonl` in task order, `shares.txt` with each task's
// place in that file, and the journals.
import { createHash, randomInt } from 'node:crypto';
import * as fs from 'node:fs';
import { basename, dirname, join, resolve } from 'node:path';
import { describeError, errorCode, RefusedError } from '../io/errors.js';
import { flushToDisk, listFolder, readAt, withFile } from '../io/files.js';
import { paths } from './folder.js';
import { splitByCost } from './split.js';
import type { Item, Job, JobSpec, Plan } from './types.js';

const FORMAT_VERSION = 1;
const NUMBER_WIDTH = 15;
/** Offset, length and item count, each padded, so that a task finds its line without reading the others. */
const SHARE_LINE_BYTES = 3 * (NUMBER_WIDTH + 1);
/** Tasks need commands, URLs and variables in full, so a plan that has any is for its owner's eyes only. */
const MAY_HOLD_SECRETS = ['"pipe:', '://', '"env":{"'];
const BESIDE = '../';

export function fingerprintOf(spec: JobSpec): string {
  const hash = createHash('sha256');
  for (const items of spec.stages) {
    for (const item of items) hash.update(JSON.stringify(item));
    hash.update('\n');
  }
  return hash.digest('hex');
}

export const drawSeed = (): number => randomInt(2 ** 32);

/** A plan and its items by rank, not yet stored. */
export interface Draft {
  plan: Plan;
  shares: Item[][];
}

export function draftPlan(spec: JobSpec, fingerprint: string, tasksPerStage: number, generation: number): Draft {
  const shares: Item[][] = [];
  const stages = spec.stages.map((items) => {
    const stage = { firstRank: shares.length, tasks: Math.max(1, Math.min(tasksPerStage, items.length)) };
    const costs = items.map((item) => item.cost);
    for (const share of splitByCost(costs, stage.tasks)) shares.push(share.map((index) => items[index]));
    return stage;
  });
  const { kind, output, settings, needsStdin } = spec;
  const itemCount = spec.stages.reduce((sum, items) => sum + items.length, 0);
  const sizes = { itemCount, tasksPerStage, stages, worldSize: shares.length };
  return {
    plan: { formatVersion: FORMAT_VERSION, kind, generation, output, settings, fingerprint, needsStdin, ...sizes },
    shares,
  };
}

/** Writes a generation's files into `target`, and flushes them. */
export function writePlan(target: string, jobFolder: string, { plan, shares }: Draft): void {
  fs.mkdirSync(join(target, 'journal'), { recursive: true });
  const fd = fs.openSync(join(target, 'items.jsonl'), 'w');
  let offset = 0;
  let index = '';
  try {
    for (const share of shares) {
      const bytes = Buffer.from(share.map((item) => `${JSON.stringify(item)}\n`).join(''));
      if (MAY_HOLD_SECRETS.some((sign) => bytes.includes(sign))) fs.fchmodSync(fd, 0o600);
      fs.writeFileSync(fd, bytes);
      index += `${[offset, bytes.length, share.length].map((n) => String(n).padStart(NUMBER_WIDTH)).join(' ')}\n`;
      offset += bytes.length;
    }
    fs.fsyncSync(fd);
  } finally {
    fs.closeSync(fd);
  }
  // An output beside its job folder is stored by name, so that the two can be moved together.
  const output = dirname(plan.output) === dirname(jobFolder) ? BESIDE + basename(plan.output) : plan.output;
  fs.writeFileSync(join(target, 'shares.txt'), index, { flush: true });
  fs.writeFileSync(join(target, 'plan.json'), `${JSON.stringify({ ...plan, output }, null, 2)}\n`, { flush: true });
  flushToDisk(target);
}

function damagedPlan(folder: string, cause: string): RefusedError {
  return new RefusedError(`the plan in ${folder} is damaged (${cause}); remove that folder and run the command again`);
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
  let plan: Plan;
  try {
    plan = JSON.parse(fs.readFileSync(join(paths.plans(folder), generation, 'plan.json'), 'utf8')) as Plan;
  } catch (error) {
    if (errorCode(error) === 'ENOENT' && newest() !== generation) return openJob(folder); // just replaced
    throw damagedPlan(folder, describeError(error));
  }
  if (plan?.formatVersion > FORMAT_VERSION) {
    throw new RefusedError(`${folder} has format ${plan.formatVersion}, from a newer shardmill; upgrade to open it`);
  }
  if (typeof plan?.output !== 'string' || !Array.isArray(plan.stages)) throw damagedPlan(folder, 'fields are missing');
  if (plan.output.startsWith(BESIDE)) plan.output = resolve(folder, plan.output);
  return { folder, plan };
}

function readFrom<T>(job: Job, action: (read: (name: string, position: number, length: number) => string) => T): T {
  try {
    return action((name, position, length) =>
      withFile(join(paths.generation(job), name), (fd) => readAt(fd, position, length)).toString(),
    );
  } catch (error) {
    throw damagedPlan(job.folder, describeError(error));
  }
}

/** A task's offset and length in `items.jsonl`, and its number of items. */
function locateShare(job: Job, rank: number): number[] {
  return readFrom(job, (read) =>
    read('shares.txt', rank * SHARE_LINE_BYTES, SHARE_LINE_BYTES)
      .trim()
      .split(/ +/)
      .map(Number),
  );
}

export const shareSize = (job: Job, rank: number): number => locateShare(job, rank)[2];

/** One task's items. Nothing else of the plan is read. */
export function readShare(job: Job, rank: number): Item[] {
  const [offset, length, count] = locateShare(job, rank);
  return readFrom(job, (read) => {
    const lines = read('items.jsonl', offset, length).split('\n').slice(0, -1);
    if (lines.length !== count) throw new Error(`task ${rank} has ${lines.length} of its ${count} items`);
    return lines.map((text) => JSON.parse(text) as Item);
  });
}

export function ranksOf({ firstRank, tasks }: Plan['stages'][number]): number[] {
  return Array.from({ length: tasks }, (_, i) => firstRank + i);
}

export const allRanks = (plan: Plan): number[] => plan.stages.flatMap(ranksOf);
