// What a run has left below `out/`, less the records of its job.
import { readdirSync, statSync } from 'node:fs';
import { join } from 'node:path';
import { hashTree } from '../helpers/run.js';

const isRecord = (name) => /\.job\//.test(name);

/** Each file, with the hash of its content. */
export const hashOutputs = (cwd) =>
  Object.fromEntries(Object.entries(hashTree(join(cwd, 'out'))).filter(([name]) => !isRecord(name)));

/** Each file, with its inode and time of change, which a rename keeps and a rewrite does not. */
export function identifyOutputs(cwd) {
  return readdirSync(join(cwd, 'out'), { recursive: true })
    .filter((name) => !isRecord(name))
    .map((name) => ({ name, stats: statSync(join(cwd, 'out', name), { bigint: true }) }))
    .filter(({ stats }) => stats.isFile())
    .map(({ name, stats }) => ({ name, identity: `${stats.ino}:${stats.mtimeNs}` }));
}
