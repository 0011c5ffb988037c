// Checks that a folder or a bucket prefix holds all of its shards.
import { readdirSync } from 'node:fs';
import { basename, dirname, isAbsolute, join } from 'node:path';
import { mapLimited } from '../../io/concurrency.js';
import { countOf } from '../../io/counts.js';
import { statIfExists } from '../../io/fs/files.js';
import { compareText } from '../../io/fs/folders.js';
import { canListAgain, filelistsOf, type InputRequest, readLines } from '../../io/inputs.js';
import { groupBy } from '../../io/lists.js';
import { below, locate, placeAt } from '../../io/locations/index.js';
import { isInside } from '../../io/names.js';
import type { Failure } from '../../job/types.js';
import { isShardName } from '../format/names.js';
import { shardPlace } from '../output/names.js';
import { readSidecar, SIDECARS } from './index-files.js';
import { findWritingJobs } from './set-jobs.js';
import type { ShardSummary } from './shard.js';

/** The samples of each shard, by its path. Undefined for a damaged one. */
type Counts = Map<string, number | undefined>;

/** What an index or a job says of a shard. */
interface Claim {
  path: string;
  samples?: unknown;
  by: string;
}

/** The last number in a file's name, other than the total in `-of-00010`. */
const NUMBERED = /^(.*?)(\d{1,15})((?:-of-\d+)?[^\d/]*(?:bz2)?)$/s;

/** The first shard of each gap in a series. A series starts at 0 or 1, or is padded: others may be years or ids. */
function findGaps(paths: readonly string[]): { path: string; number: number; count: number }[] {
  const numbered = paths.flatMap((path) => {
    const [, before, digits, after] = NUMBERED.exec(path) ?? [];
    return digits === undefined || /\.(tar\.|t)bz$/i.test(before) ? [] : { pattern: `${before}\0${after}`, digits };
  });
  const gaps = [...groupBy(numbered, ({ pattern }) => pattern)].flatMap(([pattern, series]) => {
    const all = series.map(({ digits }) => digits);
    const [first] = all.sort((a, b) => Number(a) - Number(b));
    if (!first.startsWith('0') && first !== '1') return [];
    return all.slice(1).flatMap((digits, i) => {
      const number = Number(all[i]) + 1;
      const path = pattern.replace('\0', String(number).padStart(first.length, '0'));
      return Number(digits) > number ? [{ path, number, count: Number(digits) - number }] : [];
    });
  });
  return gaps.sort((a, b) => compareText(a.path, b.path));
}

