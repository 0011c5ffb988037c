// Puts the phases of `cat` after a kind that makes shards of videos. Those shards wait on a shelf: see shelf.ts.
import { existsSync, statSync } from 'node:fs';
import pLimit, { type LimitFunction } from 'p-limit';
import { FILE_CONCURRENCY, mapLimited, usableCores } from '../../io/concurrency.js';
import { ifExists } from '../../io/errors.js';
import { TempFolder } from '../../io/fs/temp-folder.js';
import { sumOf } from '../../io/lists.js';
import { secondsSince } from '../../job/run/report.js';
import { asOnlooker, surveyTask } from '../../job/run/survey.js';
import { paths, placeOfOutput } from '../../job/store/folder.js';
import { openJob } from '../../job/store/open.js';
import { allRanks, countItems, readPhase } from '../../job/store/plan.js';
import type { Item, Run, Runner, Workspace } from '../../job/types.js';
import { ShardStore } from '../../tar/output/store.js';
import type { ExtractKind } from '../kind-types.js';
import { refuseLoss, type ShardData } from '../outputs/earlier.js';
import type { Group } from '../outputs/grouping.js';
import type { ExtractTuning } from '../settings.js';
import { isGone, isStream } from '../sources/video.js';
import { fillShelf } from './restore.js';
import { absentPieces, openLedger, shelfFolder } from './shelf.js';
import { Mix, type MixItem, type MixResult, planSteps, readShelved } from './steps.js';
import { extractingOf, isStep, MIX_PHASES, MIXED } from './view.js';

export interface MixCache {
  /** Set under --task. */
  isShare?: boolean;
  onMixing?: () => void;
  /** What was found out about the extraction, and in which state of the job. */
  look?: { state: string; mix: Promise<Mix | undefined>; isDone?: Promise<boolean> };
}

const forExtracting = (run: Run): Run => ({ ...run, job: extractingOf(run.job) });
const lessSteps = (items: readonly Item[]): Item[] => items.filter((item) => !isStep(item));

/** The whole job's phases, from those that extract. */
export function planMix(extracting: Item[][], tasks: number): Item[][] {
  const groups = extracting.at(-1) as Item<ShardData>[];
  return [...extracting, ...planSteps(groups[0].data.output, groups.length, tasks)];
}

async function isExtracted(kind: ExtractKind, run: Run): Promise<boolean> {
  // Each share is a run of its own, and would take what another has just tried for something to try again.
  const own = forExtracting((run.cache as MixCache).isShare ? asOnlooker(run) : run);
  for (const rank of allRanks(own.job.plan)) {
    const { items, done } = await surveyTask(kind, own, rank);
    if (done.size < items.length) return false;
  }
  return true;
}

/** A step is out of date while any video is still to be extracted, or to be extracted again. */
async function isStepIntact(kind: ExtractKind, item: MixItem, result: MixResult, run: Run): Promise<boolean> {
  const { job, tuning } = run;
  // A dry run's plan is not stored, and so cannot be surveyed.
  if (!existsSync(paths.generation(job))) return false;
  // Every task that does any work removes its marker, and writes it again.
  const marked = ifExists(() => statSync(paths.completions(job.folder)).mtimeMs);
  const state = `${job.plan.generation} ${tuning.runId} ${marked}`;
  const cache = run.cache as MixCache;
  if (cache.look?.state !== state) {
    const mix = readShelved(run).then(
      (shelved) => new Mix(run, shelved, item.data),
      () => undefined,
    );
    cache.look = { state, mix };
  }
  const { look } = cache;
  if (!(await (await look.mix)?.isIntact(item, result))) return false;
  return (look.isDone ??= isExtracted(kind, run));
}

/** The plan that extracts would drop a gone stream whose piece is lost, though the other shards have some of its samples. */
async function refuseLostStreams({ job: { folder } }: Run): Promise<void> {
  const job = openJob(folder);
  const ledger = job?.plan.kind.startsWith(MIXED) ? openLedger(job) : undefined;
  if (!job || !ledger || (await ledger.isWhole()) || absentPieces(job, ledger).length === 0) return;
  const streams = readPhase<Partial<Group>>(job, 0).flatMap(({ data }) => data.videos?.filter(isStream) ?? []);
  const gone = await mapLimited(streams, FILE_CONCURRENCY, async (stream) =>
    (await isGone({ ...stream, isGone: undefined })) ? [stream.source] : [],
  );
  if (gone.flat().length > 0) throw refuseLoss(gone.flat(), 'a shard of the output is missing or was changed');
}

interface Started {
  runner: Runner;
  slots: LimitFunction;
}

const withSlots = (runner: Runner): Started => ({ runner, slots: pLimit(runner.concurrency) });

const stop = async (started: Promise<Started> | undefined): Promise<void> =>
  (await started?.catch(() => undefined))?.runner.close?.();

