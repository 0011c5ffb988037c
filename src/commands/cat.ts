import { countOf } from '../io/counts.js';
import { locate } from '../io/locations/index.js';
import { type WithStreams, withStreams } from '../io/locations/stream.js';
import { chooseExecutor, refuseCluster } from '../job/run/executor.js';
import { chooseJobFolder } from '../job/store/folder.js';
import { CAT } from '../options/commands/cat.js';
import { checkOptions } from '../options/table.js';
import { catRequestOf, checkTempSpace, findCatInputs, shardNamesOf } from '../tar/cat/inputs.js';
import { type CatOptions, checkHoldOut, checkStages, tuningOf } from '../tar/cat/options.js';
import { catToOne, catToShards, type CatOutcome } from '../tar/cat/run.js';
import { catStreamKind } from '../tar/cat/stream-kind.js';
import { type CatTotals, newTotals } from '../tar/cat/totals.js';
import { defaultTempParent, type Output, refuseOutputAmongInputs } from '../tar/output/names.js';
import { checkDelivery } from '../tar/output/options.js';
import { sumShards, type WriteReport } from '../tar/output/written.js';

export interface CatReport extends WriteReport, CatTotals {
  /** Null without a shuffle. */
  seed: number | null;
  /** The number of samples in each split, under `split`. */
  splits?: Record<string, number>;
}

const NO_OUTPUT: Output = { name: '-', label: '-', isPattern: false };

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
  const inputs = await findCatInputs(
    catRequestOf(options),
    stages,
    folder === undefined ? undefined : { folder, output },
  );
  if (!options.dummy) await refuseOutputAmongInputs(output, shardNamesOf(inputs.source));
  checkTempSpace(inputs, stages, tuning, tuning.tmpDir ?? defaultTempParent(output), options.shards !== undefined);
  const outcome: CatOutcome = { shards: [], totals: newTotals(), seed: null };
  const call = { ...delivery, inputs, stages, tuning, options, outcome };
  const report = await (folder === undefined ? catToOne(call) : catToShards(call, folder, executor));
  const { shards, totals, seed } = outcome;
  const written = sumShards(shards);
  if (shards.length > 0 && written.samples === 0 && options.count !== 0)
    options.onNotice?.('warning: no sample was chosen, so the archive is empty');
  else if (shards.length > 0 && written.samples < (options.count ?? 0)) {
    options.onNotice?.(`--count is ${options.count}, and the inputs give only ${countOf(written.samples, 'samples')}`);
  }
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
