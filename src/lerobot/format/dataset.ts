// A dataset as its check found it: plain data, small enough to hold for many shards at once.
import type { Info } from './info.js';
import type { Column } from '../../table/parquet/schema.js';
import type { Renaming } from '../merge/reconcile.js';
import type { Stats } from './stats.js';

export interface SourceFile {
  /** Absolute. */
  path: string;
  /** Its size and modification time when it was checked. */
  version: string;
  /** Its size as lerobot counts it: for parquet, before compression. */
  bytes: number;
  renaming?: Renaming;
}

export interface DataFile extends SourceFile {
  /** The `index` of its first row. */
  firstIndex: number;
  rows: number;
  /** Equal for files with the same columns, of the same types. */
  layout: string;
}

export interface VideoFile extends SourceFile {
  frames: number;
  ticksPerSecond: number;
  joinKey: string | undefined;
  /** Present if it stores more than its `frames`, which an edit list hides. */
  hidesFrames?: boolean;
}

/** Where an episode is in one camera's videos. */
export interface Clip {
  file: VideoFile;
  fromSeconds: number;
  /** The fewest frames that hold the episode and can be copied alone. Absent if the file is to stay whole. */
  cut?: [from: number, to: number];
  /** A copy would bring pictures that a selection leaves out. */
  needsEncoding?: boolean;
}

export interface Episode {
  index: number;
  length: number;
  /** The `index` of its first row. */
  firstIndex: number;
  /** The position of its first row in its data file. */
  firstRow: number;
  /** The `task_index` values of its rows. */
  taskNumbers: number[];
  /** Its row in the episode metadata. `cells` stand for a row that is in no parquet file. */
  listed: { file: SourceFile; row: number; cells?: Record<string, unknown> };
  data: DataFile;
  /** By camera. */
  clips: Record<string, Clip>;
  /** Statistics by feature, which replace those in its row of the metadata. */
  stats?: Record<string, Stats>;
}

export interface FileRows<File = DataFile> {
  file: File;
  from: number;
  to: number;
}

/** An episode's rows in its data file. */
export const rowsOf = ({ data: file, firstRow: from, length }: Episode): FileRows => ({
  file,
  from,
  to: from + length,
});

export interface Dataset {
  root: string;
  info: Info;
  tasks: string[];
  /** The tasks that go into the output. Default: all. */
  keptTasks?: string[];
  /** Absent if it has no subtasks.parquet. */
  subtasks?: string[];
  /** In order. Their numbers may have gaps. */
  episodes: Episode[];
  /** The columns of the episode metadata, by name. A statistic is there only if every episode has it. */
  episodeColumns: Map<string, Column>;
  /** The statistics of the features that a merge does not measure: cameras above all. */
  carriedStats: Record<string, Stats | undefined>;
  /** The files in `meta/` that are not part of the format, each with the hash of its content. */
  extras: Record<string, string>;
  /** For a selection from a damaged dataset: the episodes that are left out of `episodes`, and the versions of all files. */
  unchecked?: { episodes: number[]; fileVersions: (string | undefined)[] };
}

/** The loader takes the nearest picture, and fails if it is further than this from the time that it wants. */
export const TOLERANCE_SECONDS = 1e-4;

/** Beyond this time, one step of a float32 is more than the tolerance. */
const EXACT_SECONDS = 1024;

/** Whether the loader, which compares times as float32, finds each frame of an episode that starts at this frame. */
export function isFindable(firstFrame: number, length: number, fps: number): boolean {
  if ((firstFrame + length) / fps < EXACT_SECONDS) return true;
  for (let frame = 0; frame < length; frame++) {
    const wanted = Math.fround(firstFrame / fps + Math.fround(frame / fps));
    if (Math.abs(wanted - Math.fround((firstFrame + frame) / fps)) >= TOLERANCE_SECONDS) return false;
  }
  return true;
}

/** GR00T's `annotation.*` features, which hold numbers of tasks as `task_index` does. */
export interface Annotations {
  keys: string[];
  /** The new number of each of the dataset's tasks. */
  taskNumbers: (number | undefined)[];
}

export const annotationKeys = ({ features }: Info): string[] =>
  Object.keys(features).filter((key) => key.startsWith('annotation.') && /^u?int/.test(features[key].dtype));

/** Undefined if no annotation changes. `numberOf` gives the new numbers by text. */
export function renumberAnnotations({ info, tasks }: Dataset, numberOf: Map<string, number>): Annotations | undefined {
  const keys = annotationKeys(info);
  if (keys.length === 0 || tasks.every((task, number) => numberOf.get(task) === number)) return undefined;
  return { keys, taskNumbers: tasks.map((task) => numberOf.get(task)) };
}
