// An sbatch that only keeps what it is given, and an squeue that knows no job. The caller runs the tasks.
import { mkdirSync, readFileSync } from 'node:fs';
import { join } from 'node:path';
import { list, newFolder, writeScript } from '../helpers/run.js';

const FIRST_ID = 100;

export class SlurmStandIn {
  arraysTaken = 0;

  constructor() {
    const folder = newFolder();
    this.queue = join(folder, 'queue');
    this.env = { PATH: `${folder}:${process.env.PATH}` };
    mkdirSync(this.queue);
    writeScript(
      join(folder, 'sbatch'),
      `for script; do :; done
id=$((${FIRST_ID} + $(ls "${this.queue}" | wc -l)))
cp "$script" "${this.queue}/$id" && echo $id`,
    );
    for (const name of ['squeue', 'scontrol', 'scancel']) writeScript(join(folder, name), '');
  }

  /** The tasks submitted since the last call, in order, each with its script and the variables that Slurm sets. */
  takeTasks() {
    const ids = list(this.queue).slice(this.arraysTaken);
    this.arraysTaken += ids.length;
    return ids.flatMap((id) => {
      const script = readFileSync(join(this.queue, id), 'utf8');
      const last = Number(/--array=0-(\d+)/.exec(script)[1]);
      return Array.from({ length: last + 1 }, (_, index) => ({
        script,
        env: { ...this.env, SLURM_JOB_ID: `${id}${index}`, SLURM_ARRAY_JOB_ID: id, SLURM_ARRAY_TASK_ID: `${index}` },
      }));
    });
  }
}
