// A real Slurm of three nodes. `npm run test:full` starts one for all files, and a file that runs alone starts its own.
import { execFileSync } from 'node:child_process';
import { closeSync, existsSync, openSync } from 'node:fs';
import { join } from 'node:path';
import { after, before } from 'node:test';
import { LOCAL_SLURM, startSlurm } from '../../scripts/servers.js';
import { needs, needsAll, needsProgram, waitFor } from './run.js';

export const slurm = (program, ...args) => execFileSync(program, args, { encoding: 'utf8' }).trim();
/** The states of the tasks in the queue. */
export const queued = () => slurm('squeue', '-h', '-r', '-o', '%i %T').split('\n').filter(Boolean);

/** Waits until no other file has the shared cluster. The lock also ends with this process. */
function borrowCluster(folder) {
  const lock = openSync(join(folder, 'tests.lock'), 'w');
  execFileSync('flock', ['3'], { stdio: ['ignore', 'ignore', 'inherit', lock] });
  return { folder, stop: () => closeSync(lock) };
}

/**
 * Gives the file's tests a cluster to themselves, with an empty queue, and returns the options for those that need it.
 * Files take turns on the shared cluster, so a file that calls this should hold little else.
 */
export function useSlurm() {
  const options = needsAll(
    needsProgram('sbatch'),
    needsProgram('flock'),
    needs('local-slurm in ../shared', existsSync(LOCAL_SLURM)),
  );
  if (options.skip) return options;
  let cluster;
  before(async () => {
    const sharedFolder = process.env.SHARDMILL_TEST_SLURM;
    cluster = sharedFolder ? borrowCluster(sharedFolder) : startSlurm();
    Object.assign(process.env, { SLURM_CONF: join(cluster.folder, 'slurm.conf'), SHARDMILL_POLL_SECONDS: '0.3' });
    slurm('scancel', '--quiet', '--partition=main');
    await waitFor('the jobs of the file before to end', () => queued().length === 0);
  });
  after(() => cluster?.stop());
  return options;
}
