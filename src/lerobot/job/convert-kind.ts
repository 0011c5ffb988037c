// The job that converts an image dataset: first a video dataset for each run of episodes, then their merge.
import { existsSync, mkdirSync } from 'node:fs';
import { join } from 'node:path';
import pLimit, { type LimitFunction } from 'p-limit';
import { mapLimited } from '../../io/concurrency.js';
import { describeError, listSome, RefusedError } from '../../io/errors.js';
import { badInput, concerning } from '../../io/faults.js';
import { removeTree } from '../../io/fs/files.js';
import { shortHash } from '../../job/store/folder.js';
import { readPhase } from '../../job/store/plan.js';
import { readResults } from '../../job/run/survey.js';
import type { Item, Job, JobKind, KindTypes, Run, Workspace } from '../../job/types.js';
import { findFfmpeg } from '../../video/ffmpeg.js';
import { listObstacles, splitEpisodes, withVideos } from '../convert/conversion.js';
import { type Dataset, rowsOf } from '../format/dataset.js';
import type { Encoded, Encoding } from '../convert/encode.js';
import { keysOfType } from '../format/info.js';
import { type Packing, planMerge } from '../merge/plan.js';
import { buildDataset, type FileSizes, holds } from './build.js';
import { mergeAndPublish, planLoadable, totalsOf, versionOfDatasets } from './merging.js';
import { datasetSlot, isPublished, workFolder } from './output.js';
import { checkShards, listProblems, listWarnings, shardFolder, type Survey } from './shards.js';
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
const pathOf = (job: Job, step: ConvertStep): string => shardFolder(shardsOf(job, step), step.shard!.number);

async function convertShard(
  step: ConvertStep,
  workspace: Workspace,
  workers: Workers,
  encoders: LimitFunction,
  run: Run<ConvertTypes>,
): Promise<FileSizes> {
  const source = await sourceOf(step, run);
  const { settings } = run.job.plan;
  const ffmpeg = await findFfmpeg(run.tuning.ffmpeg);
  const episodes = source.episodes.slice(step.shard!.fromEpisode, step.shard!.toEpisode);
  const cameras = keysOfType(source.info, 'image');
  const folder = `${workspace.scratch}.videos`;
  mkdirSync(folder, { recursive: true });
  try {
    const common = { ffmpeg, encoding: settings, fps: source.info.fps };
    const wanted = cameras.flatMap((camera) => episodes.map((episode) => ({ camera, episode })));
    const videos = await mapLimited(wanted, workers.most, ({ camera, episode }, i): Promise<Encoded> => {
      const task = { ...common, camera, rows: rowsOf(episode), stats: episode.stats?.[camera] };
      return encoders(() => workers.call('encodeVideo', join(folder, `${i}.mp4`), task)).catch((error: unknown) =>
        Promise.reject(concerning(`${camera}, episode ${episode.index}`, error)),
      );
    });
    const encoded = Object.fromEntries(cameras.map((camera) => [camera, videos.splice(0, episodes.length)]));
    const plan = planMerge([withVideos(source, episodes, encoded, settings)], settings);
    return await buildDataset(plan, workspace.scratch, { workers, workspace });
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
  return [items, [{ id: 'merge', source: 'the merge', version, cost: 1, data: step }]];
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
  const changed = shards.find(({ item, result }) => !holds(pathOf(job, item.data), result));
  if (changed)
    throw new Error(`${pathOf(job, changed.item.data)} is not as it was recorded; "shardmill retry" makes it again`);
  const roots = shards.map(({ item }) => pathOf(job, item.data));
  const { datasets, problems } = await checkShards(roots, workers, {});
  if (problems.length > 0) throw new Error(`some shards cannot be merged:${listProblems(problems)}`);
  const found = totalsOf(datasets).episodes;
  const planned = shards.at(-1)!.item.data.shard!.toEpisode;
  if (found !== planned) throw new Error(`the shards have ${found} of ${planned} episodes`);
  const stale = shardFolder(shardsOf(job, data), shards.length);
  if (existsSync(stale)) run.onNotice?.(`warning: ${stale} and any after it are no part of this job; remove them`);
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
  resultPath: ({ data }, job) => data.shard && pathOf(job, data),
  listResults: (_, { job }) => [datasetSlot(job)],
  // Once the merge is there, its shards may go.
  isIntact: ({ data, version }, files, { job }) =>
    (data.shard && holds(pathOf(job, data), files)) || isPublished(job, version),
  start(run) {
    const { job, tuning } = run;
    const workers = (run.cache.workers ??= newWorkers(tuning.workers, run.signal));
    const concurrency = Math.min(workers.most, Math.max(2, Math.ceil(workers.most / CORES_PER_ENCODER)));
    const encoders = pLimit(concurrency);
    return {
      concurrency,
      async run(item, workspace) {
        const { data: step, version } = item;
        if (step.shard)
          return { result: await convertShard(step, workspace, workers, encoders, run), built: workspace.scratch };
        if (!isPublished(job, version)) await mergeShards(item, workers, workspace, run);
        workspace.assertClaim();
        if (step.shardsDir === undefined) await removeTree(shardsOf(job, step));
        return { result: {} };
      },
      close: () => workers.close(),
    };
  },
};
