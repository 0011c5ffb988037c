import { stillSettingsOf } from '../image/settings.js';
import { countOf } from '../io/counts.js';
import { RefusedError } from '../io/errors.js';
import { removeTree } from '../io/fs/files.js';
import { TempFolder } from '../io/fs/temp-folder.js';
import { locate } from '../io/locations/index.js';
import { type WithStreams, withStreams } from '../io/locations/stream.js';
import { chooseExecutor, type Executor, refuseCluster } from '../job/run/executor.js';
import { reportOnce } from '../job/run/report.js';
import { runJob, tasksFor } from '../job/run/run.js';
import { announceSeed, seedSetting } from '../job/run/seed.js';
import { chooseJobFolder } from '../job/store/folder.js';
import { openJob } from '../job/store/open.js';
import { drawSeed } from '../job/store/plan.js';
import type { Item, Job, JobReport } from '../job/types.js';
import { CAT } from '../options/commands/cat.js';
import { checkOptions } from '../options/table.js';
import { keyOf, release, shardOf } from '../tar/batch/batch.js';
import { refuseIfAttachedAreGone } from '../tar/cat/attached-files.js';
import { type CatInputs, catRequestOf, checkTempSpace, findCatInputs, shardNamesOf } from '../tar/cat/inputs.js';
import {
  type CatOptions,
  type CatSettings,
  type CatTuning,
  type CheckedCat,
  checkHoldOut,
  checkStages,
  tuningOf,
} from '../tar/cat/options.js';
import { produce, seedOf } from '../tar/cat/pipeline.js';
import { spreadOf } from '../tar/cat/spread.js';
import type { CatPhasesTypes, Step } from '../tar/cat/steps.js';
import { catStreamKind, planStream } from '../tar/cat/stream-kind.js';
import { fromBytesText } from '../tar/format/header.js';
import { type Delivered, deliverSingle, type Producer, type Production } from '../tar/output/deliver.js';
import { defaultTempParent, type Output, refuseOutputAmongInputs } from '../tar/output/names.js';
import { checkDelivery, type Delivery } from '../tar/output/options.js';
import { refuseOtherSplits } from '../tar/output/other-splits.js';
import { sumShards, type WriteReport } from '../tar/output/written.js';
import { type CatTotals, newTotals } from '../tar/totals.js';
import { refuseUnfinishedAttachments } from './attached-jobs.js';

export interface CatReport extends WriteReport, CatTotals {
  /** Null without a shuffle. */
  seed: number | null;
  /** The number of samples in each split, under `split`. */
  splits?: Record<string, number>;
}

const NO_OUTPUT: Output = { name: '-', label: '-', isPattern: false };

/** One call of `cat`, checked, with its inputs found. */
interface CatCall extends Delivery {
  inputs: CatInputs;
  stages: CatSettings;
  tuning: CatTuning;
  options: CheckedCat;
  /** What the run wrote and counted, and its seed. The run fills it in. */
  outcome: Delivered<CatTotals> & { seed: number | null };
}

function noteSeed(seed: number, { stages, options, outcome }: CatCall): void {
  if (stages.shuffle !== undefined) outcome.seed = announceSeed(seed, options);
}

async function showKeys({ samples, labels, totals }: Production<CatTotals>, call: CatCall): Promise<void> {
  for await (const batch of samples) {
    const lines = batch.origins.map((origin, i) => `${fromBytesText(keyOf(batch, i))} ${labels![shardOf(origin)]}`);
    call.options.onNotice?.(lines.join('\n'));
    release(batch.bytes, 0, batch.ends.at(-1)!);
  }
  call.outcome.totals = totals;
}

function catToOne(call: CatCall): Promise<JobReport> {
  const { inputs, output, stages, tuning, options, outcome } = call;
  const seed = stages.seed ?? drawSeed();
  noteSeed(seed, call);
  const work = { source: inputs.source, stages, seed, tuning, control: options };
  const producer: Producer<CatTotals> = (temp) => produce(work, temp, false);
  if (!options.dummy) return deliverSingle(producer, output, options, (delivered) => Object.assign(outcome, delivered));
  const temp = new TempFolder(tuning.tmpDir ?? defaultTempParent(output));
  const show = async (): Promise<void> => showKeys(await producer(temp, false), call);
  return reportOnce(output.label, options, show).finally(() => temp.remove());
}

function refuseOtherSplitNames(folder: string, settings: Pick<CatSettings, 'split'>): void {
  const splitsOf = (some: unknown): string => Object.keys((some as CatSettings).split ?? {}).join();
  const planned = openJob(folder)?.plan;
  if (planned && splitsOf(planned.settings) !== splitsOf(settings))
    throw new RefusedError(
      `the output has the splits ${splitsOf(planned.settings)}, which would overlap with the new ones; remove their shards and ${folder}, or choose another output`,
    );
}

