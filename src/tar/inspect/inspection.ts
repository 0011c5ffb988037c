// Looks at each shard apart and then at all the findings, as `verify` and `index` do. Here that is quick and keeps no
// records. Split into tasks, it is a job of two phases.
import { FILE_CONCURRENCY, mapLimited, usableCores } from '../../io/concurrency.js';
import type { Control } from '../../io/control.js';
import { describeError, listSome, RefusedError } from '../../io/errors.js';
import { canListAgain, type InputRequest, requestOf } from '../../io/inputs.js';
import { locate } from '../../io/locations/index.js';
import { chooseExecutor, isSplit } from '../../job/run/executor.js';
import { reportWithoutJob } from '../../job/run/report.js';
import type { Claimant } from '../../job/run/results.js';
import { runJob } from '../../job/run/run.js';
import { readResults } from '../../job/run/survey.js';
import { chooseJobFolder, shortHash } from '../../job/store/folder.js';
import { readLaunch } from '../../job/store/launch.js';
import { readPhase } from '../../job/store/plan.js';
import type { Failure, Item, JobKind, JobReport, KindTypes, Tuning } from '../../job/types.js';
import type { EACH_SHARD, INDEX, VERIFY } from '../../options/commands/inspect.js';
import type { Checked, Settings } from '../../options/table.js';
import type { Shard } from '../batch/reader.js';
import { findShards } from '../inputs.js';

type EachShardOptions = Checked<typeof EACH_SHARD> & Control;
type InspectionSettings = { allowUnterminated: boolean } & Settings<
  (typeof VERIFY)['options'] & (typeof INDEX)['options']
>;

/** What an inspection is asked to do. */
interface Assignment {
  output: string;
  settings: InspectionSettings;
}

interface Conclusion extends Assignment {
  shards: readonly Shard[];
  inputs: InputRequest | undefined;
  control: Control;
  /** The job's claim on the output, if this runs as a job. */
  claimant?: Claimant;
  warn: (warning: Failure) => void;
}

interface Inspection<Finding> {
  name: string;
  /** Reads every shard again, even one that an earlier run found sound. */
  readsAll?: boolean;
  /** Refuses shards that it cannot take. */
  checkShards?(shards: readonly Shard[], assignment: Assignment): void;
  start(
    assignment: Assignment,
    control: Control,
  ): { look(shard: Shard, claimant?: Claimant): Promise<Finding>; close?(): Promise<void> };
  /** What is wrong with one shard. */
  problemsOf?(finding: Finding): string[];
  /** Gives what is wrong with the shards as a set. It is called only if `look` never threw. */
  conclude(findings: Finding[], conclusion: Conclusion): Promise<Failure[]>;
  /** Whether what was written for a finding is still there, or with null, what `conclude` wrote. */
  isIntact?(finding: Finding | null, assignment: Assignment): Promise<boolean>;
}

interface InspectionTypes<Finding> extends KindTypes {
  settings: InspectionSettings;
  /** The item with no shard is the conclusion, and has no finding. */
  data: Shard | undefined;
  result: Finding | null;
  /** `retry` turns `readsAll` off, so that it goes on where the last run stopped. */
  tuning: { readsAll: boolean };
  inputs: InputRequest;
}

export type InspectionKind<Finding> = JobKind<InspectionTypes<Finding>> & { inspection: Inspection<Finding> };

const shardsAtOnce = ({ workers }: Tuning): number => workers ?? 2 * usableCores();

async function planInspection(shards: readonly Shard[]): Promise<Item<Shard | undefined>[][]> {
  const distinct = [...new Map(shards.map((shard) => [shard.label, shard])).values()];
  if (distinct.length < new Set(shards.map(({ name }) => name)).size)
    throw new RefusedError('some inputs differ only in their hidden parts, so tasks could not tell them apart');
  const items = await mapLimited(distinct, FILE_CONCURRENCY, async (shard) => {
    const location = locate(shard.name);
    if (location.isStdio) throw new RefusedError('tasks cannot share stdin; name the shards');
    const info = await location.info().catch(() => undefined); // reading it will say what is wrong
    return { id: shard.label, source: shard.label, version: info?.version ?? '', cost: info?.size ?? 1, data: shard };
  });
  const version = items.some((item) => item.version === '') ? '' : shortHash(JSON.stringify(items));
  return [items, [{ id: ' all', source: 'all shards together', version, cost: 1, data: undefined }]];
}

const shardsIn = (items: readonly Item<Shard | undefined>[]): Shard[] =>
  items.flatMap(({ data }) => data ?? []).sort((a, b) => a.index - b.index);

