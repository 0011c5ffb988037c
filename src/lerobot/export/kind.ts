// The job that writes a dataset as v2.1. It finds and checks its input as a merge of that one dataset does.
import { V2_META } from '../format/v2.js';
import { mergeKind, soundDatasets } from '../job/merge-kind.js';
import { outputSlot, publishDataset } from '../job/output.js';
import { homeOf, isPublished } from '../job/publication.js';
import { withWorkers } from '../job/workers.js';
import { buildExport } from './build.js';
import { planExport } from './plan.js';

export const exportKind: typeof mergeKind = {
  ...mergeKind,
  name: 'lerobot-export',
  afterMigration: undefined,
  async listResults(_, { cache, job }) {
    const dataset = await cache.survey?.then(({ datasets }) => datasets.at(0)).catch(() => undefined);
    const incoming = new Map<string, string | undefined>(Object.values(V2_META).map((name) => [name, undefined]));
    for (const name of Object.keys(dataset?.extras ?? {})) incoming.set(name, `${dataset!.root}/${name}`);
    return [outputSlot(job, incoming)];
  },
  start: (run) => ({
    concurrency: 1,
    async run({ data, version }, workspace) {
      const home = homeOf(run.job);
      if (isPublished(home, version)) return { result: null };
      const plan = planExport((await soundDatasets(data, run))[0]);
      const files = await withWorkers(run, (workers) => buildExport(plan, workspace, workers, run));
      run.signal?.throwIfAborted();
      await publishDataset(home, workspace.scratch, { version, files }, workspace);
      return { result: null };
    },
  }),
};
