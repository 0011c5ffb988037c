// A video as an item of a job.
import { basename } from 'node:path';
import { ignoreInputFault } from '../../io/faults.js';
import { locate } from '../../io/locations/index.js';
import type { Span } from '../../io/bytes/ranges.js';
import type { Item } from '../../job/types.js';
import type { Range } from '../../video/select/clips.js';
import type { Selection } from '../../video/select/selection.js';
import { type Archive, indexOf } from './member-index.js';

/** An input whose videos are known only as it is read. Its item's id is not a name in the output. */
export interface StreamSource {
  kind: 'stream';
  name: string;
  /** Its name in the output if it is one video, or with --keep-tree its folder. */
  stem: string;
  extensions?: readonly string[];
  allowUnterminated?: boolean;
  /** What to do if it is an archive with no video in it. */
  ifEmpty: 'warn' | 'fail' | 'refuse';
}

/** A member of the archive `name`. It is looked for when its turn comes, so only a manifest's videos are these. */
interface MemberSource {
  kind: 'member';
  name: string;
  member: string;
  archiveBytes: number;
}

/** The compressed file that a copy was made from. */
export interface Origin {
  path: string;
  version: string;
}

/** Where a video's bytes are. */
export type VideoSource =
  /** In the file that the item's `source` names. */
  | { kind: 'file' }
  /** In an archive, or in a copy that we made. */
  | { kind: 'span'; span: Span; origin?: Origin }
  /** At a URL, from which they are fetched when the video's turn comes. */
  | { kind: 'remote'; name: string }
  | StreamSource
  | MemberSource
  /** Nowhere, as for a dead link or the rest of a cut archive. The item always fails, with `damage` as its cause. */
  | { kind: 'unreadable'; damage: string; origin?: Origin; isTransient?: true };

export const FILE: VideoSource = { kind: 'file' };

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
  /** Set if its row has no key. */
  hasDefaultKey?: true;
  /** Set if its row and its video are both gone. */
  isKept?: true;
  /** A shot has none. */
  row?: number;
  /** The manifest that the row is in, if there are several. */
  manifest?: string;
  split?: string;
}

/** A video with all its clips, in the order of their rows. */
export interface ListedVideo {
  /** What to call the video, and what to open. */
  id: string;
  name: string;
  /** What makes it the same video in the next run. Format 1 had none. */
  identity?: string;
  /** Set if the output has {split}. The video is then listed once for each. */
  split?: string;
  clips: ListedClip[];
}

/** Default keys hold a hash of it. */
export function rangeOf({ start, end, startFrame, endFrame, crop }: Range): string {
  const frames = (startFrame ?? endFrame) === undefined ? '' : ` #${startFrame ?? ''}-${endFrame ?? ''}`;
  const picture = crop ? ` ${crop.width}x${crop.height}+${crop.x}+${crop.y}` : '';
  return `${start}-${end ?? ''}${frames}${picture}`;
}

export const describeRow = (row: number, manifest: string | undefined): string =>
  manifest === undefined ? `row ${row}` : `row ${row} of ${manifest}`;

/** A file of its own, a member of an archive, bytes from a stream, or a link that cannot be followed. */
export type Sidecar = { name: string; version: string } | { span: Span } | { bytes: Buffer } | { damage: string };

/** The id is the video's name in the output. */
export interface Video extends Item<VideoSource> {
  /** By extension. */
  sidecars?: Record<string, Sidecar>;
  folderClass?: Pick<Annotation, 'label' | 'className'>;
  /** Set if it has no caption, and others have. */
  getsEmptyCaption?: true;
  clips?: ListedClip[];
  identity?: string;
  /** Set if it is in a plan only so that its samples stay. */
  isGone?: true;
}

export const identityOf = ({ id, identity }: Video): string => identity ?? id;

export function selectionFor({ clips }: Video, selection: Selection): Selection {
  const { sampling } = selection;
  return sampling.by === 'clips' ? { ...selection, sampling: { ...sampling, ranges: clips } } : selection;
}

export const UNREADABLE = 'unreadable';

export const isStream = (video: Video): video is Video & { data: StreamSource } => video.data.kind === 'stream';

export type MemberVideo = Video & { data: MemberSource };

export const isMember = (video: Video): video is MemberVideo => video.data.kind === 'member';

export const archiveOf = ({ version, data }: MemberVideo): Archive => ({
  name: data.name,
  version: version === '' || version === UNREADABLE ? undefined : version,
  size: data.archiveBytes,
});

/** The name that is opened to read the video. */
export function fileOf({ data, source }: Video): string {
  if (data.kind === 'span') return data.span.path;
  return 'name' in data ? data.name : source;
}

export const originOf = ({ data }: Video): Origin | undefined =>
  data.kind === 'span' || data.kind === 'unreadable' ? data.origin : undefined;

/** A video with no version, such as a command's output, may have changed, so each run reads it again. */
export const isUnversioned = ({ version }: Video): boolean => version === '';

/** A copy is named for its content, and that is its version. */
export const isCopy = (video: Video): boolean => basename(fileOf(video)) === video.version;

export async function versionOfVideo(video: Video): Promise<string | undefined> {
  const origin = originOf(video);
  if (origin) {
    const version = (await locate(origin.path).info())?.version;
    return version === origin.version ? video.version : version;
  }
  return video.data.kind === 'unreadable' || isCopy(video) || isUnversioned(video)
    ? video.version
    : (await locate(fileOf(video)).info())?.version;
}

/** Whether its file cannot be found or reached now, so that its samples could not be made again. */
export async function isGone(video: Video): Promise<boolean> {
  if (video.isGone || video.version === UNREADABLE) return true;
  // A manifest's video has just been looked at.
  if (video.clips && video.identity !== undefined && !isUnversioned(video) && !isMember(video)) return false;
  try {
    if (isMember(video)) return !(await indexOf(archiveOf(video))).find(video.data.member);
    const version = await versionOfVideo(video);
    // A dead link has no version, and neither has a sound one on some servers.
    const location = locate(fileOf(video));
    const source = !version && location.isRemote ? await location.open() : undefined;
    try {
      await source?.read();
    } finally {
      await source?.close();
    }
    return false;
  } catch (error) {
    return ignoreInputFault(error) ?? true;
  }
}

/** The user's file that holds it, if there is one. */
export function inputsOfVideo(video: Video): string[] {
  const origin = originOf(video);
  if (origin) return [origin.path];
  return isCopy(video) || isUnversioned(video) ? [] : [fileOf(video)];
}

/** A video that cannot be read fails as an item, by name, and does not stop the others. */
export async function lookAtVideo(id: string, name: string): Promise<Video> {
  const location = locate(name);
  const isFile = location.path !== undefined;
  const info = await location.info().then(
    (found) => found ?? (isFile ? undefined : { version: '', size: 0 }),
    (error: unknown) => (isFile ? undefined : ignoreInputFault(error)),
  );
  const data: VideoSource = isFile ? FILE : { kind: 'remote', name };
  const source = isFile ? name : location.label;
  return { id, source, version: info?.version ?? UNREADABLE, cost: info?.size ?? 0, data };
}
