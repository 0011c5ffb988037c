// Runs `cat`: as a stream to one archive, or as a job to numbered shards.
import { RefusedError } from '../../io/errors.js';
import { removeTree } from '../../io/fs/files.js';
import { TempFolder } from '../../io/fs/temp-folder.js';
import type { Executor } from '../../job/run/executor.js';
import { openJob } from '../../job/store/open.js';
import { drawSeed } from '../../job/store/plan.js';
import { reportOnce } from '../../job/run/report.js';
import { runJob, tasksFor } from '../../job/run/run.js';
import type { Job, JobReport } from '../../job/types.js';
import { keyAt, release, shardOf, startOf } from '../batch/batch.js';
import { fromBytesText } from '../format/header.js';
import { type Delivered, deliverSingle, type Producer } from '../output/deliver.js';
import { defaultTempParent } from '../output/names.js';
import type { Delivery } from '../output/options.js';
import { type CatInputs, catRequestOf } from './inputs.js';
import type { CatSettings, CatTuning, CheckedCat } from './options.js';
import { produce, seedOf } from './pipeline.js';
import { catStreamKind, planStream } from './stream-kind.js';
import type { CatTotals } from './totals.js';

/** What a run wrote and counted, and its seed. The run fills it in. */
export interface CatOutcome extends Delivered<CatTotals> {
  seed: number | null;
}

/** One call of `cat`, checked, with its inputs found. */
interface CatCall extends Delivery {
  inputs: CatInputs;
  stages: CatSettings;
  tuning: CatTuning;
  options: CheckedCat;
  outcome: CatOutcome;
}

function announceSeed(seed: number, { stages, options, outcome }: CatCall): void {
  if (stages.shuffle === undefined) return;
  outcome.seed = seed;
  if (options.seed === undefined) options.onNotice?.(`shuffling with --seed ${seed}`);
}

async function showKeys(
  producer: Producer<CatTotals>,
  temp: TempFolder,
  options: CheckedCat,
  outcome: CatOutcome,
): Promise<void> {
  const { samples, labels, totals } = await producer(temp, false);
  for await (const batch of samples) {
    const lines = batch.origins.map(
      (origin, i) => `${fromBytesText(keyAt(batch.bytes, startOf(batch, i)))} ${labels![shardOf(origin)]}`,
    );
    options.onNotice?.(lines.join('\n'));
    release(batch.bytes, 0, batch.ends.at(-1)!);
  }
  outcome.totals = totals;
}

export function catToOne(call: CatCall): Promise<JobReport> {
  const {
    inputs: { source },
    output,
    stages,
    tuning,
    options,
    outcome,
  } = call;
  const seed = stages.seed ?? drawSeed();
  announceSeed(seed, call);
  const producer: Producer<CatTotals> = (temp) =>
    produce({ source, stages, seed, tuning, control: options }, temp, false);
  if (!options.dummy) return deliverSingle(producer, output, options, (delivered) => Object.assign(outcome, delivered));
  const temp = new TempFolder(tuning.tmpDir ?? defaultTempParent(output));
  return reportOnce(output.label, options, () => showKeys(producer, temp, options, outcome)).finally(() =>
    temp.remove(),
  );
}

export async function catToShards(call: CatCall, folder: string, executor: Executor): Promise<JobReport> {
  const { inputs, output, split, stages, tuning, options, outcome } = call;
  const settings: CatSettings = { ...stages, ...split };
  const splitsOf = (some: unknown): string => Object.keys((some as CatSettings).split ?? {}).join();
  const planned = openJob(folder)?.plan;
  if (planned && splitsOf(planned.settings) !== splitsOf(settings))
    throw new RefusedError(
      `the output has the splits ${splitsOf(planned.settings)}, which would overlap with the new ones; remove their shards and ${folder}, or choose another output`,
    );
  // Naming the seed that the job drew is no change of settings.
  if (!options.overwrite && settings.seed === planned?.seed) settings.seed = undefined;
  const drawsSeed = settings.shuffle !== undefined && settings.seed === undefined;
  const spec = {
    output: output.label,
    settings,
    drawsSeed,
    needsStdin: inputs.needsStdin,
    inputs: catRequestOf(options),
  };
  const request = {
    folder,
    executor,
    tuning,
    onStart: (job: Job<CatSettings>): void => announceSeed(seedOf(job), call),
  };
  const phased = await import('./phased-kind.js');
  const work = phased.workFolder(folder, output, tuning.tmpDir);
  if (executor.at !== 'here') {
    phased.refuseUnsharable(inputs, stages);
    const tasks = tasksFor(folder, executor, phased.usefulTasks(inputs));
    const phases = phased.planPhases(inputs, output, work, tasks);
    return runJob(
      {
        ...request,
        executor: { ...executor, tasks },
        kind: phased.catPhasedKind,
        spec: { ...spec, phases },
        onResult: (item, result) => Object.assign(outcome, phased.resultOf('finish', item, result)),
      },
      options,
    );
  }
  const phases = planStream(inputs, output);
  const report = await runJob(
    {
      ...request,
      kind: catStreamKind,
      spec: { ...spec, phases },
      onResult: (_, result) => Object.assign(outcome, result),
    },
    options,
  );
  if (report.ok && !report.dryRun) await removeTree(work); // from an earlier attempt on a cluster
  return report;
}