export function inspectionKind<Finding>(inspection: Inspection<Finding>): InspectionKind<Finding> {
  return {
    inspection,
    name: inspection.name,
    unit: 'steps',
    async versionOf({ data: shard, version }, { job }) {
      if (shard) return (await locate(shard.name).info())?.version;
      const hasChanged = async (item: Item<Shard>): Promise<boolean> =>
        ((await locate(item.data.name).info())?.version ?? '') !== item.version;
      const isChanged = await mapLimited(readPhase<Shard>(job, 0), FILE_CONCURRENCY, hasChanged);
      return isChanged.includes(true) ? 'changed' : version;
    },
    async replan([planned], request, { job }) {
      const shards = request && (await canListAgain(request)) ? (await findShards(request)).flat() : shardsIn(planned);
      inspection.checkShards?.(shards, job.plan);
      return planInspection(shards);
    },
    retune: (earlier) => ({ ...earlier, readsAll: false }),
    mustRepeat: ({ version }, _, { tuning }) => version === '' || tuning.readsAll === true,
    isIntact: (_, finding, { job }) => inspection.isIntact?.(finding, job.plan) ?? true,
    start(run) {
      const { plan, folder } = run.job;
      const looker = inspection.start(plan, run);
      return {
        concurrency: shardsAtOnce(run.tuning),
        async run({ data: shard }, workspace) {
          if (shard) {
            const finding = await looker.look(shard, workspace);
            const problems = inspection.problemsOf?.(finding) ?? [];
            if (problems.length > 0) throw new Error(problems.join('; '));
            return { result: finding };
          }
          const results = await readResults<Shard, Finding>(run, 0);
          const findings = results.map(({ result }) => result);
          const failures = await inspection.conclude(findings, {
            ...plan,
            shards: results.map(({ item }) => item.data),
            inputs: readLaunch(folder).inputs as InputRequest | undefined,
            control: run,
            claimant: workspace,
            warn: ({ source, cause }) => run.onNotice?.(`warning: ${source}: ${cause}`),
          });
          const lines = failures.map(({ source, cause }) => `${source}: ${cause}`);
          if (lines.length > 0) throw new Error(lines[0] + listSome(lines.slice(1), 1000));
          return { result: null };
        },
        close: async () => looker.close?.(),
      };
    },
  };
}

/** In a job, warnings are notices of the last task, and are not listed here. */
interface Inspected<Finding> {
  report: JobReport;
  findings: Finding[];
  warnings: Failure[];
}

async function inspectHere<Finding>(
  inspection: Inspection<Finding>,
  shards: readonly Shard[],
  assignment: Assignment,
  options: EachShardOptions,
): Promise<Inspected<Finding>> {
  const started = performance.now();
  const { signal, dryRun = false } = options;
  const looker = inspection.start(assignment, options);
  const items = { total: shards.length, done: 0, alreadyDone: 0, failed: 0 };
  const looks = await mapLimited(dryRun ? [] : shards, shardsAtOnce(options), async (shard) => {
    const look = await looker.look(shard).then(
      (finding) => ({ found: [finding], causes: inspection.problemsOf?.(finding) ?? [] }),
      (error: unknown) => ({ found: [], causes: [describeError(error)] }),
    );
    signal?.throwIfAborted();
    items[look.causes.length > 0 ? 'failed' : 'done']++;
    options.onProgress?.({ unit: 'shards', ...items });
    return look;
  }).finally(() => looker.close?.());
  const findings = looks.flatMap(({ found }) => found);
  const warnings: Failure[] = [];
  const warn = (warning: Failure): void => void warnings.push(warning);
  const conclusion = { ...assignment, shards, inputs: requestOf(options), control: options, warn };
  const own = looks.flatMap(({ causes }, i) => causes.map((cause) => ({ source: shards[i].label, cause })));
  const failures =
    findings.length === shards.length ? [...own, ...(await inspection.conclude(findings, conclusion))] : own;
  return { report: reportWithoutJob(assignment.output, started, { dryRun, items, failures }), findings, warnings };
}

export async function inspectShards<Finding>(
  kind: InspectionKind<Finding>,
  shards: readonly Shard[],
  { output, settings: flags }: { output: string; settings: Omit<InspectionSettings, 'allowUnterminated'> },
  options: EachShardOptions,
): Promise<Inspected<Finding>> {
  const { inspection } = kind;
  const assignment = { output, settings: { allowUnterminated: options.allowUnterminated ?? false, ...flags } };
  inspection.checkShards?.(shards, assignment);
  const executor = chooseExecutor(options, { cpusPerTask: 2 });
  if (!isSplit(executor)) return inspectHere(inspection, shards, assignment, options);
  const findings: Finding[] = [];
  const spec = { ...assignment, phases: await planInspection(shards), inputs: requestOf(options) };
  const onResult = (_: unknown, finding: Finding | null): unknown => finding && findings.push(finding);
  const folder = chooseJobFolder(kind, output, options);
  const tuning = { readsAll: inspection.readsAll ?? false };
  return { report: await runJob({ kind, folder, executor, spec, tuning, onResult }, options), findings, warnings: [] };
}
