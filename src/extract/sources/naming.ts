// What an input's name says about it, a video's name in the output, and the check that no two videos share one.
import { basename, dirname, extname, join, normalize, relative } from 'node:path';
import { listSome, RefusedError } from '../../io/errors.js';
import { groupBy } from '../../io/lists.js';
import { locate } from '../../io/locations/index.js';
import type { Found, Location } from '../../io/locations/location.js';
import { commonFolder } from '../../io/names.js';
import { isTableName } from '../../table/row.js';
import { isShardName } from '../../tar/format/names.js';
import { isVideoName } from '../../video/names.js';
import { fileOf, type Video } from './video.js';

const withoutExtension = (path: string): string => join(dirname(path), basename(path, extname(path)));

/** Whether a stream is a tar archive by its name. A URL's query is no part of that, and a command has no name. */
export const isNamedArchive = (stream: Video): boolean =>
  !locate(fileOf(stream)).isStream && isShardName(stream.source.replace(/[?#]\*+$/, ''));

/** A command is named for the last video name in it. */
export function fileNameOf({ fileName, isStream, isStdio, name, label }: Location): string {
  if (isStdio) return name === '-' ? 'stdin' : label.replace(' ', '_');
  return (isStream ? basename(label.split(/[\s'"?]+/).findLast(isVideoName) ?? '') : fileName) || 'stream';
}

/** Each input once, with the name that it has if it is a video. */
export function nameInputs(inputs: readonly Found[], keepTree: boolean): { location: Location; id: string }[] {
  // Videos that were named one by one keep their paths below the folder that they all share.
  const alone = inputs.filter(({ location, treePath }) => treePath === '' && location.canList);
  const roots = new Map<string, string>();
  for (const [scheme, own] of groupBy(alone, ({ location }) => location.scheme))
    roots.set(scheme, commonFolder(own.map(({ location }) => location.name)));
  const named = new Map<string, { location: Location; id: string }>();
  for (const { location, treePath } of inputs) {
    const name =
      keepTree && location.canList
        ? treePath || relative(roots.get(location.scheme)!, location.name)
        : fileNameOf(location);
    if (!named.has(location.name)) named.set(location.name, { location, id: idOf(name) });
  }
  return [...named.values()];
}

/** The name of an object or a member may lead upwards. Its id is then `..`, which is refused later. */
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
  /** The folders above the videos' own, each with the source of one video in it. */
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

  /** Gives the video its name, or says why it cannot have it. */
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
    if (video.data.kind !== 'stream') return [video];
    return keepTree && isNamedArchive(video) ? [{ ...video, id: video.data.stem.replace(/\.tar$/i, '') }] : [];
  });
  const clashes = named.flatMap((video) => names.take(video) ?? []);
  if (clashes.length > 0)
    throw new RefusedError(`videos would share an output folder:${listSome(clashes)}\n${adviceFor(keepTree)}`);
}

/** For a zip, a table or a list that was given as a video, says what it is and which command takes it. Undefined if it may be a video. */
export function describeOtherKind(label: string, head: Buffer): string | undefined {
  const name = label.replace(/[?#]\*+$/, '');
  const start = head.toString('latin1', 0, 4);
  if (start === 'PK\x03\x04')
    return 'it is a zip file, not a video; unzip it and name the folder, of which "shardmill pack" can make tar shards';
  if (start === 'PAR1' || isTableName(name) || /\.(jsonl|ndjson)(\.gz)?$/i.test(name))
    return 'it is a table, not a video; "shardmill clips --manifest" takes a table of clips';
  return /\.(txt|lst|list)$/i.test(name) ? 'it is text, not a video; --filelist takes a list of videos' : undefined;
}