async function catToShards(call: CatCall, folder: string, executor: Executor): Promise<JobReport> {
  const { inputs, output, split, stages, tuning, options, outcome } = call;
  const settings: CatSettings = { ...stages, ...split, seed: seedSetting(stages.seed, folder, options.overwrite) };
  if (!options.overwrite) await refuseIfAttachedAreGone(folder, options);
  const drawsSeed = settings.shuffle !== undefined && settings.seed === undefined;
  const { needsStdin } = inputs;
  const spec = { output: output.label, settings, drawsSeed, needsStdin, inputs: catRequestOf(options) };
  const onStart = (job: Job<CatSettings>): void => noteSeed(seedOf(job), call);
  const request = { folder, executor, tuning, onStart };
  const phased = await import('../tar/cat/phased-kind.js');
  const work = phased.workFolder(folder, output, tuning.tmpDir);
  if (executor.at !== 'here') {
    phased.refuseUnsharable(inputs, stages);
    const tasks = tasksFor(folder, executor, phased.usefulTasks(inputs));
    const job = {
      kind: phased.catPhasedKind,
      spec: { ...spec, phases: phased.planPhases(inputs, output, work, tasks) },
    };
    const onResult = (item: Item<Step>, result: CatPhasesTypes['result']): unknown =>
      Object.assign(outcome, phased.resultOf('finish', item, result));
    return runJob({ ...request, ...job, executor: { ...executor, tasks }, onResult }, options);
  }
  const job = { kind: catStreamKind, spec: { ...spec, phases: planStream(inputs, output) } };
  const report = await runJob({ ...request, ...job, onResult: (_, result) => Object.assign(outcome, result) }, options);
  if (report.ok && !report.dryRun) await removeTree(work); // from an earlier attempt on a cluster
  return report;
}

/** Reads WebDataset shards; chooses, orders or shuffles their samples; and writes one archive or numbered shards. */
export function cat(options: WithStreams<CatOptions>): Promise<CatReport> {
  return withStreams(options, catShards);
}

async function catShards(given: CatOptions): Promise<CatReport> {
  const options = checkOptions(CAT, given);
  const tuning = tuningOf(options);
  const holdOut = checkHoldOut(options);
  const splitNames = holdOut.split && Object.keys(holdOut.split);
  const delivery = options.dummy ? { output: NO_OUTPUT, split: {} } : checkDelivery(options, splitNames);
  const { output } = delivery;
  const executor = chooseExecutor(options, { cpusPerTask: 2 });
  if (!output.isPattern) refuseCluster(executor);
  const stages = { ...checkStages(options), ...holdOut };
  const folder = output.isPattern ? chooseJobFolder(catStreamKind, output.label, options) : undefined;
  const job = folder === undefined ? undefined : { folder, output };
  const inputs = await findCatInputs(catRequestOf(options), stages, tuning, job);
  await refuseUnfinishedAttachments(stages, options.signal);
  if (!options.dummy) await refuseOutputAmongInputs(output, shardNamesOf(inputs.source));
  if (folder !== undefined) refuseOtherSplitNames(folder, stages);
  await refuseOtherSplits(output, shardNamesOf(inputs.source));
  const settings = { ...stages, ...delivery.split };
  const tempParent = tuning.tmpDir ?? defaultTempParent(output);
  try {
    checkTempSpace(inputs, { ...settings, ...tuning }, tempParent);
  } catch (shortage) {
    // Phases may need no copy, and are chosen only if there is room for them.
    const isLocalJob = folder !== undefined && executor.at === 'here';
    if (!isLocalJob || !(await spreadOf(() => inputs, settings, tuning, output.label, tempParent))) throw shortage;
  }
  if (output.isPattern && stillSettingsOf(stages))
    await (await import('../tar/stages/boxes-ahead.js')).refuseUnnamedBoxes(inputs, stages, options);
  const outcome: CatCall['outcome'] = { shards: [], totals: newTotals(), seed: null };
  const call = { ...delivery, inputs, stages, tuning, options, outcome };
  const report = await (folder === undefined ? catToOne(call) : catToShards(call, folder, executor));
  const { shards, totals, seed } = outcome;
  const written = sumShards(shards);
  if (shards.length > 0 && written.samples === 0 && options.count !== 0)
    options.onNotice?.('warning: no sample was chosen, so the archive is empty');
  else if (shards.length > 0 && written.samples < (options.count ?? 0))
    options.onNotice?.(`--count is ${options.count}, and the inputs give only ${countOf(written.samples, 'samples')}`);
  const whole = { ...report, ...written, seed, ...newTotals(), ...totals };
  if (!splitNames) return whole;
  const counts = splitNames.map(
    (name) => [name, sumShards(shards.filter(({ split }) => split === name)).samples] as const,
  );
  for (const [name, count] of shards.length > 0 ? counts : [])
    if (count === 0) options.onNotice?.(`warning: no sample fell to the split ${name}, so it has no shard`);
  return {
    ...whole,
    output: locate(output.name).isPlace() ? locate(options.output).name : report.output,
    splits: Object.fromEntries(counts),
  };
}
