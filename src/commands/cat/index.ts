import { removeTree } from '../../io/files.js';
import { TempFolder } from '../../io/temp-folder.js';
import { chooseJobFolder } from '../../job/folder.js';
import { drawSeed, openJob } from '../../job/plan.js';
import { tasksFor } from '../../job/run.js';
import type { Item, Job, JobReport } from '../../job/types.js';
import { chooseVenue, refuseCluster, type Venue } from '../../job/venue.js';
import { keyAt, release, shardOf, startOf } from '../../tar/batch.js';
import { fromBytesText } from '../../tar/header.js';
import {
  checkDelivery,
  type Delivered,
  deliverSingle,
  type Producer,
  reportOnce,
  runShardJob,
  type Delivery,
  streamItem,
  sumShards,
  type WriteReport,
} from '../shards/deliver.js';
import { defaultTempParent, type Output, refuseOutputAmongInputs } from '../shards/output.js';
import { type CatOptions, type CatSettings, type CatTuning, checkCatTuning } from './options.js';
import { type CatTotals, newTotals, produce } from './pipeline.js';
import { type CatInputs, checkTempSpace, findCatInputs } from './prepare.js';
import { catStream, seedOf } from './stream.js';

export interface CatReport extends WriteReport, CatTotals {
  /** Null without a shuffle. */
  seed: number | null;
}

/** What a run finds out on the way. */
interface Findings extends Delivered<CatTotals> {
  seed: number | null;
}

function announceSeed(seed: number, inputs: CatInputs, options: CatOptions, findings: Findings): void {
  if (inputs.stages.shuffle === undefined) return;
  findings.seed = seed;
  if (options.seed === undefined) options.onNotice?.(`shuffling with --seed ${seed}`);
}

async function showKeys(
  producer: Producer<CatTotals>,
  temp: TempFolder,
  options: CatOptions,
  findings: Findings,
): Promise<void> {
  const { samples, labels, totals } = await producer(temp, false);
  for await (const batch of samples) {
    const lines = batch.origins.map(
      (origin, i) => `${fromBytesText(keyAt(batch.bytes, startOf(batch, i)))} ${labels![shardOf(origin)]}`,
    );
    options.onNotice?.(lines.join('\n'));
    release(batch.bytes, 0, batch.ends.at(-1)!);
  }
  findings.totals = totals;
}

function catToOne(
  inputs: CatInputs,
  output: Output,
  tuning: CatTuning,
  options: CatOptions,
  findings: Findings,
): Promise<JobReport> {
  const { source, stages } = inputs;
  const seed = stages.seed ?? drawSeed();
  announceSeed(seed, inputs, options, findings);
  const producer: Producer<CatTotals> = (temp) =>
    produce({ source, stages, seed, tuning, control: options }, temp, false);
  if (!options.dummy)
    return deliverSingle(producer, output, options, (delivered) => Object.assign(findings, delivered));
  const temp = new TempFolder(tuning.tmpDir ?? defaultTempParent(output));
  return reportOnce(output.label, options, () => showKeys(producer, temp, options, findings)).finally(() =>
    temp.remove(),
  );
}

async function catToShards(
  inputs: CatInputs,
  { output, split }: Delivery,
  venue: Venue,
  tuning: CatTuning,
  options: CatOptions,
  findings: Findings,
): Promise<JobReport> {
  const folder = chooseJobFolder({ kind: 'cat', output: output.label }, options);
  const settings: CatSettings = { ...inputs.stages, ...split };
  // Naming the seed that the job drew is no change of settings.
  if (!options.overwrite && settings.seed === openJob(folder)?.plan.seed) settings.seed = undefined;
  const drawsSeed = settings.shuffle !== undefined && settings.seed === undefined;
  const spec = { kind: 'cat', output: output.label, settings, drawsSeed, needsStdin: inputs.needsStdin };
  const onStart = (job: Job): void => announceSeed(seedOf(job as Job<CatSettings>), inputs, options, findings);
  const onResult = ({ id }: Item, result: object): void => {
    if (/^(stream|finish)/.test(id)) Object.assign(findings, result);
  };
  const request = { folder, venue, tuning, onStart, onResult };
  const { catInStages, stagesFor, workFolder } = await import('./staged.js');
  const work = workFolder(folder, output, tuning.tmpDir);
  if (venue.at !== 'here') {
    const stages = stagesFor(inputs, output, work, tasksFor(folder, venue));
    return runShardJob({ ...request, spec: { ...spec, stages }, kind: catInStages }, output, options);
  }
  const item = streamItem({ output, source: inputs.source, inputStamp: inputs.areFiles ? inputs.stamp : undefined });
  const report = await runShardJob(
    { ...request, spec: { ...spec, stages: [[item]] }, kind: catStream },
    output,
    options,
  );
  if (report.ok && !report.dryRun) await removeTree(work); // from an earlier attempt on a cluster
  return report;
}

const NO_OUTPUT: Output = { name: '-', label: '-', isPattern: false };

/** Reads WebDataset shards; chooses, orders or shuffles their samples; and writes one archive or numbered shards. */
export async function cat(options: CatOptions): Promise<CatReport> {
  const tuning = checkCatTuning(options);
  const delivery = options.dummy ? { output: NO_OUTPUT, split: {} } : checkDelivery(options);
  const { output } = delivery;
  const venue = chooseVenue(options, { cpusPerTask: 2 });
  if (!output.isPattern) refuseCluster(venue);
  const inputs = await findCatInputs(options);
  if (!options.dummy)
    refuseOutputAmongInputs(
      output,
      inputs.source.groups.flat().map(({ name }) => name),
    );
  checkTempSpace(inputs, tuning, tuning.tmpDir ?? defaultTempParent(output), options.shards !== undefined);
  const findings: Findings = { shards: [], totals: newTotals(), seed: null };
  const report = await (output.isPattern
    ? catToShards(inputs, delivery, venue, tuning, options, findings)
    : catToOne(inputs, output, tuning, options, findings));
  const { shards, totals, seed } = findings;
  const written = sumShards(shards);
  if (shards.length > 0 && written.samples === 0 && options.count !== 0)
    options.onNotice?.('warning: no sample was chosen, so the archive is empty');
  else if (shards.length > 0 && written.samples < (options.count ?? 0)) {
    options.onNotice?.(`--count is ${options.count}, and there are only ${written.samples} samples`);
  }
  // Only the flag makes a gap acceptable, so a rerun without it does not call a part the whole.
  const hasGaps = totals.damaged.length > 0 && options.onError !== 'skip';
  return { ...report, ok: report.ok && !hasGaps, ...written, seed, ...totals };
}
