// The job kind for `cat` to shards in one process.
import type { Job } from '../../job/types.js';
import { streamKind } from '../shards/deliver.js';
import type { CatSettings, CatSource } from './options.js';
import { type CatTotals, produce } from './pipeline.js';

export const seedOf = ({ plan }: Job<CatSettings>): number => plan.settings.seed ?? plan.seed ?? 0;

export const catStream = streamKind<CatSettings, CatSource, CatTotals>(
  (job, source, tuning, control) => (temp, needsTotal) =>
    produce({ source, stages: job.plan.settings, seed: seedOf(job), tuning, control }, temp, needsTotal),
);
