import { RefusedError } from '../io/errors.js';
import { removeTree } from '../io/files.js';
import { isPlaceName, locate } from '../io/locations/index.js';
import { TempFolder } from '../io/temp-folder.js';
import { type WithStreams, withStreams } from '../io/locations/stream.js';
import { chooseExecutor, type Executor, refuseCluster } from '../job/executor.js';
import { chooseJobFolder } from '../job/folder.js';
import { drawSeed, openJob } from '../job/plan.js';
import { reportOnce } from '../job/report.js';
import { runJob, tasksFor } from '../job/run.js';
import type { Job, JobReport } from '../job/types.js';
import { keyAt, release, shardOf, startOf } from '../tar/batch.js';
import { type CatInputs, catRequestOf, checkTempSpace, findCatInputs } from '../tar/cat/inputs.js';
import {
  type CatOptions,
  type CatSettings,
  type CatTuning,
  checkCatTuning,
  checkHoldOut,
  checkStages,
} from '../tar/cat/options.js';
import { produce, seedOf } from '../tar/cat/pipeline.js';
import { catStreamKind, planStream } from '../tar/cat/stream-kind.js';
import { type CatTotals, newTotals } from '../tar/cat/totals.js';
import { fromBytesText } from '../tar/header.js';
import { type Delivered, deliverSingle, type Producer } from '../tar/output/deliver.js';
import { defaultTempParent, type Output, refuseOutputAmongInputs } from '../tar/output/names.js';
import { checkDelivery, type Delivery } from '../tar/output/options.js';
import { sumShards, type WriteReport } from '../tar/output/written.js';

export interface CatReport extends WriteReport, CatTotals {
  /** Null without a shuffle. */
  seed: number | null;
  /** The samples in each, under `split`. */
  splits?: Record<string, number>;
}

/** What a run finds out on the way. */
interface Findings extends Delivered<CatTotals> {
  seed: number | null;
}

interface Catting extends Delivery {
  inputs: CatInputs;
  stages: CatSettings;
  tuning: CatTuning;
  options: CatOptions;
  findings: Findings;
}

function announceSeed(seed: number, { stages, options, findings }: Catting): void {
  if (stages.shuffle === undefined) return;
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

function catToOne(catting: Catting): Promise<JobReport> {
  const {
    inputs: { source },
    output,
    stages,
    tuning,
    options,
    findings,
  } = catting;
  const seed = stages.seed ?? drawSeed();
  announceSeed(seed, catting);
  const producer: Producer<CatTotals> = (temp) =>
    produce({ source, stages, seed, tuning, control: options }, temp, false);
  if (!options.dummy)
    return deliverSingle(producer, output, options, (delivered) => Object.assign(findings, delivered));
  const temp = new TempFolder(tuning.tmpDir ?? defaultTempParent(output));
  return reportOnce(output.label, options, () => showKeys(producer, temp, options, findings)).finally(() =>
    temp.remove(),
  );
}

async function catToShards(catting: Catting, folder: string, executor: Executor): Promise<JobReport> {
  const { inputs, output, split, stages, tuning, options, findings } = catting;
  const settings: CatSettings = { ...stages, ...split };
  const namesIn = (earlier: unknown): string => Object.keys((earlier as CatSettings).split ?? {}).join();
  const planned = openJob(folder)?.plan.settings;
  if (planned && namesIn(planned) !== namesIn(settings))
    throw new RefusedError(
      `the output has the splits ${namesIn(planned)}, which would overlap with the new ones; remove their shards and ${folder}, or choose another output`,
    );
  // Naming the seed that the job drew is no change of settings.
  if (!options.overwrite && settings.seed === openJob(folder)?.plan.seed) settings.seed = undefined;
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
    onStart: (job: Job<CatSettings>): void => announceSeed(seedOf(job), catting),
  };
  const phased = await import('../tar/cat/phased-kind.js');
  const work = phased.workFolder(folder, output, tuning.tmpDir);
  if (executor.at !== 'here') {
    phased.refuseUnsharable(inputs, stages);
    const phases = phased.planPhases(inputs, output, work, tasksFor(folder, executor));
    return runJob(
      {
        ...request,
        kind: phased.catPhasedKind,
        spec: { ...spec, phases },
        onResult: (item, result) => Object.assign(findings, phased.resultOf('finish', item, result)),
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
      onResult: (_, result) => Object.assign(findings, result),
    },
    options,
  );
  if (report.ok && !report.dryRun) await removeTree(work); // from an earlier attempt on a cluster
  return report;
}

const NO_OUTPUT: Output = { name: '-', label: '-', isPattern: false };

/** Reads WebDataset shards; chooses, orders or shuffles their samples; and writes one archive or numbered shards. */
export function cat(options: WithStreams<CatOptions>): Promise<CatReport> {
  return withStreams(options, catShards);
}

async function catShards(options: CatOptions): Promise<CatReport> {
  const tuning = checkCatTuning(options);
  const holdOut = checkHoldOut(options);
  const splitNames = holdOut.split && Object.keys(holdOut.split);
  const delivery = options.dummy ? { output: NO_OUTPUT, split: {} } : checkDelivery(options, splitNames);
  const { output } = delivery;
  const executor = chooseExecutor(options, { cpusPerTask: 2 });
  if (!output.isPattern) refuseCluster(executor);
  const stages = { ...checkStages(options), ...holdOut };
  const folder = output.isPattern ? chooseJobFolder(catStreamKind, output.label, options) : undefined;
  const inputs = await findCatInputs(
    catRequestOf(options),
    stages,
    folder === undefined ? undefined : { folder, output },
  );
  if (!options.dummy)
    await refuseOutputAmongInputs(
      output,
      inputs.source.groups.flat().map(({ name }) => name),
    );
  checkTempSpace(inputs, stages, tuning, tuning.tmpDir ?? defaultTempParent(output), options.shards !== undefined);
  const findings: Findings = { shards: [], totals: newTotals(), seed: null };
  const catting = { ...delivery, inputs, stages, tuning, options, findings };
  const report = await (folder === undefined ? catToOne(catting) : catToShards(catting, folder, executor));
  const { shards, totals, seed } = findings;
  const written = sumShards(shards);
  if (shards.length > 0 && written.samples === 0 && options.count !== 0)
    options.onNotice?.('warning: no sample was chosen, so the archive is empty');
  else if (shards.length > 0 && written.samples < (options.count ?? 0)) {
    options.onNotice?.(`--count is ${options.count}, and there are only ${written.samples} samples`);
  }
  const whole = { ...report, ...written, seed, ...newTotals(), ...totals };
  if (!splitNames) return whole;
  const counts = splitNames.map(
    (name) => [name, sumShards(shards.filter(({ split }) => split === name)).samples] as const,
  );
  for (const [name, count] of shards.length > 0 ? counts : [])
    if (count === 0) options.onNotice?.(`warning: no sample fell to the split ${name}, so it has no shard`);
  const label = output.splits![0].label;
  return {
    ...whole,
    output: isPlaceName(label) ? locate(options.output!).name : report.output,
    splits: Object.fromEntries(counts),
  };
}
