// Decides, without I/O, what every file of a v2.1 dataset holds.
import { countOf } from '../../io/counts.js';
import { listSome, RefusedError } from '../../io/errors.js';
import { groupBy } from '../../io/lists.js';
import type { Rows } from '../format/data-file.js';
import type { Dataset, Episode, VideoFile } from '../format/dataset.js';
import type { PlannedEpisode } from '../format/episodes-file.js';
import { cameraInfo } from '../format/features.js';
import { DEFAULTS, type Feature, fillPath, type Info, isNumeric, keysOfType } from '../format/info.js';
import { isUsable, type Nested, STAT_NAMES, type Stats } from '../format/stats.js';
import { isMeasured } from '../merge/measure-rows.js';
import type { OwnFrames } from '../merge/own-frames.js';
import { type MergePlan, planMerge } from '../merge/plan.js';

const DATA_PATH = 'data/chunk-{episode_chunk:03d}/episode_{episode_index:06d}.parquet';
const VIDEO_PATH = 'videos/chunk-{episode_chunk:03d}/{video_key}/episode_{episode_index:06d}.mp4';
const EPISODES_PER_CHUNK = 1000;
const MAX_RANK = 5;

/** Each step parses its source's index anew, so a source has only so many, and each is worth that work. */
const STEPS_PER_SOURCE = 8;
const MIN_EPISODES_PER_STEP = 32;

/** The export takes its numbering from the plan of a merge, whose packing has no effect. */
export const FIXED_PACKING = {
  chunksSize: DEFAULTS.chunks_size,
  dataFilesSizeInMb: DEFAULTS.data_files_size_in_mb,
  videoFilesSizeInMb: DEFAULTS.video_files_size_in_mb,
  concatenateData: true,
  concatenateVideos: true,
};

/** One episode's file, by its path in the dataset. */
export interface EpisodeData {
  name: string;
  rows: Rows;
}

export interface EpisodeVideo {
  name: string;
  file: VideoFile;
  span: [from: number, to: number];
}

export interface ExportPlan {
  /** The dataset as a merge would write it, for its tasks, extra files and statistics. */
  merged: MergePlan;
  source: Dataset;
  info: object;
  /** The features that `episodes_stats.jsonl` must leave out. */
  unlisted: string[];
  /** In order, with the statistics that cannot be measured from the rows. */
  episodes: { planned: PlannedEpisode; carried: Record<string, Stats> }[];
  /** In steps, each of one source file. The data are in the episodes' order. */
  data: EpisodeData[][];
  copied: EpisodeVideo[][];
  /** The videos whose packets need pictures that are not the episode's. */
  encoded: (EpisodeVideo & OwnFrames)[];
  warnings: string[];
}

function findMisfit(feature: Feature): string | undefined {
  const { dtype, shape } = feature;
  if (dtype === 'video') return cameraInfo(feature).is_depth_map ? 'is a video of depths' : undefined;
  if (!isNumeric(feature) && dtype !== 'string' && dtype !== 'image') return `has the dtype ${dtype}`;
  return shape.length === 0 || shape.length > MAX_RANK ? `has ${shape.length} axes` : undefined;
}

function refuseMisfits({ features }: Info): void {
  const problems = Object.entries(features).flatMap(([key, feature]) => {
    const misfit = findMisfit(feature);
    return misfit ? [`${key} ${misfit} (use --drop-feature ${key})`] : [];
  });
  if (problems.length > 0) throw new RefusedError(`v2.1 cannot hold these features:${listSome(problems, Infinity)}`);
}

function asV2Feature(feature: Feature): Feature {
  if (feature.dtype !== 'video') return feature;
  const { is_depth_map, ...rest } = cameraInfo(feature);
  const stated = Object.entries(rest).filter(([, value]) => value !== null);
  return { ...feature, info: { ...Object.fromEntries(stated), 'video.is_depth_map': is_depth_map } };
}

/** Episodes keep their numbers, so the source's splits hold, unless they are stale. */
function splitsOf({ splits }: Info, merged: Info): Info['splits'] {
  const ends = Object.values(splits ?? {}).map((range) => Number(/^\d+:(\d+)$/.exec(String(range))?.[1]));
  return Math.max(...ends) === merged.total_episodes ? splits : merged.splits;
}

/** The five statistics of v2.1 in the shape 3x1x1, if they are a camera's. The loader shows grey as three colours. */
function asColours(stats: Stats, { dtype }: Feature): Stats | undefined {
  const shaped: Stats = {};
  for (const name of STAT_NAMES.slice(0, 4)) {
    const values = (stats[name] as unknown[]).flat(Infinity) as Nested[];
    if ((dtype !== 'video' && dtype !== 'image') || (values.length !== 1 && values.length !== 3)) return undefined;
    shaped[name] = [0, 1, 2].map((colour) => [[values[colour % values.length]]]);
  }
  return { ...shaped, count: stats.count };
}

