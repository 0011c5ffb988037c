// Looks at each shard apart and then at all the findings, as `verify` and `index` do. Here that is quick and keeps no
// records. Split into tasks, it is a job of two stages.
import { stat } from 'node:fs/promises';
import { wholeNumber } from '../../io/checks.js';
import { FILE_CONCURRENCY, mapLimited, usableCores } from '../../io/concurrency.js';
import type { Control } from '../../io/control.js';
import { describeError, listSome, RefusedError } from '../../io/errors.js';
import { fileStamp } from '../../io/files.js';
import { isFileName } from '../../io/source.js';
import { chooseJobFolder, shortHash } from '../../job/folder.js';
import { reportWithoutJob } from '../../job/report.js';
import { runJob } from '../../job/run.js';
import { readResults } from '../../job/survey.js';
import type { Failure, Item, JobKind, JobOptions, JobReport } from '../../job/types.js';
import { chooseVenue, type ClusterOptions, isSplit } from '../../job/venue.js';
import type { InspectSettings } from '../../tar/inspect.js';
import type { Shard } from '../../tar/reader.js';
import type { ShardInputOptions } from './inputs.js';

/** `workers` is the number of shards at a time. Default: twice the usable cores. */
export type EachShardOptions = ShardInputOptions & Omit<JobOptions, 'fsync'> & ClusterOptions;

export interface Inspection<Finding> {
  kind: string;
  look(shard: Shard, settings: InspectSettings): Promise<Finding>;
  /** What is wrong with one shard. */
  problemsOf?(finding: Finding): string[];
  /** Gives what is wrong with them all together. It is called only if `look` never threw. */
  conclude(findings: Finding[], output: string, control: Control): Failure[];
  /** Whether what `conclude` wrote is still there. */
  isConcluded?(output: string): boolean;
}

export interface InspectionSettings {
  allowUnterminated: boolean;
}

const shardsAtOnce = (workers: number | undefined): number =>
  wholeNumber('--workers', workers, 1, 1024) ?? 2 * usableCores();

/** The item with no shard is the conclusion. */
export function inspectionKind<Finding>(
  inspection: Inspection<Finding>,
): JobKind<InspectionSettings, Shard, Finding | null> {
  return {
    unit: 'steps',
    isIntact: ({ plan }, { data }) => data !== undefined || (inspection.isConcluded?.(plan.output) ?? true),
    start: (job, { workers }, control) => ({
      concurrency: shardsAtOnce(workers),
      async run({ data: shard }) {
        if (shard) {
          const finding = await inspection.look(shard, { ...job.plan.settings, signal: control.signal });
          const problems = inspection.problemsOf?.(finding) ?? [];
          if (problems.length > 0) throw new Error(problems.join('; '));
          return { result: finding };
        }
        const findings = (await readResults<Shard, Finding>(job, 0)).map(({ result }) => result);
        const failures = inspection
          .conclude(findings, job.plan.output, control)
          .map(({ source, cause }) => `${source}: ${cause}`);
        if (failures.length > 0) throw new Error(failures[0] + listSome(failures.slice(1), 1000));
        return { result: null };
      },
    }),
  };
}

async function itemFor(shard: Shard): Promise<Item<Shard>> {
  if (shard.name === '-') throw new RefusedError('tasks cannot share stdin; name the shards');
  const stats = isFileName(shard.name) ? await stat(shard.name) : undefined;
  return {
    id: shard.label,
    source: shard.label,
    stamp: stats ? fileStamp(stats) : '',
    cost: stats?.size ?? 1,
    data: shard,
  };
}

async function inspectHere<Finding>(
  inspection: Inspection<Finding>,
  shards: readonly Shard[],
  output: string,
  options: EachShardOptions,
  findings: Finding[],
): Promise<JobReport> {
  const started = performance.now();
  const { signal, allowUnterminated = false, dryRun = false } = options;
  const items = { total: shards.length, done: 0, alreadyDone: 0, failed: 0 };
  const looks = await mapLimited(dryRun ? [] : shards, shardsAtOnce(options.workers), async (shard) => {
    const look = await inspection.look(shard, { allowUnterminated, signal }).then(
      (finding) => ({ found: [finding], causes: inspection.problemsOf?.(finding) ?? [] }),
      (error: unknown) => ({ found: [], causes: [describeError(error)] }),
    );
    signal?.throwIfAborted();
    items[look.causes.length > 0 ? 'failed' : 'done']++;
    options.onProgress?.({ unit: 'shards', ...items });
    return look;
  });
  for (const { found } of looks) findings.push(...found);
  const own = looks.flatMap(({ causes }, i) => causes.map((cause) => ({ source: shards[i].label, cause })));
  const failures =
    findings.length === shards.length ? [...own, ...inspection.conclude(findings, output, options)] : own;
  return reportWithoutJob(output, started, { dryRun, items, failures });
}

export async function inspectShards<Finding>(
  inspection: Inspection<Finding>,
  shards: readonly Shard[],
  output: string,
  options: EachShardOptions,
): Promise<{ report: JobReport; findings: Finding[] }> {
  const findings: Finding[] = [];
  const venue = chooseVenue(options, { cpusPerTask: 2 });
  if (!isSplit(venue)) return { report: await inspectHere(inspection, shards, output, options, findings), findings };
  const items = await mapLimited(
    [...new Map(shards.map((shard) => [shard.label, shard])).values()],
    FILE_CONCURRENCY,
    itemFor,
  );
  if (items.length < new Set(shards.map(({ name }) => name)).size)
    throw new RefusedError('some inputs differ only in their hidden parts, so tasks could not tell them apart');
  const conclusion = { id: ' all', source: 'all shards together', stamp: shortHash(JSON.stringify(items)), cost: 1 };
  const spec = {
    kind: inspection.kind,
    output,
    settings: { allowUnterminated: options.allowUnterminated ?? false },
    stages: [items, [conclusion]],
  };
  const onResult = (_: unknown, finding: Finding | null): void => {
    if (finding) findings.push(finding);
  };
  const report = await runJob(
    { folder: chooseJobFolder(spec, options), venue, spec, kind: inspectionKind(inspection), onResult },
    options,
  );
  return { report, findings };
}
