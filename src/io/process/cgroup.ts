// The CPU quota of this process's control groups, in version 1 or 2.
import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import { attempt } from '../errors.js';

/** A file's text, or empty if it cannot be read: most groups lack most files, and other systems have none. */
const readText = (...parts: string[]): string => attempt(() => readFileSync(join(...parts), 'utf8')) ?? '';

const unescapeOctal = (path: string): string =>
  path.replace(/\\([0-7]{3})/g, (_, code: string) => String.fromCharCode(parseInt(code, 8)));

/** The folders of our group and of its ancestors, as far up as they are mounted. */
function groupFolders(proc: string): string[] {
  const groups = readText(proc, 'cgroup');
  const mounts = readText(proc, 'mountinfo').matchAll(/^(?:\S+ ){3}(\S+) (\S+) .* - (cgroup2?) \S+ (\S+)$/gm);
  return [...mounts].flatMap(([, root, mountPoint, type, options]) => {
    if (type === 'cgroup' && !options.split(',').includes('cpu')) return [];
    const group = (type === 'cgroup' ? /^\d+:(?:[^:]*,)?cpu(?:,[^:]*)?:(.*)/m : /^0::(.*)/m).exec(groups)?.[1] ?? '';
    // A container may have only its own part of the tree mounted.
    const top = unescapeOctal(root).replace(/\/$/, '');
    const names = group.startsWith(`${top}/`) ? group.slice(top.length + 1).split('/') : [];
    return Array.from({ length: names.length + 1 }, (_, depth) =>
      join(unescapeOctal(mountPoint), ...names.slice(0, depth)),
    );
  });
}

/** The least quota of our group and its ancestors, in cores, rounded up. Infinity if there is none. */
export function quotaCores(proc = '/proc/self'): number {
  const quotas = groupFolders(proc).map((folder) => {
    const [quota, period] = (
      readText(folder, 'cpu.max') || `${readText(folder, 'cpu.cfs_quota_us')} ${readText(folder, 'cpu.cfs_period_us')}`
    ).split(' ');
    return Number(quota) / Number(period);
  });
  return Math.ceil(Math.min(...quotas.filter((cores) => cores > 0)));
}
