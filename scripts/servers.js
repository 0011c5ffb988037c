// Starts the tests' own Slurm and MinIO, on loopback. It may import nothing from npm.
import { execFileSync, spawn } from 'node:child_process';
import { once } from 'node:events';
import { existsSync, mkdtempSync, rmSync } from 'node:fs';
import { createServer } from 'node:net';
import { join } from 'node:path';
import { minioProgram } from './peers.js';
import { root, works } from './system.js';

export const LOCAL_SLURM = join(root, '../shared/bin/local-slurm');
export const hasSlurm = () => existsSync(LOCAL_SLURM) && works('sh', '-c', 'command -v sbatch');

/** A cluster of three nodes, with its `slurm.conf` in `folder`. */
export function startSlurm() {
  const folder = mkdtempSync('/tmp/slurm-'); // its sockets need a short path
  execFileSync('bash', [LOCAL_SLURM, 'start', folder], { stdio: ['ignore', 'ignore', 'inherit'] });
  return {
    folder,
    stop() {
      execFileSync('bash', [LOCAL_SLURM, 'stop', folder], { stdio: 'ignore' });
      rmSync(folder, { recursive: true, force: true });
    },
  };
}

export const MINIO_USER = 'test-user';
export const MINIO_PASSWORD = 'test-secret-key';

export async function findFreePort() {
  const server = createServer().listen(0, '127.0.0.1');
  await once(server, 'listening');
  const { port } = server.address();
  await once(server.close(), 'close');
  return port;
}

/** Gives the process, which answers a moment later. */
export function spawnMinio(port, folder) {
  const env = {
    HOME: folder,
    MINIO_UPDATE: 'off',
    MINIO_BROWSER: 'off',
    MINIO_ROOT_USER: MINIO_USER,
    MINIO_ROOT_PASSWORD: MINIO_PASSWORD,
  };
  const args = ['server', '--quiet', '--address', `127.0.0.1:${port}`, join(folder, 'data')];
  const child = spawn(minioProgram, args, { env, stdio: 'ignore' });
  process.on('exit', () => child.kill('SIGKILL'));
  return child;
}
