// A video as an item of a job.
import { basename } from 'node:path';
import { locate } from '../io/locations/index.js';
import type { Span } from '../io/ranges.js';
import type { Item } from '../job/types.js';

/** An input whose videos are known only as it is read. Its item's id is no name in the output. */
export interface StreamData {
  name: string;
  /** Its name in the output if it is one video, or with --keep-tree its folder. */
  stem: string;
  extensions?: readonly string[];
  allowUnterminated?: boolean;
  /** For an archive with no video in it. */
  ifEmpty: 'warn' | 'fail' | 'refuse';
}

/** Absent for the file that the item's `source` names. */
export type VideoData =
  | undefined
  | {
      /** In an archive, or in a copy that we made. */
      span?: Span;
      /** The compressed file of which that is a copy. */
      origin?: { path: string; version: string };
      /** The name of a video that is fetched when its turn comes. */
      remote?: string;
      stream?: StreamData;
      /** Why it cannot be read. The rest of a cut archive is such an item too. It always fails. */
      damage?: string;
    };

/** The id is the video's name in the output. */
export type Video = Item<VideoData>;

export const UNREADABLE = 'unreadable';

export const fileOf = ({ data, source }: Video): string =>
  data?.span?.path ?? data?.remote ?? data?.stream?.name ?? source;

/** There is no telling whether it has changed, so each run reads it again. */
export const isUnversioned = ({ version }: Video): boolean => version === '';

/** A copy is named for its content, and that is its version. */
export const isCopy = (video: Video): boolean => basename(fileOf(video)) === video.version;

export async function versionOfVideo(video: Video): Promise<string | undefined> {
  const { origin, damage } = video.data ?? {};
  if (origin) {
    const version = (await locate(origin.path).info())?.version;
    return version === origin.version ? video.version : version;
  }
  return damage !== undefined || isCopy(video) || isUnversioned(video)
    ? video.version
    : (await locate(fileOf(video)).info())?.version;
}

/** The user's file that holds it, if there is one. */
export const inputsOfVideo = (video: Video): string[] =>
  video.data?.origin ? [video.data.origin.path] : isCopy(video) || isUnversioned(video) ? [] : [fileOf(video)];
