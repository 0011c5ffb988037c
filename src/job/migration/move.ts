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

/** The folders that have taken each other's place: the two paths, less the end that they share. */
function rootsOf(from: string, to: string): [from: string, to: string] {
  const canGoUp = basename(from) === basename(to) && dirname(from) !== '/' && dirname(to) !== '/';
  return canGoUp ? rootsOf(dirname(from), dirname(to)) : [from, to];
}

/** Undefined unless the job's inputs have moved with its folder. `stored` is the output as the plan spells it. */
export function followMove(job: Job, stored: string): { plan: Plan; conversion: Conversion } | undefined {
  const { folder, plan } = job;
  const { home = folder } = plan;
  if (home === folder || attempt(() => realpathSync(home)) === realpathSync(folder)) return undefined;
  const [from, to] = rootsOf(home, folder);
  const isOld = (text: string): boolean => text === from || isInside(text, from);
  const move = <T>(value: T): T =>
    mapStrings(value, (text) => (isOld(text) ? join(to, text.slice(from.length)) : text));
  const oldOutput = stored.startsWith('../') ? resolve(home, stored) : stored;
  const isOurs = (text: string): boolean =>
    [home, oldOutput].some((own) => text.startsWith(own) || isInside(own, text));
  const inputs: string[] = [];
  // A teammate may not read the items, and then sees the job as it was stored.
  mapStrings(
    attempt(() => readItems(job, 0).slice(0, SAMPLED_ITEMS)),
    (text) => {
      if (isOld(text) && !isOurs(text)) inputs.push(text);
      return text;
    },
  );
  const hasStayed = inputs.some((path) => existsSync(path)) && !inputs.some((path) => existsSync(move(path)));
  if (hasStayed) return undefined;
  return {
    plan: { ...plan, output: move(oldOutput), settings: move(plan.settings) },
    conversion: {
      item: move,
      record: move,
      inputs: move,
      file: (_, old) => move(old),
      attempt: (rank) => readJson(paths.attempt(paths.generation(job), rank)),
    },
  };
}