/** Each runner starts with its first item, since a task on a cluster has items of one phase only. */
function startRunner(kind: ExtractKind, run: Run): Runner {
  const cache = run.cache as MixCache;
  let extracting: Promise<Started> | undefined;
  let mixing: Promise<Started> | undefined;
  let mix: Promise<Mix> | undefined;
  let filled: { ledger: unknown; done: Promise<void> } | undefined;

  async function fill(workspace: Workspace): Promise<void> {
    const ledger = openLedger(run.job);
    if (ledger && filled?.ledger !== ledger) filled = { ledger, done: fillShelf(ledger, run, workspace) };
    await filled?.done;
  }

  async function startExtracting(): Promise<Started> {
    const { job } = forExtracting(run);
    // The runner sizes its pool by the job's items.
    const itemCount = sumOf(allRanks(job.plan), (rank) => countItems(job, rank));
    return withSlots(await kind.start({ ...run, job: { ...job, plan: { ...job.plan, itemCount } } }));
  }

  async function extract(item: Item, workspace: Workspace): ReturnType<Runner['run']> {
    await fill(workspace);
    const { runner, slots } = await (extracting ??= startExtracting());
    return slots(async () => {
      const started = performance.now();
      // A bucket's scratch folder may be on another disk than the shelf.
      const temp = new TempFolder(shelfFolder(run.job));
      const scratch = placeOfOutput(run.job.plan.output)!.canRename ? workspace.scratch : temp.newFile();
      const outcome = await runner.run(item, { ...workspace, scratch }).finally(() => temp.remove());
      return { seconds: secondsSince(started), ...outcome };
    });
  }

  async function step(item: MixItem, workspace: Workspace): Promise<MixResult> {
    cache.onMixing?.();
    const ending = extracting;
    extracting = undefined;
    await stop(ending);
    // The steps that one task does alone look at the pieces anew.
    if (item.data.step === 'settle' || item.data.step === 'finish') mix = undefined;
    const own = await (mix ??= readShelved(run).then((shelved) => new Mix(run, shelved, item.data)));
    if (!(await own.findSettled())) await fill(workspace);
    return own.do(item, workspace, async (forCat, given) => {
      const { runner, slots } = await (mixing ??= Promise.resolve(own.startCat() as Runner).then(withSlots));
      return slots(() => runner.run(forCat, given)) as never;
    });
  }

  return {
    // Enough for either runner, each of which keeps to its own limit too.
    concurrency: 4 * (run.tuning.workers ?? usableCores()) + 64,
    async run(item, workspace) {
      try {
        return isStep(item) ? { result: await step(item as MixItem, workspace) } : await extract(item, workspace);
      } finally {
        cache.look = undefined;
      }
    },
    async close() {
      await Promise.all([stop(extracting), stop(mixing)]);
    },
  };
}

export function withMix(kind: ExtractKind): ExtractKind {
  return {
    ...kind,
    name: MIXED + kind.name,
    command: kind.command ?? kind.name,
    unit: 'items',
    versionOf: async (item, run) => (isStep(item) ? item.version : kind.versionOf(item, forExtracting(run))),
    async replan(planned, inputs, run, temp) {
      const extracting = await kind.replan!(planned.slice(0, -MIX_PHASES), inputs, forExtracting(run), temp);
      return planMix(extracting, run.job.plan.tasksPerPhase);
    },
    watch(items, executor, control) {
      const videos = kind.watch!(items, executor, control);
      let isMixing = false;
      return {
        cache: { ...videos.cache, onMixing: () => (isMixing = true), isShare: executor.at === 'share' },
        onProgress: (progress) => (isMixing ? control : videos).onProgress?.(progress),
        addEarlier: (item) => (isStep(item) ? undefined : videos.addEarlier(item)),
      };
    },
    summarize: (item, result) => (isStep(item) ? undefined : kind.summarize(item, result)),
    inputsOf: (item) => (isStep(item) ? [] : (kind.inputsOf?.(item) ?? [])),
    async listResults(items, run) {
      if (!(run.tuning as ExtractTuning).overwrite) await refuseLostStreams(run);
      const { output } = (items.at(-1) as MixItem).data;
      const pieces = await kind.listResults!(lessSteps(items), forExtracting(run));
      return [...(await new ShardStore(run, output).slots()), ...pieces];
    },
    async listKept(items, run) {
      const kept = await kind.listKept!(lessSteps(items), forExtracting(run));
      return kept.map(({ source }) => ({ source, output: run.job.plan.output }));
    },
    onPlanned: (items, run, claimant) => kind.onPlanned?.(lessSteps(items), forExtracting(run), claimant),
    findFlaw: async (run) => kind.findFlaw?.(forExtracting(run)),
    isIntact: (item, result, run) =>
      isStep(item)
        ? isStepIntact(kind, item as MixItem, result as MixResult, run)
        : kind.isIntact!(item, result, forExtracting(run)),
    mustRepeat: (item, result, run) => !isStep(item) && (kind.mustRepeat?.(item, result, forExtracting(run)) ?? false),
    gapsOf: (item, result, run) => (isStep(item) ? [] : (kind.gapsOf?.(item, result, forExtracting(run)) ?? [])),
    start: (run) => startRunner(kind, run),
  };
}
