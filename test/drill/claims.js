// Pauses a run that holds a claim, and makes its claims look like those of a node that has gone silent.
import * as fs from 'node:fs';
import { basename, dirname, join } from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import { waitFor } from '../helpers/run.js';
import { walk } from './files.js';

const LONG_AGO = new Date(Date.now() - 3_600_000);

function claimsIn(cwd) {
  const paths = walk(cwd).filter((name) => basename(dirname(name)) === 'claims');
  return paths.flatMap((name) => {
    try {
      return { path: join(cwd, name), owner: JSON.parse(fs.readFileSync(join(cwd, name), 'utf8')) };
    } catch {
      return []; // it is being written, or has just been released
    }
  });
}

function isStoppedOrGone(pid) {
  try {
    return /\) [TZ] /.test(fs.readFileSync(`/proc/${pid}/stat`, 'latin1'));
  } catch {
    return true;
  }
}

/**
 * Waits until a process of the trial other than `except` has claimed a task, lets it work a little, and stops it.
 * Gives that process, or undefined if `running` settles first.
 */
export async function pauseAtWork(trial, running, except) {
  const hasEnded = running.then(() => true);
  while (!(await Promise.race([hasEnded, sleep(2, false)]))) {
    const onTasks = claimsIn(trial.cwd).filter(({ path }) => /^\d/.test(basename(path)));
    const child = trial.children.find((own) => own !== except && onTasks.some(({ owner }) => owner.pid === own.pid));
    if (!child) continue;
    await sleep(trial.moment() / 3);
    if (!child.kill('SIGSTOP')) continue;
    await waitFor('the run to stop', () => isStoppedOrGone(child.pid));
    return child;
  }
  return undefined;
}

/** Gives how many claims the process held. */
export function lapseClaims(cwd, pid) {
  const held = claimsIn(cwd).filter(({ owner }) => owner.pid === pid);
  for (const { path, owner } of held) {
    fs.writeFileSync(
      path,
      JSON.stringify({ ...owner, host: 'another-node', slurmJob: undefined, slurmRestarts: undefined }),
    );
    fs.utimesSync(path, LONG_AGO, LONG_AGO);
  }
  return held.length;
}
