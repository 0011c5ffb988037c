// Decides, without I/O, what every file of a merged dataset holds.
import { groupBy } from '../../io/lists.js';
import type { PACKING } from '../../options/commands/lerobot.js';
import type { Checked } from '../../options/table.js';
import type { DataFilePlan, Rows } from '../format/data-file.js';
import {
  type Dataset,
  type Episode,
  isFindable,
  renumberAnnotations,
  rowsOf,
  type VideoFile,
} from '../format/dataset.js';
import { type EpisodesFilePlan, mergeEpisodeColumns, type PlannedEpisode } from '../format/episodes-file.js';
import { mergeFeatures } from '../format/features.js';
import {
  DEFAULTS,
  EPISODES_PATH,
  fillPath,
  type Info,
  keysOfType,
  type FileNumbers,
  SUBTASKS_PATH,
} from '../format/info.js';
import { combineStats, isUsable, type Stats } from '../format/stats.js';
import { tickOf, type VideoPiece } from '../format/video-file.js';
import type { OwnFrames } from './own-frames.js';

export type Packing = Checked<typeof PACKING>;

/** With `encoded`, it is one episode that is encoded into a file of its own. */
type Piece = VideoPiece & { encoded?: OwnFrames };

export interface MergePlan {
  info: Info;
  tasks: string[];
  /** The merged table of subtasks. Absent unless the inputs' tables differ. */
  subtasks?: string[];
  /** The files to write, by their paths in the dataset. */
  data: Map<string, DataFilePlan>;
  videos: Map<string, { sources: Piece[]; fps: number }>;
  episodes: Map<string, EpisodesFilePlan>;
  carriedStats: Record<string, Stats>;
  /** The extra files that all inputs have alike, each with a path to copy it from. */
  extras: Map<string, string>;
}

interface Packed<T> {
  place: FileNumbers;
  sources: T[];
}

/** lerobot's rule for filling files: a source is never split, and opens the next file if the two would reach the limit. */
class Packer<T> {
  readonly files: Packed<T>[] = [];
  private bytes = 0;

  /** With a limit of 0, nothing is joined. */
  constructor(
    private readonly limitMegabytes: number,
    private readonly filesPerChunk: number,
  ) {}

  /** Gives the file that took the source. `canFollow` may keep it out of the current one. */
  add(source: T, bytes: number, canFollow: (before: T) => boolean = () => true): Packed<T> {
    const current = this.files.at(-1);
    if (!current || this.bytes + bytes >= this.limitMegabytes * 2 ** 20 || !canFollow(current.sources.at(-1)!)) {
      const count = this.files.length;
      this.files.push({ place: [Math.floor(count / this.filesPerChunk), count % this.filesPerChunk], sources: [] });
      this.bytes = 0;
    }
    this.bytes += bytes;
    this.files.at(-1)!.sources.push(source);
    return this.files.at(-1)!;
  }

  /** Each file's plan, by its path. */
  plans<Shared>(template: string, shared: Shared, camera?: string): Map<string, { sources: T[] } & Shared> {
    return new Map(
      this.files.map(({ place: own, sources }) => [fillPath(template, own, camera), { sources, ...shared }]),
    );
  }
}

/** An episode of an input, and what becomes of it. */
interface Moving {
  source: Episode;
  planned: PlannedEpisode;
}

/** Groups each input's episodes by file, in the order in which the files first appear. */
const byFile = <File>(inputs: readonly Moving[][], fileOf: (episode: Episode) => File): [File, Moving[]][] =>
  inputs.flatMap((episodes) => [...groupBy(episodes, ({ source }) => fileOf(source))]);

function place(episodes: readonly Moving[], prefix: string, [chunk, file]: FileNumbers): void {
  for (const { planned } of episodes)
    Object.assign(planned.places, { [`${prefix}/chunk_index`]: chunk, [`${prefix}/file_index`]: file });
}

/** Each dataset's episodes, with their new numbers. */
function renumber(datasets: readonly Dataset[], tasks: readonly string[], subtasks?: readonly string[]): Moving[][] {
  const numberOf = new Map(tasks.map((task, number) => [task, number]));
  let index = 0;
  let firstIndex = 0;
  return datasets.map((dataset) => {
    const subtaskNumbers = subtasks && dataset.subtasks!.map((subtask) => subtasks.indexOf(subtask));
    const annotations = renumberAnnotations(dataset, numberOf);
    return dataset.episodes.map((source) => {
      const { length, taskNumbers, listed, stats } = source;
      const frames: Rows = {
        ...rowsOf(source),
        episodeShift: index - source.index,
        indexShift: firstIndex - source.firstIndex,
        taskNumbers: Object.fromEntries(taskNumbers.map((number) => [number, numberOf.get(dataset.tasks[number])!])),
        subtaskNumbers,
        annotations,
      };
      const places = {
        episode_index: index++,
        length,
        dataset_from_index: firstIndex,
        dataset_to_index: (firstIndex += length),
      };
      const texts = [...new Set(taskNumbers.map((number) => dataset.tasks[number]))];
      return { source, planned: { row: listed.row, cells: listed.cells, places, tasks: texts, frames, stats } };
    });
  });
}

