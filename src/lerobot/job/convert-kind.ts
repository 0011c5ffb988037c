// The job that converts an image dataset: first a video dataset for each run of episodes, then their merge.
import { mkdirSync } from 'node:fs';
import { join } from 'node:path';
import pLimit, { type LimitFunction } from 'p-limit';
import { mapLimited } from '../../io/concurrency.js';
import { describeError, listSome, RefusedError } from '../../io/errors.js';
import { badInput, concerning } from '../../io/faults.js';
import { removeTree } from '../../io/fs/files.js';
import { recordsOf, shortHash } from '../../job/store/folder.js';
import { readPhase } from '../../job/store/plan.js';
import type { ResultSlot } from '../../job/run/results.js';
import { readResults } from '../../job/run/survey.js';
import type { Item, Job, JobKind, KindTypes, Run, Workspace } from '../../job/types.js';
import { chooseFfmpeg } from '../convert/libav.js';
import { listObstacles, splitEpisodes, withVideos } from '../convert/conversion.js';
import { type Dataset, rowsOf } from '../format/dataset.js';
import type { Encoded, Encoding } from '../convert/encode.js';
import { keysOfType } from '../format/info.js';
import { type Packing, planMerge } from '../merge/plan.js';
import { buildDataset } from './build.js';
import { mergeAndPublish, planLoadable, totalsOf, versionOfDatasets } from './merging.js';
import { publicationInJournal } from './migration.js';
import { datasetSlot, outputSlot, publishDataset, removeDataset, workFolder } from './output.js';
import { datasetFilesIn, type DatasetHome, type FileSizes, findConflict, homeOf, isPublished } from './publication.js';
import { checkShards, listProblems, listWarnings, shardFolder, shardNumbersIn, type Survey } from './shards.js';
import { newWorkers, withWorkers, type Workers } from './workers.js';

type ConvertSettings = Encoding & Packing;

interface ConvertStep {
  input: string;
  /** Absent if the shards are temporary. */
  shardsDir?: string;
  /** Absent for the merge. */
  shard?: { number: number; fromEpisode: number; toEpisode: number };
}

interface ConvertTypes extends KindTypes {
  settings: ConvertSettings;
  data: ConvertStep;
  result: FileSizes;
  tuning: { ffmpeg?: string };
  cache: { workers: Workers; source: Promise<Dataset>; version: Promise<string> };
  /** Whether there is a shard for each task. */
  inputs: boolean;
}

/** The size of a shard if there are no tasks. It bounds the work that a stopped run loses. */
const FRAMES_PER_SHARD = 20_000;
/** An encoder uses about this many cores well. */
const CORES_PER_ENCODER = 4;

const shardsOf = (job: Job, { shardsDir }: ConvertStep): string => shardsDir ?? workFolder(job, 'shards');

const shardHome = (job: Job, step: ConvertStep, number = step.shard!.number): DatasetHome => ({
  folder: shardFolder(shardsOf(job, step), number),
  recordPath: join(recordsOf(job), 'datasets', `${number}.json`),
  fallback: () => publicationInJournal(job, `shard ${number}`),
});

/** The datasets in the shards' folder that come after the plan's `count`. A merge of that folder would take them in. */
const surplusShards = (job: Job, step: ConvertStep, count: number): DatasetHome[] =>
  shardNumbersIn(shardsOf(job, step))
    .filter((number) => number >= count)
    .map((number) => shardHome(job, step, number))
    .filter(({ folder }) => datasetFilesIn(folder).length > 0);

async function listSlots(
  items: readonly Item<ConvertStep>[],
  { job, cache }: Run<ConvertTypes>,
): Promise<ResultSlot[]> {
  const source = await cache.source?.catch(() => undefined);
  const incoming = new Map(Object.keys(source?.extras ?? {}).map((name) => [name, join(source!.root, name)]));
  const shards = items.filter(({ data }) => data.shard && data.shardsDir !== undefined).map(({ data }) => data);
  const surplus = shards.length > 0 ? surplusShards(job, shards[0], shards.length) : [];
  return [
    outputSlot(job, incoming),
    ...shards.map((step) => datasetSlot(shardHome(job, step), incoming)),
    ...surplus.map((home) => datasetSlot(home, new Map())),
  ];
}