function asV2Info(info: Info): object {
  const { robot_type, total_episodes, total_frames, total_tasks, fps, splits, tools, features } = info;
  const cameras = keysOfType(info, 'video').length;
  return {
    codebase_version: 'v2.1',
    robot_type,
    total_episodes,
    total_frames,
    total_tasks,
    total_videos: total_episodes * cameras,
    total_chunks: Math.ceil(total_episodes / EPISODES_PER_CHUNK),
    chunks_size: EPISODES_PER_CHUNK,
    fps,
    splits,
    data_path: DATA_PATH,
    video_path: cameras > 0 ? VIDEO_PATH : null,
    features: Object.fromEntries(Object.entries(features).map(([key, feature]) => [key, asV2Feature(feature)])),
    tools,
  };
}

function inSteps<T>(all: readonly T[], sourceOf: (one: T) => unknown): T[][] {
  return [...groupBy(all, sourceOf).values()].flatMap((own) => {
    const size = Math.max(MIN_EPISODES_PER_STEP, Math.ceil(own.length / STEPS_PER_SOURCE));
    return Array.from({ length: Math.ceil(own.length / size) }, (_, i) => own.slice(i * size, (i + 1) * size));
  });
}

export const isWholeFile = ({ file, span: [from, to] }: EpisodeVideo): boolean =>
  to - from === file.frames && !file.hidesFrames;

/** `source` must have been checked as for a selection, so that its episodes have their cuts and statistics. */
export function planExport(source: Dataset): ExportPlan {
  refuseMisfits(source.info);
  const merged = planMerge([source], FIXED_PACKING);
  const { info, carriedStats } = merged;
  const nameOf = (template: string, index: number, camera?: string): string =>
    fillPath(template, [Math.floor(index / EPISODES_PER_CHUNK), index], camera);
  const planned = [...merged.episodes.values()]
    .flatMap(({ sources }) => sources.flatMap(({ episodes }) => episodes))
    .sort((a, b) => a.places.episode_index - b.places.episode_index);

  // v2.1's loader sums up the episodes' statistics, which gives the dataset's again if each has those.
  const shared = Object.keys(carriedStats).filter((key) => !planned.every(({ stats }) => isUsable(stats?.[key])));
  const carriedOf = ({ stats, length }: Episode): Record<string, Stats> =>
    Object.fromEntries(
      Object.entries(carriedStats).map(([key, whole]) => {
        const own = shared.includes(key) ? { ...whole, count: [length] } : stats![key];
        return [key, asColours(own, info.features[key]) ?? own];
      }),
    );
  const warnings = shared.map((key) => `its episodes have no statistics of ${key}, so each gets the whole dataset's`);
  // That loader fails on a key with `image` in it whose statistics are not 3x1x1.
  const unlisted = Object.entries(info.features)
    .filter(([key, feature]) => (key in carriedStats ? !asColours(carriedStats[key], feature) : isMeasured(feature)))
    .map(([key]) => key)
    .filter((key) => key.includes('image'));
  for (const key of unlisted)
    warnings.push(
      `the statistics of ${key} will be only in stats.json, since v2.1's loader takes any key with "image" in it for a colour camera; to keep them, use --rename-feature ${key}=NEW`,
    );

  const copied: EpisodeVideo[] = [];
  const encoded: ExportPlan['encoded'] = [];
  for (const [index, { clips, length }] of source.episodes.entries())
    for (const [camera, { file, fromSeconds, cut }] of Object.entries(clips)) {
      const first = Math.round(fromSeconds * info.fps);
      const video: EpisodeVideo = { name: nameOf(VIDEO_PATH, index, camera), file, span: [first, first + length] };
      const isClosed = isWholeFile(video) || (cut?.[0] === first && cut[1] === first + length);
      if (isClosed) copied.push(video);
      else encoded.push({ name: video.name, file, cut, span: video.span, camera, feature: info.features[camera] });
    }
  if (encoded.length > 0)
    warnings.push(
      `${countOf(encoded.length, 'videos')} will be encoded again, since copies would need pictures that are not their own`,
    );
  const data = planned.map(({ frames: rows }, index) => ({ name: nameOf(DATA_PATH, index), rows }));
  return {
    merged,
    source,
    info: asV2Info({ ...info, splits: splitsOf(source.info, info) }),
    unlisted,
    episodes: planned.map((own, index) => ({ planned: own, carried: carriedOf(source.episodes[index]) })),
    data: inSteps(data, ({ rows }) => rows.file),
    copied: inSteps(copied, ({ file }) => file),
    encoded,
    warnings,
  };
}
