// Hands one array to sbatch, and finds out what became of it if sbatch gives no job id.
import { rmSync } from 'node:fs';
import { setTimeout as sleep } from 'node:timers/promises';
import { type ProgramResult, runProgram } from '../../io/process/child.js';
import { RefusedError } from '../../io/errors.js';
import { describeChildFailure } from '../../io/faults.js';
import { writeDurably } from '../../io/fs/files.js';
import { modeFor } from '../store/format.js';
import { pollSeconds, type SlurmJob } from './client.js';
import { isUnanswered, submitEnvironment } from './programs.js';
import { type ArrayRequest, batchScript } from './script.js';
import { targetClusters } from './site.js';
import { findJobs, type Submission, submissionFile } from './submissions.js';

/** How often to look for an array that got no answer: a busy controller may take it well after sbatch has given up. */
const LOOKS = 4;
const SUBMIT_LIMIT = /(Max|Grp)SubmitJob/i;

function describeRefusal({ failure, stdout, stderr }: ProgramResult, tasks: number): string {
  const words = stderr || `sbatch ${failure ? describeChildFailure(failure) : `gave no job id: ${stdout}`}`;
  if (!SUBMIT_LIMIT.test(stderr)) return words;
  return (
    `${words}\nThe site limits how many jobs may be queued, and each task of this array (${tasks} in all) counts as one, whatever --max-parallel says. ` +
    'Run the command again when other jobs have ended, or with fewer --tasks (after "shardmill cancel", if some of its tasks are queued).'
  );
}

/** Never runs sbatch twice: the first try may have worked, whatever it said. */
export async function sendArray(
  request: ArrayRequest,
  work: Pick<Submission, 'generation' | 'ranks' | 'tuning'>,
  signal: AbortSignal | undefined,
): Promise<SlurmJob> {
  const file = (extension: 'json' | 'sh' | 'id'): string =>
    submissionFile(request.folder, request.submission, extension);
  const accept = (job: SlurmJob): SlurmJob => {
    writeDurably(file('id'), JSON.stringify(job));
    return job;
  };
  const { options, script } = batchScript(request);
  const submission: Submission = {
    ...work,
    script: file('sh'),
    at: Date.now(),
    uid: process.getuid?.(),
    clusters: targetClusters(request.resources),
  };
  writeDurably(file('sh'), script);
  const json = JSON.stringify(submission);
  writeDurably(file('json'), json, { mode: modeFor(JSON.stringify(submission.tuning)) });
  const env = submitEnvironment();
  const result = await runProgram('sbatch', ['--parsable', ...options, file('sh')], { env, signal });
  const [, id, cluster] = [...result.stdout.matchAll(/^(\d+)(?:;(\S+))?\s*$/gm)].at(-1) ?? [];
  if (id && !result.failure) return accept({ id, cluster });
  signal?.throwIfAborted();
  const mayComeLate = isUnanswered(result);
  for (let looks = 1; ; looks++) {
    const found = await findJobs([submission]);
    const job = found?.get(submission);
    if (job) return accept(job);
    if (!mayComeLate) {
      if (found) rmSync(file('json'));
      throw new RefusedError(describeRefusal(result, request.tasks));
    }
    if (looks === LOOKS || !found)
      throw new Error(
        `${describeRefusal(result, request.tasks)}\nSlurm may have queued the tasks all the same. Run the command again: it waits for them first.`,
      );
    await sleep(pollSeconds() * 100, undefined, { signal });
  }
}
