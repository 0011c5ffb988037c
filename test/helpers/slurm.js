// A real Slurm of three nodes, for the tests of one file.
import { execFileSync } from 'node:child_process';
import { existsSync, mkdtempSync, rmSync } from 'node:fs';
import { join } from 'node:path';
import { after, before } from 'node:test';
import { needs, needsAll, needsProgram, shared } from './run.js';

const LOCAL_SLURM = shared('bin/local-slurm');

export const slurm = (program, ...args) => execFileSync(program, args, { encoding: 'utf8' }).trim();
/** The states of the tasks in the queue. */
export const queued = () => slurm('squeue', '-h', '-r', '-o', '%i %T').split('\n').filter(Boolean);

/** Starts the cluster before the file's tests. Gives the options for those that need it. */
export function useSlurm() {
  const options = needsAll(needsProgram('sbatch'), needs('local-slurm in ../shared', existsSync(LOCAL_SLURM)));
  if (options.skip) return options;
  const folder = mkdtempSync('/tmp/slurm-'); // its sockets need a short path
  before(() => {
    execFileSync('bash', [LOCAL_SLURM, 'start', folder], { stdio: ['ignore', 'ignore', 'inherit'] });
    Object.assign(process.env, { SLURM_CONF: join(folder, 'slurm.conf'), SHARDMILL_POLL_SECONDS: '0.3' });
  });
  after(() => {
    execFileSync('bash', [LOCAL_SLURM, 'stop', folder], { stdio: 'ignore' });
    rmSync(folder, { recursive: true, force: true });
  });
  return options;
}