/** The inputs that are whole folders. Files, braces and globs are left out, since they may name a subset on purpose. */
async function findWholeFolders(request: InputRequest): Promise<string[]> {
  const { inputs = [], cwd } = request;
  const listed = await mapLimited(filelistsOf(request), 1, async (filelist) => {
    const list = locate(filelist, cwd);
    return list.path !== undefined && (await canListAgain({ filelist, cwd })) ? readLines(list) : [];
  });
  const folders = [...inputs, ...listed.flat()]
    .flatMap((input) => (locate(input, cwd).isStream ? [] : [input, ...input.split('::')]))
    .flatMap((input) => {
      if (input === '' || isShardName(input)) return [];
      const { isBucket, name, path } = locate(input, cwd);
      if (isBucket) return /[*?[{]|::/.test(name) ? [] : [name.replace(/\/$/, '')];
      return path !== undefined && statIfExists(path)?.isDirectory() ? [path] : [];
    });
  return [...new Set(folders)];
}

/** Every folder below this one, since a folder with no shard left may still hold an index or a job. */
function foldersBelow(folder: string): string[] {
  return readdirSync(folder, { withFileTypes: true })
    .filter((entry) => entry.isDirectory() && !/^\.|\.job$|^lost\+found$/.test(entry.name))
    .flatMap(({ name }) => [join(folder, name), ...foldersBelow(join(folder, name))]);
}

async function readIndexes(folder: string, failures: Failure[]): Promise<Claim[]> {
  const read = async <T>(name: string): Promise<T | undefined> => {
    const path = below(folder, name);
    const content = await readSidecar<T>(path);
    if (content === undefined && (await placeAt(path).exists()))
      failures.push({ source: path, cause: 'it is not valid JSON; "shardmill index" writes it again' });
    return content;
  };
  const wids = await read<{ shardlist?: { url?: unknown; nsamples?: unknown }[] }>(SIDECARS.wids);
  const listed = (Array.isArray(wids?.shardlist) ? wids.shardlist : []).flatMap(({ url, nsamples }) => {
    if (typeof url !== 'string') return [];
    const path = /^(\/|\w+:)/.test(url) ? url : isAbsolute(folder) ? join(folder, url) : below(folder, url);
    return [{ path, samples: nsamples, by: below(folder, SIDECARS.wids) }];
  });
  // sizes.json has only file names, also for shards in other folders.
  const paths = new Map(listed.map(({ path }) => [basename(path), path]));
  const by = below(folder, SIDECARS.openClip);
  const sizes = Object.entries((await read<Record<string, unknown>>(SIDECARS.openClip)) ?? {})
    .filter(([name]) => isShardName(name))
    .map(([name, samples]) => ({ path: paths.get(name) ?? below(folder, name), samples, by }));
  return [...listed, ...sizes].filter(({ path }) => locate(path).isBucket || isAbsolute(path));
}

async function checkSet(root: string, counts: Counts, warn: (warning: Failure) => void): Promise<Failure[]> {
  const paths = [...counts.keys()].filter((path) => isInside(path, root));
  const subfolders = isAbsolute(root) ? foldersBelow(root) : [];
  const folders = [...new Set([root, ...paths.map((path) => dirname(path)), ...subfolders])];
  const jobs = await findWritingJobs(root, folders);
  const failures = jobs
    .filter(({ isComplete }) => !isComplete)
    .map(({ folder }) => ({
      source: folder,
      cause: 'the job that writes these shards is not complete; "shardmill status" on this folder says why',
    }));
  const claims = await mapLimited(folders, 1, (folder) => readIndexes(folder, failures));
  for (const { folder, recorded } of jobs) claims.push(recorded.map((path) => ({ path, by: `the job ${folder}` })));
  const faults = new Map<string, string>();
  for (const { path, samples, by } of claims.flat()) {
    if (faults.has(path)) continue;
    const count = counts.get(path);
    if (!counts.has(path) && !(await placeAt(path).exists())) faults.set(path, `it is missing, and ${by} lists it`);
    else if (count !== undefined && typeof samples === 'number' && count !== samples)
      faults.set(path, `it has ${countOf(count, 'samples')}, and ${by} says ${samples}`);
  }
  for (const { path, number, count } of findGaps(paths)) {
    if (faults.has(path)) continue;
    const gap = `it is missing from the numbers${count > 1 ? `, as are the next ${count - 1}` : ''}`;
    const isMeant = jobs.some(
      ({ isComplete, outputs }) => isComplete && outputs.some((output) => shardPlace(output, number).name === path),
    );
    if (isMeant) warn({ source: path, cause: `${gap}; its job is complete, and had no samples for it` });
    else faults.set(path, gap);
  }
  return [...failures, ...[...faults].map(([source, cause]) => ({ source, cause }))];
}

/** Looks at each input that is a whole folder. `summaries` are of all the shards that the inputs led to. */
export async function findIncompleteSets(
  request: InputRequest,
  summaries: readonly ShardSummary[],
  warn: (warning: Failure) => void,
): Promise<Failure[]> {
  const counts: Counts = new Map();
  for (const { source, samples, damage } of summaries)
    counts.set(locate(source, request.cwd).name, damage === null ? samples : undefined);
  const failures = await mapLimited(await findWholeFolders(request), 1, (root) => checkSet(root, counts, warn));
  return [...new Map(failures.flat().map((failure) => [failure.source, failure])).values()];
}
