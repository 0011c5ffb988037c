// A video's name in the output, and the check that no two share one.
import { basename, dirname, extname, join, normalize, relative } from 'node:path';
import { unescape } from 'node:querystring';
import { listSome, RefusedError } from '../../io/errors.js';
import type { Found, Location } from '../../io/locations/location.js';
import { commonFolder } from '../../io/names.js';
import { isShardName } from '../../tar/format/names.js';
import { isVideoName } from '../../video/names.js';
import type { Video } from './video.js';

const withoutExtension = (path: string): string => join(dirname(path), basename(path, extname(path)));

/** Whether an input is a tar archive by its name. A URL's query is no part of that. */
export const isArchiveLabel = (label: string): boolean =>
  !label.startsWith('pipe:') && isShardName(label.replace(/[?#]\*+$/, ''));

/** A URL or a command goes by the last video name in it. */
export function fileNameOf({ scheme, name, label }: Location): string {
  if (scheme === 'stdio') return name === '-' ? 'stdin' : label.replace(' ', '_');
  if (scheme === 'command') return basename(label.split(/[\s'"?]+/).findLast(isVideoName) ?? 'stream');
  if (scheme !== 'http') return basename(name);
  return basename(URL.canParse(name) ? unescape(basename(new URL(name).pathname)) : '') || 'stream';
}

const hasTree = ({ scheme }: Location): boolean => ['file', 's3', 'hub'].includes(scheme);

/** Each input once, with the name that it has if it is a video. */
export function nameInputs(inputs: readonly Found[], keepTree: boolean): { location: Location; id: string }[] {
  // Videos that were named one by one keep their paths below the folder that they all share.
  const alone = inputs.filter(({ location, treePath }) => treePath === '' && hasTree(location));
  const rootOf = (scheme: string): string =>
    commonFolder(alone.flatMap(({ location }) => (location.scheme === scheme ? location.name : [])));
  const roots: Record<string, string> = { file: rootOf('file'), s3: rootOf('s3'), hub: rootOf('hub') };
  const named = new Map<string, { location: Location; id: string }>();
  for (const { location, treePath } of inputs) {
    const name =
      keepTree && hasTree(location)
        ? treePath || relative(roots[location.scheme], location.name)
        : fileNameOf(location);
    if (!named.has(location.name)) named.set(location.name, { location, id: idOf(name) });
  }
  return [...named.values()];
}

/** A key or a member may have any parts. One that leads upwards is kept as `..`, to be refused. */
const idOf = (name: string): string =>
  name.split('/').includes('..') ? '..' : withoutExtension(name.replace(/^\/+/, ''));

/** With --keep-tree, each archive is a folder. */
export const memberId = (archiveId: string, member: string, keepTree: boolean): string =>
  idOf(keepTree ? `${archiveId.replace(/\.tar$/i, '')}/${normalize(member.replace(/^\/+/, ''))}` : basename(member));

const adviceFor = (keepTree: boolean): string =>
  keepTree ? 'Rename them, or name a folder above them as the input.' : 'Rename them, or use --keep-tree.';

export const describeClash = (clash: string, keepTree: boolean): string =>
  `videos would share an output folder: ${clash}. ${adviceFor(keepTree)}`;

export class TakenNames {
  private readonly videos = new Map<string, string>();
  /** The folders above those, each with a video in it. */
  private readonly parents = new Map<string, string>();

  /** Says in words why the video cannot have its name, if it cannot. */
  clashOf({ id, source }: Video): string | undefined {
    if (id === '.' || id === '..') return `${source} would lead outside the output`;
    if (this.videos.has(id)) return `${this.videos.get(id)} and ${source} are both "${id}"`;
    if (this.parents.has(id)) return `${this.parents.get(id)} would go inside the frames of ${source}`;
    for (let parent = dirname(id); parent !== '.'; parent = dirname(parent))
      if (this.videos.has(parent)) return `${source} would go inside the frames of ${this.videos.get(parent)}`;
    return undefined;
  }

  /** `clashOf`, and without a clash the name is the video's. */
  take(video: Video): string | undefined {
    const clash = this.clashOf(video);
    if (clash) return clash;
    this.videos.set(video.id, video.source);
    for (let parent = dirname(video.id); parent !== '.'; parent = dirname(parent))
      this.parents.set(parent, video.source);
    return undefined;
  }
}

export function refuseClashes(videos: readonly Video[], keepTree: boolean): void {
  const names = new TakenNames();
  const outside = videos.find(({ id }) => id === '.' || id === '..');
  if (outside) throw new RefusedError(names.clashOf(outside)!);
  // With --keep-tree, all that a stream holds goes below its own name.
  const named = videos.flatMap((video) => {
    const stem = video.data?.stream?.stem;
    if (stem === undefined) return [video];
    return keepTree && isArchiveLabel(video.source) ? [{ ...video, id: stem.replace(/\.tar$/i, '') }] : [];
  });
  const clashes = named.flatMap((video) => names.take(video) ?? []);
  if (clashes.length > 0)
    throw new RefusedError(`videos would share an output folder:${listSome(clashes)}\n${adviceFor(keepTree)}`);
}
