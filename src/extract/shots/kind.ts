// Puts the search for shots before a kind that cuts clips: a phase that looks at the videos, and one that makes the table.
// The items that cut are planned by video, and learn their clips from the table.
import { existsSync, mkdirSync } from 'node:fs';
import { dirname, join } from 'node:path';
import pLimit from 'p-limit';
import { flushToDisk, removeIfEmpty, removeTree, rename } from '../../io/fs/files.js';
import { sumOf } from '../../io/lists.js';
import { readResults } from '../../job/run/survey.js';
import { shortHash } from '../../job/store/folder.js';
import { countItems, ranksOf, readPhase } from '../../job/store/plan.js';
import type { Item, Job, JobKind, Run, Runner, Workspace } from '../../job/types.js';
import type { ExtractKind } from '../kind-types.js';
import type { ExtractSettings, ExtractTuning } from '../settings.js';
import { isUnversioned, type Video } from '../sources/video.js';
import { STEP_LABELS } from '../step-labels.js';
import { versionsOfAgainst } from '../tables/against.js';
import { shotsKind } from '../tables/kind.js';
import type { Shape } from '../tables/subject.js';
import { findingsOf, type InputResult, pruneFindings } from '../tables/table-phase.js';
import { ChoiceFile } from './choice-file.js';
import { type Choosing, type HeldKeys, writeChoice } from './choose.js';
import { choicePathOf, type ShotsCache, summaryOf, tablePathOf } from './chosen.js';
import { ShotsProgress } from './progress.js';
import { AFTER_SHOTS, cuttingOf, isCut, isLook, LOOK, SEARCH_PHASES, TABLE } from './view.js';

/** A kind whose items take their clips from the table, and are intact only while those are the same. */
export interface Cutter {
  kind: ExtractKind;
  /** Of an item of its first phase. */
  videosOf(item: Item): Video[];
  /** For every video that has clips in the output, and is to keep them. `known` are those of the last table. */
  listHeld(run: Run, known: Iterable<[id: string, isPlanned: boolean]>): AsyncIterable<HeldKeys>;
}

type TableItem = Item<{ shape: Shape; againstVersions: (string | undefined)[] }>;

/** Enough for the kinds that cut, each of which keeps to its own limit too. */
const MORE_AT_ONCE = 64;

const isTable = (item: Item): item is TableItem => item.id === TABLE;
const forCutting = (run: Run): Run => ({ ...run, job: cuttingOf(run.job) });
const looking = shotsKind as JobKind;

/** The whole job's phases, from those that cut. The table's version holds all that it is made from. */
export async function planSearch(
  cutter: Cutter,
  cutting: Item[][],
  shape: Shape,
  cache: ShotsCache,
): Promise<Item[][]> {
  const videos = cutting[0].flatMap((item) => cutter.videosOf(item));
  const looks = videos.flatMap(({ id, source, version, cost, data, isGone }) =>
    isGone ? [] : { id: LOOK + id, source, version, cost, data },
  );
  const againstVersions = await versionsOfAgainst(shape.against);
  const hashes = videos.map(({ id, source, version, sidecars, isGone }) =>
    shortHash(JSON.stringify([id, source, version, sidecars, isGone])),
  );
  const version = (cache.tableVersion = shortHash(JSON.stringify([shape, againstVersions, hashes.sort()])));
  const table: TableItem = {
    id: TABLE,
    source: STEP_LABELS.shots,
    version,
    cost: 1,
    data: { shape, againstVersions },
  };
  return [looks, [table], ...cutting];
}

async function makeTable(cutter: Cutter, { version, data }: TableItem, run: Run, workspace: Workspace): Promise<void> {
  const { job, signal, tuning } = run;
  const { scratch, fsync = true } = workspace;
  await pruneFindings(job, workspace);
  const entries = new Map(
    (await readResults<unknown, InputResult>(run, 0)).map(({ item, result }) => [item.id, result.entries[0]]),
  );
  const looked: Choosing['looked'] = new Map();
  for (const video of readPhase(job, SEARCH_PHASES).flatMap((item) => cutter.videosOf(item)))
    if (!video.isGone) looked.set(video.id, { video, entry: entries.get(LOOK + video.id)! });
  // The scratch folder may be on another disk. Like that one, this is named for the claim.
  const building = join(job.folder, '.choosing', shortHash(dirname(scratch)));
  workspace.assertClaim();
  await removeTree(dirname(building));
  mkdirSync(building, { recursive: true });
  const earlier = ChoiceFile.open(choicePathOf(job));
  function* known(): Generator<[string, boolean]> {
    for (const id of earlier?.videos() ?? []) yield [id, looked.has(id)];
  }
  const held = cutter.listHeld(forCutting(run), known());
  const files = { choice: join(building, 'choice'), table: join(building, 'table'), fsync };
  const facts = { version, runId: tuning.runId, isPassing: data.againstVersions.some((own) => !own) };
  try {
    await writeChoice(
      {
        looked,
        findings: findingsOf(job),
        settings: job.plan.settings as ExtractSettings,
        shape: data.shape,
        earlier,
        held,
        signal,
      },
      files,
      facts,
    );
    workspace.assertClaim();
    rename(files.table, tablePathOf(job));
    rename(files.choice, choicePathOf(job));
    if (fsync) flushToDisk(job.folder);
  } finally {
    earlier?.close();
    await removeTree(building);
    removeIfEmpty(dirname(building));
  }
}