async function convertShard(
  { data: step, version }: Item<ConvertStep>,
  workspace: Workspace,
  workers: Workers,
  encoders: LimitFunction,
  run: Run<ConvertTypes>,
): Promise<FileSizes> {
  const source = await sourceOf(step, run);
  const { settings } = run.job.plan;
  const ffmpeg = await chooseFfmpeg(run.tuning.ffmpeg, settings);
  const episodes = source.episodes.slice(step.shard!.fromEpisode, step.shard!.toEpisode);
  const cameras = keysOfType(source.info, 'image');
  const folder = `${workspace.scratch}.videos`;
  mkdirSync(folder, { recursive: true });
  try {
    const common = { ffmpeg, encoding: settings, fps: source.info.fps };
    const wanted = cameras.flatMap((camera) => episodes.map((episode) => ({ camera, episode })));
    const videos = await mapLimited(wanted, workers.most, ({ camera, episode }, i): Promise<Encoded> => {
      const task = { ...common, camera, rows: rowsOf(episode), stats: episode.stats?.[camera] };
      const encode = (): Promise<Encoded> => workers.call('encodeVideo', join(folder, `${i}.mp4`), task);
      // libav's encoders have one thread each, so every worker may run one.
      return (ffmpeg ? encoders(encode) : encode()).catch((error: unknown) =>
        Promise.reject(concerning(`${camera}, episode ${episode.index}`, error)),
      );
    });
    const encoded = Object.fromEntries(cameras.map((camera) => [camera, videos.splice(0, episodes.length)]));
    const plan = planMerge([withVideos(source, episodes, encoded, settings)], settings);
    const files = await buildDataset(plan, workspace.scratch, { workers, workspace });
    const home = shardHome(run.job, step);
    workspace.assertClaim();
    if (step.shardsDir === undefined) await removeTree(home.folder); // a temporary shard is ours, whatever is on record
    await publishDataset(home, workspace.scratch, { version, files }, workspace);
    return files;
  } finally {
    await removeTree(folder);
  }
}

export async function checkSource(
  input: string,
  encoding: Encoding,
  workers: Workers,
): Promise<{ source: Dataset; warnings: Survey['warnings'] }> {
  const checked = await workers.call('checkDataset', { root: input, becomesVideo: true });
  const { dataset, errors } = checked;
  const problems = dataset
    ? await listObstacles(dataset, encoding).catch((error: unknown) => [describeError(error)])
    : errors;
  if (problems.length > 0) throw new RefusedError(`${input} cannot be converted:${listSome(problems, 100)}`);
  const cameras = keysOfType(dataset!.info, 'image');
  const notes = checked.notes.filter(({ feature = '' }) => !cameras.includes(feature));
  return { source: dataset!, warnings: listWarnings({ ...checked, notes }) };
}

const versionOfConversion = (source: Dataset, settings: ConvertSettings, ends: number[], shardsDir?: string): string =>
  shortHash(JSON.stringify([versionOfDatasets([source]), settings, ends, shardsDir]));

/** Every item has the version of the whole conversion. Without `tasks`, the shards are of a fixed size. */
export function planSteps(
  source: Dataset,
  tasks: number | undefined,
  shardsDir: string | undefined,
  settings: ConvertSettings,
): Item<ConvertStep>[][] {
  const lengths = source.episodes.map(({ length }) => length);
  const ends = splitEpisodes(lengths, tasks ?? Math.ceil(source.info.total_frames / FRAMES_PER_SHARD));
  const version = versionOfConversion(source, settings, ends, shardsDir);
  const step = { input: source.root, shardsDir };
  const items = ends.map((toEpisode, number) => {
    const shard = { number, fromEpisode: ends[number - 1] ?? 0, toEpisode };
    const cost = lengths.slice(shard.fromEpisode, toEpisode).reduce((sum, length) => sum + length, 0);
    return { id: `shard ${number}`, source: `shard ${number}`, version, cost, data: { ...step, shard } };
  });
  return [items, [{ id: 'merge', source: 'the whole dataset', version, cost: 1, data: step }]];
}

