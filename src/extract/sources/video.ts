// A video as an item of a job.
import { basename } from 'node:path';
import { ignoreInputFault, inputChanged } from '../../io/faults.js';
import { locate } from '../../io/locations/index.js';
import type { Span } from '../../io/bytes/ranges.js';
import type { Item } from '../../job/types.js';
import type { Range } from '../../video/select/clips.js';
import type { Selection } from '../../video/select/selection.js';

/** An input whose videos are known only as it is read. Its item's id is no name in the output. */
interface StreamData {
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

/** What a sample has besides its pictures. */
export interface Annotation {
  caption?: string;
  /** A class's number, and its name if we did the numbering. */
  label?: string;
  className?: string;
  /** JSON text. */
  meta?: string;
}

/** A clip that a manifest asks for. */
export interface ListedClip extends Range, Annotation {
  key: string;
  row: number;
}

/** A file of its own, a member of an archive, bytes from a stream, or a link that cannot be followed. */
export type Sidecar = { name: string; version: string } | { span: Span } | { bytes: Buffer } | { damage: string };

/** The id is the video's name in the output. */
export interface Video extends Item<VideoData> {
  /** By extension. */
  sidecars?: Record<string, Sidecar>;
  folderClass?: Pick<Annotation, 'label' | 'className'>;
  clips?: ListedClip[];
}

export function selectionFor({ clips }: Video, selection: Selection): Selection {
  const { sampling } = selection;
  return sampling.by === 'clips' ? { ...selection, sampling: { ...sampling, ranges: clips } } : selection;
}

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

/** A video that cannot be read fails as an item, by name, and does not stop the others. */
export async function lookAtVideo(id: string, name: string): Promise<Video> {
  const location = locate(name);
  const [source, data] = location.path === undefined ? [location.label, { remote: name }] : [name, undefined];
  const info = await location.info().then(
    (found) => found ?? (data && { version: '', size: 0 }),
    (error: unknown) => data && ignoreInputFault(error),
  );
  return { id, source, version: info?.version ?? UNREADABLE, cost: info?.size ?? 0, data };
}

/** A task checks an item before and after its work. A video in a shard or an archive is no item, so it has this check. */
export async function assertVideoUnchanged(video: Video): Promise<void> {
  const version = await versionOfVideo(video);
  if (version !== undefined && version !== video.version) throw inputChanged();
}