async function startRunner(cutter: Cutter, run: Run): Promise<Runner> {
  // A broken video is a finding, so that it holds up no other.
  const tuning = { ...run.tuning, onError: 'skip' };
  const { onLooked } = run.cache as Partial<ShotsProgress['cache']>;
  // Each runner sizes its pool by the job's items.
  const { job } = run;
  const looks = sumOf(ranksOf(job.plan.phases[0]), (rank) => countItems(job, rank));
  const withItems = (itemCount: number): Job => ({ ...job, plan: { ...job.plan, itemCount } });
  const search = await looking.start({ ...run, job: withItems(looks + 1), tuning, cache: { onVideo: onLooked } });
  const searchSlots = pLimit(search.concurrency);
  let ending: Promise<void> | undefined;
  const endSearch = (): Promise<void> => (ending ??= search.close!());
  let cutting: Promise<{ runner: Runner; slots: ReturnType<typeof pLimit> }> | undefined;
  const startCutting = async (): NonNullable<typeof cutting> => {
    await endSearch();
    const runner = await cutter.kind.start(forCutting({ ...run, job: withItems(job.plan.itemCount - looks - 1) }));
    return { runner, slots: pLimit(runner.concurrency) };
  };
  return {
    concurrency: search.concurrency + MORE_AT_ONCE,
    async run(item, workspace) {
      if (isLook(item)) return searchSlots(() => search.run(item, workspace));
      if (isTable(item)) {
        await endSearch();
        return { result: await makeTable(cutter, item, run, workspace).then(() => null) };
      }
      const { runner, slots } = await (cutting ??= startCutting());
      return slots(() => runner.run(item, workspace));
    },
    async close() {
      await endSearch();
      await (await cutting?.catch(() => undefined))?.runner.close?.();
    },
  };
}

/** With the flags that left a broken video out, it would fail as before. */
const triesBroken = ({ tuning }: Run): boolean => (tuning as ExtractTuning).onError !== 'skip';

/** Whether this run is yet to make the table again, since a second look at some video may find something else. */
function isTableDue(run: Run): boolean {
  const summary = summaryOf(run);
  return (
    summary?.runId !== run.tuning.runId && (!summary || summary.isPassing || (summary.hasBroken && triesBroken(run)))
  );
}

export function afterShots(cutter: Cutter): ExtractKind {
  const { kind } = cutter;
  return {
    ...kind,
    name: AFTER_SHOTS + kind.name,
    command: kind.command ?? kind.name,
    unit: 'items',
    async versionOf(item, run) {
      if (isLook(item)) return looking.versionOf(item, run);
      if (!isTable(item)) return kind.versionOf(item, forCutting(run));
      const now = JSON.stringify(await versionsOfAgainst(item.data.shape.against));
      return now === JSON.stringify(item.data.againstVersions) ? item.version : now;
    },
    async replan(planned, inputs, run, temp) {
      const cutting = await kind.replan!(planned.slice(SEARCH_PHASES), inputs, forCutting(run), temp);
      return planSearch(cutter, cutting, (planned[1][0] as TableItem).data.shape, run.cache);
    },
    watch: (items, executor, control) => new ShotsProgress(items.length, kind, executor, control),
    summarize: (item, result) => (isCut(item) ? kind.summarize(item, result) : undefined),
    inputsOf: (item) => (isCut(item) ? (kind.inputsOf?.(item) ?? []) : []),
    listResults: (items, run) => kind.listResults!(items.filter(isCut), forCutting(run)),
    listKept: (items, run) => kind.listKept!(items.filter(isCut), forCutting(run)),
    onPlanned: (items, run, claimant) => kind.onPlanned?.(items.filter(isCut), forCutting(run), claimant),
    findFlaw: async (run) => kind.findFlaw?.(forCutting(run)),
    isIntact(item, result, run) {
      if (isLook(item)) return looking.isIntact!(item, result, run);
      if (!summaryOf(run)) return false;
      return isTable(item) ? existsSync(tablePathOf(run.job)) : kind.isIntact!(item, result, forCutting(run));
    },
    mustRepeat(item, result, run) {
      if (!isLook(item))
        return isTableDue(run) || (isCut(item) && (kind.mustRepeat?.(item, result, forCutting(run)) ?? false));
      const [{ error, isTransient = false }] = (result as InputResult).entries;
      return isUnversioned(item as Video) || isTransient || (error !== undefined && triesBroken(run));
    },
    gapsOf: (item, result, run) => (isCut(item) ? (kind.gapsOf?.(item, result, forCutting(run)) ?? []) : []),
    start: (run) => startRunner(cutter, run),
  };
}
