// meta/info.json, and the names of a dataset's files.
import { existsSync, readFileSync } from 'node:fs';
import { join } from 'node:path';
import { parsePythonJson } from '../../io/bytes/python-json.js';
import { decodeUtf8 } from '../../io/bytes/text.js';
import { RefusedError } from '../../io/errors.js';

export interface Feature {
  dtype: string;
  shape: number[];
  info?: Record<string, unknown>;
  [other: string]: unknown;
}

export interface Info extends Omit<typeof DEFAULTS, 'video_path' | 'robot_type'> {
  codebase_version: string;
  fps: number;
  features: Record<string, Feature>;
  video_path: string | null;
  robot_type: string | null;
  splits?: Record<string, string>;
  [other: string]: unknown;
}

/** The two numbers in a file's path. */
export type FileNumbers = [chunk: number, file: number];

export const META = { info: 'meta/info.json', stats: 'meta/stats.json', tasks: 'meta/tasks.parquet' };
export const SUBTASKS_PATH = 'meta/subtasks.parquet';
export const EPISODES_PATH = 'meta/episodes/chunk-{chunk_index:03d}/file-{file_index:03d}.parquet';
export const BOOKKEEPING = ['timestamp', 'frame_index', 'episode_index', 'index', 'task_index'];

export const DEFAULTS = {
  total_episodes: 0,
  total_frames: 0,
  total_tasks: 0,
  chunks_size: 1000,
  data_files_size_in_mb: 100,
  video_files_size_in_mb: 200,
  data_path: 'data/chunk-{chunk_index:03d}/file-{file_index:03d}.parquet',
  video_path: 'videos/{video_key}/chunk-{chunk_index:03d}/file-{file_index:03d}.mp4',
  robot_type: null,
};

/** Fills a path template. In v2, the file's number is the episode's. */
export function fillPath(template: string, [chunk, file]: FileNumbers, camera = ''): string {
  return template.replace(
    /\{(video_key|chunk_index|file_index|episode_chunk|episode_index)(?::0?(\d?)d)?\}/g,
    (_, name: string, width?: string) =>
      name === 'video_key' ? camera : String(name.includes('chunk') ? chunk : file).padStart(Number(width ?? 0), '0'),
  );
}

export const keysOfType = ({ features }: Pick<Info, 'features'>, ...dtypes: string[]): string[] =>
  Object.keys(features).filter((key) => dtypes.includes(features[key].dtype));

export const isFeatureKey = (key: string): boolean => !/^\.{0,2}$|[/\0]/.test(key);
export const isV2 = ({ codebase_version }: Info): boolean => /^v2\.[01]/.test(codebase_version);

export const isNumeric = ({ dtype }: Feature): boolean => /^(bool|u?int\d+|float\d+)$/.test(dtype);
export const valuesPerRow = ({ shape }: Feature): number => shape.reduce((product, side) => product * side, 1);
export const isDataset = (folder: string): boolean =>
  [META.info, META.tasks, 'meta/episodes', 'meta.lance'].some((name) => existsSync(join(folder, name)));

export const readPythonJson = (path: string): unknown => parsePythonJson(decodeUtf8(readFileSync(path), 'it'));

/** Throws if the file is not one that lerobot would open. */
export function readInfo(root: string): Info {
  const path = join(root, META.info);
  const isInTable = !existsSync(path) && existsSync(join(root, 'meta.lance'));
  const info: Info = { ...DEFAULTS, ...((isInTable ? { storage_format: 'lance' } : readPythonJson(path)) as Info) };
  const { codebase_version: version, fps, features, storage_format: storage } = info;
  if (storage === 'lance' || (existsSync(join(root, 'frames.lance')) && !existsSync(join(root, 'data'))))
    throw new RefusedError(
      'the dataset is in Lance storage, which shardmill does not read; use its Parquet and MP4 form',
    );
  if (typeof version !== 'string' || !(version.startsWith('v3.') || isV2(info)))
    throw new Error(`its codebase_version is ${JSON.stringify(version)}, not v2.0, v2.1 or v3.0`);
  if (!(Number.isFinite(fps) && fps > 0)) throw new Error(`its fps is ${JSON.stringify(fps)}`);
  const lacking = BOOKKEEPING.filter((key) => !features?.[key]);
  if (lacking.length > 0) throw new Error(`it lacks the features ${lacking.join(', ')}`);
  for (const [key, feature] of Object.entries(features)) {
    if (!isFeatureKey(key)) throw new Error(`"${key}" cannot be the key of a feature`);
    if (typeof feature?.dtype !== 'string' || !Array.isArray(feature.shape))
      throw new Error(`its feature ${key} has no dtype or no shape`);
  }
  if (keysOfType(info, 'video').length > 0 && !info.video_path) throw new Error('it has videos and no video_path');
  // lerobot's converter from v2 gives an fps key to every feature but the videos.
  for (const feature of isV2(info) ? Object.values(features) : []) if (feature.dtype !== 'video') feature.fps = fps;
  return info;
}
