// The table of job kinds. A plan names its kind, and this is how a task, `status` or `retry` gets the code for it.
import type { ExtractKind } from '../extract/kind-types.js';
import { RefusedError } from '../io/errors.js';
import type { Job, JobKind } from '../job/types.js';

const ofCat = async (kind: JobKind): Promise<JobKind> => (await import('./attached-jobs.js')).checkingAttachments(kind);

const KINDS: Record<string, (() => Promise<JobKind>) | undefined> = {
  frames: async () => (await import('../extract/outputs/folders.js')).frameFoldersKind,
  'frame-shards': async () => (await import('../extract/outputs/shards.js')).frameShardsKind,
  clips: async () => (await import('../extract/outputs/shards.js')).clipShardsKind,
  'manifest-clips': async () => (await import('../extract/manifest/kind.js')).manifestClipsKind,
  'clip-folder': async () => (await import('../extract/clip-folder/kind.js')).clipFolderKind,
  'manifest-clip-folder': async () => (await import('../extract/clip-folder/manifest.js')).manifestFolderKind,
  'shots+clips': async () => (await import('../extract/shots/to-shards.js')).shotShardsKind,
  'shots+clip-folder': async () => (await import('../extract/shots/to-folder.js')).shotFolderKind,
  probe: async () => (await import('../extract/tables/kind.js')).probeKind,
  shots: async () => (await import('../extract/tables/kind.js')).shotsKind,
  cat: async () => ofCat((await import('../tar/cat/stream-kind.js')).catStreamKind),
  'cat-phased': async () => ofCat((await import('../tar/cat/phased-kind.js')).catPhasedKind),
  fanout: async () => (await import('../fanout/kind.js')).fanoutKind,
  samples: async () => (await import('../tar/batch/samples.js')).samplesKind,
  pack: async () => (await import('../tar/folder.js')).packKind,
  index: async () => (await import('../tar/inspect/kinds.js')).indexKind,
  verify: async () => (await import('../tar/inspect/kinds.js')).verifyKind,
  'lerobot-merge': async () => (await import('../lerobot/job/merge-kind.js')).mergeKind,
  'lerobot-export': async () => (await import('../lerobot/export/kind.js')).exportKind,
  'lerobot-to-video': async () => (await import('../lerobot/job/convert-kind.js')).convertKind,
};

export async function loadKind(job: Job): Promise<JobKind> {
  const [, mixed, name] = /^(mixed\+)?(.*)$/s.exec(job.plan.kind)!;
  const load = KINDS[name];
  if (!load) throw new RefusedError(`${job.folder} is a ${job.plan.kind} job, which needs a newer shardmill`);
  const kind = await load();
  if (!('summarize' in kind)) return kind;
  const { failingIfEmpty } = await import('../extract/empty-output.js');
  return failingIfEmpty(
    mixed ? (await import('../extract/mix/kind.js')).withMix(kind as ExtractKind) : (kind as ExtractKind),
  );
}
