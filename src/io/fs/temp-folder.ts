import { mkdirSync, rmSync } from 'node:fs';
import { join } from 'node:path';
import { threadId } from 'node:worker_threads';
import { FaultError, faultOf } from '../faults.js';
import { listFolder, removeTree } from './files.js';
import { isAlive, thisProcess } from '../process/identity.js';

/** Each thread has numbers of its own. */
let temporaries = threadId * 1e9;

/** A hidden, unused name in `folder` that names this process. What killed processes left under that label is removed. */
export function ownTemporary(folder: string, label: string): string {
  const { host, pidSpace } = thisProcess();
  const prefix = `.${label.slice(0, 60)}.${host}-${pidSpace.replace(/\D/g, '')}-`;
  for (const name of listFolder(folder)) {
    const pid = name.startsWith(prefix) && /^(\d+)-\d+\.tmp$/.exec(name.slice(prefix.length))?.[1];
    if (pid && Number(pid) !== process.pid && !isAlive({ host, pidSpace, pid: Number(pid) }))
      rmSync(join(folder, name), { recursive: true, force: true });
  }
  return join(folder, `${prefix}${process.pid}-${temporaries++}.tmp`);
}

/** Adds advice to an error that may have come from writing temporary files in `folder`. */
export function explainFull(error: unknown, folder: string): unknown {
  const fault = faultOf(error);
  if (fault.code !== 'ENOSPC' && fault.code !== 'EDQUOT') return error;
  const advice = `the scratch folder ${folder} may be full, and --tmp-dir moves it`;
  return new FaultError({ ...fault, code: 'SCRATCH_FULL', message: `${fault.message}; ${advice}` });
}

/** A hidden folder for temporary files. It is made only if a file is asked for. */
export class TempFolder {
  /** How many names `newFile` has given. */
  files = 0;
  private path: string | undefined;

  constructor(readonly parent: string) {}

  /** Gives an unused path in the folder. */
  readonly newFile = (): string => {
    if (this.path === undefined) {
      const path = ownTemporary(this.parent, 'shardmill');
      mkdirSync(path, { recursive: true });
      this.path = path;
    }
    return join(this.path, String(this.files++));
  };

  async remove(): Promise<void> {
    if (this.path !== undefined) await removeTree(this.path);
  }
}
