// Tells results from records and from work in progress, in a trial's folder.
import { lstatSync, readdirSync, statSync } from 'node:fs';
import { basename, dirname, join } from 'node:path';
import { hashTree } from '../helpers/run.js';

/** A job folder is known by what it holds, whatever its name. */
const JOB_ENTRIES = ['claims', 'plans', 'parts', 'executor.json'];
/** What loaders do not take for data: a hidden name, or one that is marked as partial. */
const NOT_FINAL = /(^|\/)\.(?!nv-meta\/|info\.json$)|\.partial[^/]*\//;

/** The paths below a folder, which a running command may be changing. */
export function walk(folder, below = '') {
  try {
    return readdirSync(join(folder, below), { withFileTypes: true }).flatMap((entry) => {
      const name = join(below, entry.name);
      return entry.isDirectory() ? [name, ...walk(folder, name)] : [name];
    });
  } catch (error) {
    if (error.code === 'ENOENT') return [];
    throw error;
  }
}

export function jobFolders(cwd) {
  return [
    ...new Set(
      walk(cwd)
        .filter((name) => JOB_ENTRIES.includes(basename(name)))
        .map(dirname),
    ),
  ];
}

/** Every path that is not a job folder or in one. */
export function namesOutsideJobs(cwd) {
  const jobs = jobFolders(cwd);
  return walk(cwd).filter((name) => !jobs.some((job) => `${name}/`.startsWith(`${job}/`)));
}

/** The results below `out/`, with their hashes. */
export function finalFiles(cwd) {
  const outside = new Set(
    namesOutsideJobs(cwd).filter((name) => !lstatSync(join(cwd, name), { throwIfNoEntry: false })?.isSymbolicLink()),
  );
  const hashes = Object.entries(hashTree(join(cwd, 'out')));
  return Object.fromEntries(hashes.filter(([name]) => outside.has(`out/${name}`) && !NOT_FINAL.test(name)));
}

/** The results, with inodes and times, which show a file that was replaced by an equal one. */
export function identifyFinalFiles(cwd) {
  const identify = ({ ino, mtimeMs }) => `inode ${ino} of ${mtimeMs}`;
  return Object.fromEntries(
    Object.keys(finalFiles(cwd)).map((name) => [name, identify(statSync(join(cwd, 'out', name)))]),
  );
}
