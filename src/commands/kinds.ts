// The table of job kinds. A plan names its kind, and this is how a task, `status` or `retry` gets the code for it.
import { RefusedError } from '../io/errors.js';
import type { Job, JobKind } from '../job/types.js';

const KINDS: Record<string, ((job: Job) => Promise<JobKind>) | undefined> = {
  frames: async () => (await import('./frames/folders.js')).frameFolders,
  'frame-shards': async () => (await import('./frames/archives.js')).frameShards,
  cat: async ({ plan }) =>
    plan.stages.length > 1
      ? (await import('./cat/staged.js')).catInStages
      : (await import('./cat/stream.js')).catStream,
  fanout: async () => (await import('./fanout/kind.js')).fanoutKind(),
  samples: async () => (await import('./samples.js')).samplesStream,
  pack: async () => (await import('./pack.js')).packStream,
  index: async () => (await import('./index-shards.js')).indexKind,
  verify: async () => (await import('./verify-shards.js')).verifyKind,
  'lerobot-merge': async () => (await import('./lerobot/merge.js')).mergeKind(),
  'lerobot-to-video': async () => (await import('./lerobot/convert-kind.js')).convertKind(),
};

export function loadKind(job: Job): Promise<JobKind> {
  const load = KINDS[job.plan.kind];
  if (!load) throw new RefusedError(`${job.folder} is a ${job.plan.kind} job, which needs a newer shardmill`);
  return load(job);
}
