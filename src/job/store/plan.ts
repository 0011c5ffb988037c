// The stored plan: `plans/<generation>/` holds `plan.json`, `items.jsonl` in task order, `shares.txt` with each task's
// place in that file, and the journals.
import { createHash, randomInt } from 'node:crypto';
import * as fs from 'node:fs';
import { basename, dirname, join, resolve } from 'node:path';
import { flushToDisk, readAt, withFile } from '../../io/fs/files.js';
import { revisionOf } from '../revisions.js';
import { paths } from './folder.js';
import { FORMAT_VERSION, mayHoldSecrets, modeFor, unreadablePlan } from './format.js';
import { splitByCost } from './split.js';
import type { Item, Job, JobKind, JobSpec, Plan } from '../types.js';

const NUMBER_WIDTH = 15;
/** The size of a line of `shares.txt`: offset, length and item count, each padded so that a task can seek to its line. */
const INDEX_LINE_BYTES = 3 * (NUMBER_WIDTH + 1);
const BESIDE = '../';

const lineOf = ({ id, source, version, cost, data }: Item): string =>
  `${JSON.stringify({ id, source, version, cost, data })}\n`;

export function fingerprintOf(itemsByRank: readonly Item[][]): string {
  const hash = createHash('sha256');
  for (const items of itemsByRank) {
    for (const item of items) hash.update(lineOf(item));
    hash.update('\n');
  }
  return hash.digest('hex');
}

export const drawSeed = (): number => randomInt(2 ** 32);

/** A plan and its items by rank, not yet stored. */
export interface Draft {
  plan: Plan;
  itemsByRank: Item[][];
}

/** The first generation of a plan. */
export function draftPlan(kind: Pick<JobKind, 'name' | 'command'>, spec: JobSpec, tasksPerPhase: number): Draft {
  const itemsByRank: Item[][] = [];
  const phases = spec.phases.map((items) => {
    const phase = { firstRank: itemsByRank.length, tasks: Math.max(1, Math.min(tasksPerPhase, items.length)) };
    const costs = items.map((item) => item.cost);
    for (const own of splitByCost(costs, phase.tasks)) itemsByRank.push(own.map((index) => items[index]));
    return phase;
  });
  const { output, settings, needsStdin } = spec;
  const itemCount = spec.phases.reduce((sum, items) => sum + items.length, 0);
  const sizes = { itemCount, tasksPerPhase, phases, worldSize: itemsByRank.length };
  const { name, command = name } = kind;
  const identity = { formatVersion: FORMAT_VERSION, kind: name, command, revision: revisionOf(name), generation: 1 };
  return {
    plan: { ...identity, output, settings, fingerprint: fingerprintOf(itemsByRank), needsStdin, ...sizes },
    itemsByRank,
  };
}

/** Writes a generation's files into `target`, and flushes them. */
export function writePlan(target: string, jobFolder: string, { plan, itemsByRank }: Draft): void {
  fs.mkdirSync(join(target, 'journal'), { recursive: true });
  const fd = fs.openSync(join(target, 'items.jsonl'), 'w');
  let offset = 0;
  let index = '';
  try {
    for (const own of itemsByRank) {
      const bytes = Buffer.from(own.map(lineOf).join(''));
      if (mayHoldSecrets(bytes)) fs.fchmodSync(fd, 0o600);
      fs.writeFileSync(fd, bytes);
      index += `${[offset, bytes.length, own.length].map((n) => String(n).padStart(NUMBER_WIDTH)).join(' ')}\n`;
      offset += bytes.length;
    }
    fs.fsyncSync(fd);
  } finally {
    fs.closeSync(fd);
  }
  // An output beside its job folder is stored by name, so that the two can be moved together.
  const output = dirname(plan.output) === dirname(jobFolder) ? BESIDE + basename(plan.output) : plan.output;
  fs.writeFileSync(join(target, 'shares.txt'), index, { flush: true });
  const json = JSON.stringify({ ...plan, output, home: jobFolder }, null, 2);
  fs.writeFileSync(join(target, 'plan.json'), `${json}\n`, { flush: true, mode: modeFor(json) });
  flushToDisk(target);
}

export const resolveOutput = (jobFolder: string, stored: string): string =>
  stored.startsWith(BESIDE) ? resolve(jobFolder, stored) : stored;

function readFrom<T>(job: Job, action: (read: (name: string, position: number, length: number) => string) => T): T {
  const generation = paths.generation(job);
  try {
    return action((name, position, length) =>
      withFile(join(generation, name), (fd) =>
        readAt(fd, position, Math.min(length, fs.fstatSync(fd).size)),
      ).toString(),
    );
  } catch (error) {
    throw unreadablePlan(job.folder, error);
  }
}

/** A task's offset and length in `items.jsonl`, and its number of items. */
function locateItems(job: Job, rank: number): number[] {
  return readFrom(job, (read) => {
    const line = read('shares.txt', rank * INDEX_LINE_BYTES, INDEX_LINE_BYTES);
    if (!/^ *\d{1,15}( +\d{1,15}){2}\n$/.test(line)) throw new Error(`task ${rank} has no share`);
    return line.trim().split(/ +/).map(Number);
  });
}

export const countItems = (job: Job, rank: number): number => locateItems(job, rank)[2];

/** One task's items. Nothing else of the plan is read. */
export function readItems(job: Job, rank: number): Item[] {
  const [offset, length, count] = locateItems(job, rank);
  return readFrom(job, (read) => {
    const lines = read('items.jsonl', offset, length).split('\n').slice(0, -1);
    if (lines.length !== count) throw new Error(`task ${rank} has ${lines.length} of its ${count} items`);
    return lines.map((text) => JSON.parse(text) as Item);
  });
}

export function ranksOf({ firstRank, tasks }: Plan['phases'][number]): number[] {
  return Array.from({ length: tasks }, (_, i) => firstRank + i);
}

export const allRanks = (plan: Plan): number[] => plan.phases.flatMap(ranksOf);

/** Every item of one phase, in no useful order. */
export function readPhase<Data>(job: Job, phase: number): Item<Data>[] {
  return ranksOf(job.plan.phases[phase]).flatMap((rank) => readItems(job, rank) as Item<Data>[]);
}
