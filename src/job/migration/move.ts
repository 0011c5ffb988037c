// A project that was moved or copied takes its job folders along, whose records still name the old place.
import { existsSync, realpathSync } from 'node:fs';
import { basename, dirname, join, resolve } from 'node:path';
import { attempt } from '../../io/errors.js';
import { readJson } from '../../io/fs/files.js';
import { isInside } from '../../io/names.js';
import { paths } from '../store/folder.js';
import { readItems } from '../store/plan.js';
import type { Job, Plan } from '../types.js';
import type { Conversion } from './copy.js';

/** How many of a job's items are looked at, to see whether its inputs came along. */
const SAMPLED_ITEMS = 100;

function mapStrings<T>(value: T, change: (text: string) => string): T {
  if (value === undefined) return value;
  return JSON.parse(JSON.stringify(value), (_, one: unknown) => (typeof one === 'string' ? change(one) : one)) as T;
}

type Roots = [from: string, to: string];

/** The folders that may have taken each other's place, the widest first: the two paths, less an end that they share. */
function rootsOf(from: string, to: string): Roots[] {
  const canGoUp = basename(from) === basename(to) && dirname(from) !== '/' && dirname(to) !== '/';
  return [...(canGoUp ? rootsOf(dirname(from), dirname(to)) : []), [from, to]];
}

const isBelow = (path: string, root: string): boolean => path === root || isInside(path, root);
const moveOne = ([from, to]: Roots, text: string): string =>
  isBelow(text, from) ? join(to, text.slice(from.length)) : text;

/**
 * Undefined if the inputs have stayed where they were. With data/proj copied to data/old/proj, the inputs in data/ stay,
 * and yet those in proj/ come along.
 */
function chooseRoots(all: Roots[], inputs: readonly string[]): Roots | undefined {
  const [widest] = all;
  const came = inputs.filter((path) => existsSync(moveOne(widest, path)));
  const stayed = inputs.filter((path) => existsSync(path) && !existsSync(moveOne(widest, path)));
  if (stayed.length === 0) return widest;
  if (came.length > 0) return all.findLast(([from]) => came.every((path) => isBelow(path, from)));
  return all.slice(0, -1).find(([from]) => !stayed.some((path) => isBelow(path, from)));
}

/** Undefined if only the job's folder and its output have moved. `stored` is the output as the plan spells it. */
export function followMove(job: Job, stored: string): { plan: Plan; conversion: Conversion } | undefined {
  const { folder, plan } = job;
  const { home = folder } = plan;
  if (home === folder || attempt(() => realpathSync(home)) === realpathSync(folder)) return undefined;
  const all = rootsOf(home, folder);
  const oldOutput = stored.startsWith('../') ? resolve(home, stored) : stored;
  const isOurs = (text: string): boolean =>
    [home, oldOutput].some((own) => text.startsWith(own) || isInside(own, text));
  const inputs: string[] = [];
  // A teammate may not read the items, and then sees the job as it was stored.
  mapStrings(
    attempt(() => readItems(job, 0).slice(0, SAMPLED_ITEMS)),
    (text) => {
      if (isBelow(text, all[0][0]) && !isOurs(text)) inputs.push(text);
      return text;
    },
  );
  const roots = chooseRoots(all, inputs);
  if (!roots) return undefined;
  const move = <T>(value: T): T => mapStrings(value, (text) => moveOne(roots, text));
  return {
    plan: {
      ...plan,
      output: isBelow(oldOutput, roots[0]) || roots === all[0] ? move(oldOutput) : plan.output,
      settings: move(plan.settings),
    },
    conversion: {
      item: move,
      record: move,
      inputs: move,
      file: (_, old) => move(old),
      attempt: (rank) => readJson(paths.attempt(paths.generation(job), rank)),
    },
  };
}