/** Cuts the episodes into runs, wherever one does not follow the one before. */
function runsOf(
  episodes: readonly Moving[],
  follows: (before: Moving, next: Moving, first: Moving) => boolean,
): Moving[][] {
  const runs: Moving[][] = [];
  for (const episode of episodes) {
    const run = runs.at(-1);
    if (run && follows(run.at(-1)!, episode, run[0])) run.push(episode);
    else runs.push([episode]);
  }
  return runs;
}

const movesAlike = ({ planned: { frames: a } }: Moving, { planned: { frames: b } }: Moving): boolean =>
  a.file === b.file && a.to === b.from && a.episodeShift === b.episodeShift && a.indexShift === b.indexShift;

function packData(inputs: readonly Moving[][], { features }: Info, packing: Packing): MergePlan['data'] {
  const packer = new Packer<Rows>(packing.concatenateData ? packing.dataFilesSizeInMb : 0, packing.chunksSize);
  for (const episodes of inputs.flatMap((input) => runsOf(input, movesAlike))) {
    const file = episodes[0].source.data;
    const all = episodes.map(({ planned }) => planned.frames);
    const taskNumbers = Object.fromEntries(all.flatMap((frames) => Object.entries(frames.taskNumbers)));
    const rows = { ...all[0], to: all.at(-1)!.to, taskNumbers };
    const bytes = (file.bytes * (rows.to - rows.from)) / file.rows;
    place(episodes, 'data', packer.add(rows, bytes, (before) => before.file.layout === file.layout).place);
  }
  return packer.plans(DEFAULTS.data_path, { features });
}

/** What to copy of one video for these episodes: all of it, or the parts that hold them. */
function piecesOf(file: VideoFile, episodes: Moving[], camera: string, fps: number): [VideoPiece, Moving[]][] {
  if (!episodes[0].source.clips[camera].cut) return [[file, episodes]];
  const cutOf = ({ source }: Moving): [number, number] => source.clips[camera].cut!;
  const follows = (before: Moving, next: Moving, first: Moving): boolean =>
    cutOf(next)[0] <= cutOf(before)[1] &&
    isFindable(Math.round(next.source.clips[camera].fromSeconds * fps) - cutOf(first)[0], next.source.length, fps);
  const inOrder = episodes.toSorted((a, b) => a.source.clips[camera].fromSeconds - b.source.clips[camera].fromSeconds);
  return runsOf(inOrder, follows).map((run) => {
    const from = cutOf(run[0])[0];
    const to = cutOf(run.at(-1)!)[1];
    const frames = to - from;
    const bytes = (file.bytes * frames) / file.frames;
    return [frames === file.frames ? file : { ...file, cut: [from, to], frames, bytes }, run];
  });
}

/** The pieces of one video: first those that are copied, then those that are encoded. */
function allPiecesOf(
  file: VideoFile,
  episodes: Moving[],
  camera: string,
  { fps, features }: Info,
): [Piece, Moving[]][] {
  const isEncoded = ({ source }: Moving): boolean => source.clips[camera].needsEncoding === true;
  const copied = episodes.filter((episode) => !isEncoded(episode));
  const encoded = episodes.filter(isEncoded).map((episode): [Piece, Moving[]] => {
    const { length: frames, clips } = episode.source;
    const from = Math.round(clips[camera].fromSeconds * fps);
    const own: OwnFrames = {
      file,
      cut: clips[camera].cut,
      span: [from, from + frames],
      camera,
      feature: features[camera],
    };
    return [{ ...file, frames, cut: own.span, joinKey: undefined, encoded: own }, [episode]];
  });
  return [...(copied.length > 0 ? piecesOf(file, copied, camera, fps) : []), ...encoded];
}

