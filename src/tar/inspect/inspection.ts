// Has an inspector look at each shard, and then conclude. Here that keeps no records. Split into tasks, it is a job of
// two phases.
import { FILE_CONCURRENCY, mapLimited } from '../../io/concurrency.js';
import type { Control } from '../../io/control.js';
import { describeError, listSome, RefusedError } from '../../io/errors.js';
import { canListAgain, type InputRequest, requestOf } from '../../io/inputs.js';
import { locate } from '../../io/locations/index.js';
import { chooseExecutor, isSplit } from '../../job/run/executor.js';
import { reportWithoutJob } from '../../job/run/report.js';
import { runJob } from '../../job/run/run.js';
import { readResults } from '../../job/run/survey.js';
import { chooseJobFolder, shortHash } from '../../job/store/folder.js';
import { readLaunch } from '../../job/store/launch.js';
import { readItems, readPhase } from '../../job/store/plan.js';
import type { Failure, Item, JobKind, JobReport, KindTypes } from '../../job/types.js';
import type { EACH_SHARD } from '../../options/commands/inspect.js';
import type { Checked } from '../../options/table.js';
import type { Shard } from '../batch/reader.js';
import { findShards } from '../inputs.js';
import { type Assignment, type Inspection, type InspectionSettings, startInspector } from './inspector.js';

type EachShardOptions = Checked<typeof EACH_SHARD> & Control;

interface Written {
  written?: string;
}

interface InspectionTypes<Finding> extends KindTypes {
  settings: InspectionSettings;
  /** The item with no shard is the conclusion, and has no finding. */
  data: Shard | undefined;
  result: (Finding & Written) | Written | null;
  /** `retry` turns `readsAll` off, so that it goes on where the last run stopped. */
  tuning: { readsAll: boolean };
  inputs: InputRequest;
}

export type InspectionKind<Finding> = JobKind<InspectionTypes<Finding>> & { inspection: Inspection<Finding> };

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
    async isIntact({ data: shard }, result, { job }) {
      const finding = shard ? (result as Finding) : null;
      if (!((await inspection.isIntact?.(finding, job.plan)) ?? true)) return false;
      return !result?.written || result.written === (await inspection.versionOfWritten?.(finding, job.plan));
    },
    async start(run) {
      const { job, tuning } = run;
      // Tasks are of one size, so one stands for any.
      const share = shardsIn(readItems(job, job.plan.phases[0].tasks - 1) as Item<Shard>[]);
      const inspector = await startInspector(inspection, share, job.plan, run, tuning.workers);
      return {
        ...inspector,
        async run({ data: shard }, claimant) {
          if (shard) {
            const { finding, problems } = await inspector.look(shard, claimant);
            if (problems.length > 0) throw new Error(problems.join('; '));
            return { result: { ...finding, written: await inspection.versionOfWritten?.(finding, job.plan) } };
          }
          const results = await readResults<Shard, Finding>(run, 0);
          const findings = results.map(({ result }) => result);
          const failures = await inspector.conclude(findings, {
            shards: results.map(({ item }) => item.data),
            inputs: readLaunch(job.folder).inputs as InputRequest | undefined,
            claimant,
            warn: ({ source, cause }) => run.onNotice?.(`warning: ${source}: ${cause}`),
          });
          const lines = failures.map(({ source, cause }) => `${source}: ${cause}`);
          if (lines.length > 0) throw new Error(lines[0] + listSome(lines.slice(1), 1000));
          return { result: { written: await inspection.versionOfWritten?.(null, job.plan) } };
        },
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
  const items = { total: shards.length, done: 0, alreadyDone: 0, failed: 0 };
  const wanted = dryRun ? [] : shards;
  const inspector = await startInspector(inspection, wanted, assignment, options, options.workers);
  try {
    const looks = await mapLimited(wanted, inspector.concurrency, async (shard) => {
      const look = await inspector
        .look(shard)
        .catch((error: unknown) => ({ finding: undefined, problems: [describeError(error)] }));
      signal?.throwIfAborted();
      items[look.problems.length > 0 ? 'failed' : 'done']++;
      options.onProgress?.({ unit: 'shards', ...items });
      return look;
    });
    const findings = looks.map(({ finding }) => finding).filter((finding) => finding !== undefined);
    const warnings: Failure[] = [];
    const warn = (warning: Failure): void => void warnings.push(warning);
    const own = looks.flatMap(({ problems }, i) => problems.map((cause) => ({ source: shards[i].label, cause })));
    const conclusion = { shards, inputs: requestOf(options), warn };
    const failures = own.concat(
      findings.length === shards.length ? await inspector.conclude(findings, conclusion) : [],
    );
    return { report: reportWithoutJob(assignment.output, started, { dryRun, items, failures }), findings, warnings };
  } finally {
    await inspector.close();
  }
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
  const onResult = ({ data: shard }: Item<Shard | undefined>, result: unknown): unknown =>
    shard && findings.push(result as Finding);
  const folder = chooseJobFolder(kind, output, options);
  const tuning = { readsAll: inspection.readsAll ?? false };
  return { report: await runJob({ kind, folder, executor, spec, tuning, onResult }, options), findings, warnings: [] };
}
