// The job that converts an image dataset: first a video dataset for each run of episodes, then their merge.
import { existsSync, mkdirSync } from 'node:fs';
import { join } from 'node:path';
import { mapLimited, Slots } from '../../io/concurrency.js';
import { describeError } from '../../io/errors.js';
import { removeTree } from '../../io/files.js';
import { readResults } from '../../job/survey.js';
import type { Item, Job, JobKind, Tuning } from '../../job/types.js';
import { batchEpisodes, rowsOf, withVideos } from '../../lerobot/conversion.js';
import type { Dataset } from '../../lerobot/dataset.js';
import type { Encoded, Encoding } from '../../lerobot/encode.js';
import { keysOfType } from '../../lerobot/info.js';
import { type Packing, planMerge } from '../../lerobot/merge-plan.js';
import { findFfmpeg } from '../../video/ffmpeg.js';
import { buildDataset, holds, type Listing } from './build.js';
import { mergeAndPublish, planLoadable, stampOf, totalsOf } from './merging.js';
import { isPublished, workFolder } from './output.js';
import { checkShards, listProblems, shardFolder } from './shards.js';
import { Threads } from './threads.js';

export type ConvertSettings = Encoding & Packing;

export interface ConvertStep {
  input: string;
  inputStamp: string;
  /** Stands for the whole conversion. */
  stamp: string;
  /** Absent if the shards are temporary. */
  shardsDir?: string;
  /** Absent for the merge. */
  shard?: { number: number; fromEpisode: number; toEpisode: number };
}

type ConvertTuning = Tuning & { ffmpeg?: string };

/** An encoder uses about this many cores well. */
const CORES_PER_ENCODER = 4;

const shardsOf = (job: Job, { shardsDir }: ConvertStep): string => shardsDir ?? workFolder(job, 'shards');
const pathOf = (job: Job, step: ConvertStep): string => shardFolder(shardsOf(job, step), step.shard!.number);

async function convertShard(
  job: Job<ConvertSettings>,
  source: Dataset,
  { shard }: ConvertStep,
  scratch: string,
  run: { threads: Threads; encoders: Slots; tuning: ConvertTuning },
): Promise<Listing> {
  const { threads, encoders, tuning } = run;
  const { settings } = job.plan;
  const ffmpeg = await findFfmpeg(tuning.ffmpeg);
  const batches = batchEpisodes(
    source.episodes.slice(shard!.fromEpisode, shard!.toEpisode),
    settings.videoFilesSizeInMb,
  );
  const cameras = keysOfType(source.info, 'image');
  const folder = `${scratch}.videos`;
  mkdirSync(folder, { recursive: true });
  try {
    const wanted = cameras.flatMap((camera) => batches.map((batch) => ({ camera, batch })));
    const videos = await mapLimited(wanted, threads.count, ({ camera, batch }, i): Promise<Encoded> => {
      const episodes = batch.map((episode) => ({ rows: rowsOf(episode), listed: episode.listed }));
      return encoders
        .use(() =>
          threads.run('encodeVideo', join(folder, `${i}.mp4`), {
            ffmpeg,
            encoding: settings,
            fps: source.info.fps,
            camera,
            episodes,
          }),
        )
        .catch((error: unknown) =>
          Promise.reject(
            new Error(`${camera}, episodes ${batch[0].index} to ${batch.at(-1)!.index}: ${describeError(error)}`),
          ),
        );
    });
    const encoded = Object.fromEntries(
      cameras.map((camera) => [camera, videos.filter((_, i) => wanted[i].camera === camera)]),
    );
    return await buildDataset(planMerge([withVideos(source, batches, encoded, settings)], settings), scratch, {
      threads,
      fsync: tuning.fsync,
    });
  } finally {
    await removeTree(folder);
  }
}

/** `ready` spares a run in this process a second check. */
export function convertKind(ready?: {
  source: Dataset;
  threads: Threads;
}): JobKind<ConvertSettings, ConvertStep, Listing> {
  return {
    unit: 'steps',
    resultPath: (job, { data }) => data!.shard && pathOf(job, data!),
    // Once the merge is there, its shards may go.
    isIntact: (job, { data }, files) =>
      (data!.shard && holds(pathOf(job, data!), files)) || isPublished(job, data!.stamp),
    start(job, tuning: ConvertTuning, control) {
      const threads = ready?.threads ?? new Threads(tuning.workers, control.signal);
      const encoderCount = Math.min(threads.count, Math.max(2, Math.ceil(threads.count / CORES_PER_ENCODER)));
      const encoders = new Slots(encoderCount);
      let source = ready && Promise.resolve(ready.source);
      const recheck = async ({ input, inputStamp }: ConvertStep): Promise<Dataset> => {
        const { dataset, broken } = await threads.run('checkDataset', { root: input });
        if (!dataset || stampOf([dataset]) !== inputStamp)
          throw new Error(`${input} has changed since the job was planned; ${broken[0] ?? 'run the command again'}`);
        return dataset;
      };

      const merge = async (step: ConvertStep): Promise<void> => {
        const shards = (await readResults<ConvertStep, Listing>(job, 0)).sort(
          (a, b) => a.item.data!.shard!.number - b.item.data!.shard!.number,
        );
        const changed = shards.find(({ item, result }) => !holds(pathOf(job, item.data!), result));
        if (changed)
          throw new Error(
            `${pathOf(job, changed.item.data!)} is not as it was recorded; "shardmill retry" makes it again`,
          );
        const { datasets, problems } = await checkShards(
          shards.map(({ item }) => pathOf(job, item.data!)),
          threads,
          {},
        );
        if (problems.length > 0) throw new Error(`some shards cannot be merged:${listProblems(problems)}`);
        const [found, planned] = [totalsOf(datasets).episodes, shards.at(-1)!.item.data!.shard!.toEpisode];
        if (found !== planned) throw new Error(`the shards have ${found} of ${planned} episodes`);
        const stale = shardFolder(shardsOf(job, step), shards.length);
        if (existsSync(stale))
          control.onNotice?.(`warning: ${stale} and any after it are no part of this job; remove them`);
        await mergeAndPublish(job, planLoadable(datasets, job.plan.settings), step.stamp, threads, tuning, control);
      };

      return {
        concurrency: encoderCount,
        async run({ data }: Item<ConvertStep>, scratch) {
          const step = data!;
          if (step.shard)
            return {
              result: await convertShard(job, await (source ??= recheck(step)), step, scratch, {
                threads,
                encoders,
                tuning,
              }),
              built: scratch,
            };
          if (!isPublished(job, step.stamp)) await merge(step);
          if (step.shardsDir === undefined) await removeTree(shardsOf(job, step));
          return { result: {} };
        },
        close: () => threads.close(),
      };
    },
  };
}