function packVideos(inputs: readonly Moving[][], camera: string, info: Info, packing: Packing): MergePlan['videos'] {
  const { fps } = info;
  const packer = new Packer<Piece>(packing.concatenateVideos ? packing.videoFilesSizeInMb : 0, packing.chunksSize);
  const files = byFile(inputs, ({ clips }) => clips[camera].file);
  let offset = 0;
  for (const [file, episodes] of files.flatMap(([whole, own]) => allPiecesOf(whole, own, camera, info))) {
    const firstFrame = ({ source }: Moving): number =>
      offset + Math.round(source.clips[camera].fromSeconds * fps) - (file.cut?.[0] ?? 0);
    const canFollow = ({ joinKey }: VideoFile): boolean =>
      joinKey !== undefined &&
      joinKey === file.joinKey &&
      episodes.every((one) => isFindable(firstFrame(one), one.source.length, fps));
    const packed = packer.add(file, file.bytes, canFollow);
    if (packed.sources.length === 1) offset = 0;
    place(episodes, `videos/${camera}`, packed.place);
    for (const episode of episodes) {
      const seconds = (frame: number): number => tickOf(firstFrame(episode) + frame, file, fps) / file.ticksPerSecond;
      episode.planned.places[`videos/${camera}/from_timestamp`] = seconds(0);
      episode.planned.places[`videos/${camera}/to_timestamp`] = seconds(episode.source.length);
    }
    offset += file.frames;
  }
  return packer.plans(DEFAULTS.video_path, { fps }, camera);
}

function packEpisodes(inputs: readonly Moving[][], datasets: Dataset[], { features }: Info): MergePlan['episodes'] {
  const packer = new Packer<EpisodesFilePlan['sources'][number]>(DEFAULTS.data_files_size_in_mb, DEFAULTS.chunks_size);
  for (const [file, episodes] of byFile(inputs, ({ listed }) => listed.file)) {
    const source = { file, episodes: episodes.map(({ planned }) => planned) };
    place(episodes, 'meta/episodes', packer.add(source, file.bytes).place);
  }
  return packer.plans(EPISODES_PATH, { columns: mergeEpisodeColumns(datasets, features), features });
}

function mergeInfo(datasets: readonly Dataset[], tasks: number, packing: Packing): Info {
  const episodes = datasets.flatMap((dataset) => dataset.episodes);
  const [{ info: first }] = datasets;
  const features = mergeFeatures(datasets.map(({ info }) => info));
  const sharesTools = datasets.every(({ info }) => JSON.stringify(info.tools) === JSON.stringify(first.tools));
  return {
    codebase_version: 'v3.0',
    fps: first.fps,
    features,
    ...DEFAULTS,
    total_episodes: episodes.length,
    total_frames: episodes.reduce((sum, { length }) => sum + length, 0),
    total_tasks: tasks,
    chunks_size: packing.chunksSize,
    data_files_size_in_mb: packing.dataFilesSizeInMb,
    video_files_size_in_mb: packing.videoFilesSizeInMb,
    robot_type: first.robot_type,
    splits: { train: `0:${episodes.length}` },
    ...(sharesTools && { tools: first.tools }),
  };
}

/** At least one of the datasets has an episode. */
export function planMerge(all: readonly Dataset[], packing: Packing): MergePlan {
  const tasks = [...new Set(all.flatMap((dataset) => dataset.keptTasks ?? dataset.tasks))];
  const datasets = all.filter(({ episodes }) => episodes.length > 0);
  const info = mergeInfo(datasets, tasks.length, packing);
  const cameras = keysOfType(info, 'video');
  if (cameras.length === 0) info.video_path = null;
  const tables = new Set(datasets.map(({ extras }) => extras[SUBTASKS_PATH]));
  const subtasks =
    tables.size > 1 && 'subtask_index' in info.features
      ? [...new Set(datasets.flatMap((dataset) => dataset.subtasks!))]
      : undefined;
  const inputs = renumber(datasets, tasks, subtasks);
  const carried = Object.keys(info.features).map(
    (key) => [key, datasets.map(({ carriedStats }) => carriedStats[key]).filter(isUsable)] as const,
  );
  return {
    info,
    tasks,
    subtasks,
    extras: new Map(
      Object.entries(datasets[0].extras)
        .filter(([name, hash]) => datasets.every(({ extras }) => extras[name] === hash))
        .map(([name]) => [name, `${datasets[0].root}/${name}`]),
    ),
    data: packData(inputs, info, packing),
    videos: new Map(cameras.flatMap((camera) => [...packVideos(inputs, camera, info, packing)])),
    episodes: packEpisodes(inputs, datasets, info),
    carriedStats: Object.fromEntries(
      carried.filter(([, stats]) => stats.length > 0).map(([key, stats]) => [key, combineStats(stats)]),
    ),
  };
}