function sourceOf({ input }: ConvertStep, run: Run<ConvertTypes>): Promise<Dataset> {
  return (run.cache.source ??= withWorkers(run, (workers) => checkSource(input, run.job.plan.settings, workers)).then(
    ({ source }) => source,
    (error: unknown) => Promise.reject(error instanceof RefusedError ? badInput(error.message) : error),
  ));
}

async function mergeShards(
  { data, version }: Item<ConvertStep>,
  workers: Workers,
  workspace: Workspace,
  run: Run<ConvertTypes>,
): Promise<void> {
  const { job } = run;
  const shards = (await readResults<ConvertStep, FileSizes>(run, 0)).sort(
    (a, b) => a.item.data.shard!.number - b.item.data.shard!.number,
  );
  const homes = shards.map(({ item }) => shardHome(job, item.data));
  const changed = homes.find((home) => !isPublished(home, version));
  if (changed) throw new Error(`${changed.folder} is not as it was recorded; "shardmill retry" makes it again`);
  const roots = homes.map(({ folder }) => folder);
  const { datasets, problems } = await checkShards(roots, workers, {});
  if (problems.length > 0) throw new Error(`some shards are no longer sound:${listProblems(problems)}`);
  const found = totalsOf(datasets).episodes;
  const planned = shards.at(-1)!.item.data.shard!.toEpisode;
  if (found !== planned) throw new Error(`the shards have ${found} of ${planned} episodes`);
  for (const home of data.shardsDir === undefined ? [] : surplusShards(job, data, shards.length)) {
    const conflict = findConflict(home, new Map());
    if (conflict) throw new Error(`${home.folder} appeared during the run, and ${conflict}`);
    workspace.assertClaim();
    await removeDataset(home, workspace.fsync);
  }
  await mergeAndPublish(planLoadable(datasets, job.plan.settings), version, workers, workspace, run);
}

export const convertKind: JobKind<ConvertTypes> = {
  name: 'lerobot-to-video',
  unit: 'steps',
  writesFolder: true,
  versionOf: ({ data }, run) =>
    (run.cache.version ??= sourceOf(data, run).then((source) => {
      const ends = readPhase<ConvertStep>(run.job, 0).map((item) => item.data.shard!.toEpisode);
      ends.sort((a, b) => a - b);
      return versionOfConversion(source, run.job.plan.settings, ends, data.shardsDir);
    })),
  async replan([[{ data }]], hasTasks, run) {
    const { settings, tasksPerPhase } = run.job.plan;
    const tasks = hasTasks ? tasksPerPhase : undefined;
    return planSteps(await sourceOf(data, run), tasks, data.shardsDir, settings);
  },
  inputsOf: ({ data }) => [data.input],
  listResults: listSlots,
  // Once the merge is there, its shards may go.
  isIntact: ({ data, version }, _, { job }) =>
    (data.shard && isPublished(shardHome(job, data), version)) || isPublished(homeOf(job), version),
  start(run) {
    const { job, tuning } = run;
    const workers = (run.cache.workers ??= newWorkers(tuning.workers, run.signal));
    const concurrency = Math.min(workers.most, Math.max(2, Math.ceil(workers.most / CORES_PER_ENCODER)));
    const encoders = pLimit(concurrency);
    return {
      concurrency,
      async run(item, workspace) {
        const { data: step, version } = item;
        if (step.shard) return { result: await convertShard(item, workspace, workers, encoders, run) };
        if (!isPublished(homeOf(job), version)) await mergeShards(item, workers, workspace, run);
        workspace.assertClaim();
        if (step.shardsDir === undefined) await removeTree(shardsOf(job, step));
        return { result: {} };
      },
      close: () => workers.close(),
    };
  },
};
