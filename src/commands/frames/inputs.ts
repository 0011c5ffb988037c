// Finds the videos, and gives each its name in the output.
import { fstatSync } from 'node:fs';
import { stat } from 'node:fs/promises';
import { basename, dirname, extname, join, normalize, relative, resolve } from 'node:path';
import { FILE_CONCURRENCY, mapLimited } from '../../io/concurrency.js';
import { listSome, RefusedError } from '../../io/errors.js';
import { fileStamp } from '../../io/files.js';
import { isUrl } from '../../io/http.js';
import { resolveInputs } from '../../io/inputs.js';
import { commonFolder, compareText, findFiles, type FoundFile, resolveEach } from '../../io/names.js';
import { shownName } from '../../io/redact.js';
import { isFileName } from '../../io/source.js';
import type { Item } from '../../job/types.js';
import type { Span } from '../../tar/listing.js';
import { isShardName } from '../../tar/names.js';
import { isVideoName } from '../../video/names.js';
import type { FramesOptions } from './settings.js';
import { openInput, type StagingSettings } from './staging.js';

/**
 * The id is the video's name in the output. A video with no data is the file that `source` names. An archive that
 * cannot be read to its end is an item too, which always fails.
 */
export type Video = Item<VideoData>;

export interface VideoData {
  span?: Span;
  damage?: string;
}

const STREAMS_AT_ONCE = 8;

const isStdinRedirected = (): boolean => [fstatSync(0)].some((stats) => stats.isFIFO() || stats.isFile());

async function findSavVideos(folder: string): Promise<FoundFile[]> {
  const files = await findFiles(folder, (name) => /\.mp4$/i.test(name));
  return files.filter(({ treePath }) => treePath.split('/').length === 2);
}

/** A folder or a glob gives its videos. Only if it has none does it give its tar shards, which may be our own output. */
function preferVideos(files: FoundFile[]): FoundFile[] {
  const hasVideos = files.some(({ path }) => isVideoName(path));
  return hasVideos ? files.filter(({ path, treePath }) => treePath === '' || !isShardName(path)) : files;
}

function withoutExtension(path: string): string {
  return join(dirname(path), basename(path, extname(path)));
}

/** A URL or a command goes by the last video name in it. */
function streamName(name: string, label: string): string {
  const words = isUrl(name)
    ? [decodeURIComponent(basename(new URL(name).pathname))]
    : label.split(/[\s'"?]+/).filter(isVideoName);
  return basename(words.at(-1) || (name === '-' ? 'stdin' : 'stream'));
}

function refuseClashes(videos: readonly Video[], keepTree: boolean): void {
  const firstWith = new Map<string, string>();
  const clashes: string[] = [];
  for (const { id, source } of videos) {
    if (id === '.' || id.split('/').includes('..')) throw new RefusedError(`${source} would lead outside the output`);
    if (firstWith.has(id)) clashes.push(`${firstWith.get(id)} and ${source} are both "${id}"`);
    else firstWith.set(id, source);
  }
  for (const { id, source } of videos) {
    for (let parent = dirname(id); parent !== '.'; parent = dirname(parent)) {
      if (firstWith.has(parent)) clashes.push(`${source} would go inside the frames of ${firstWith.get(parent)}`);
    }
  }
  if (clashes.length === 0) return;
  const fix = keepTree ? 'Rename them, or name a folder above them as the input.' : 'Rename them, or use --keep-tree.';
  throw new RefusedError(`videos would share an output folder:${listSome(clashes)}\n${fix}`);
}

/** Each input once, by its absolute path, with the name that it has if it is a video. */
function nameInputs(files: readonly FoundFile[], keepTree: boolean): Map<string, string> {
  // Videos that were named one by one keep their paths below the folder that they all share.
  const root = commonFolder(
    files.filter(({ path, treePath }) => treePath === '' && isFileName(path)).map(({ path }) => path),
  );
  const names = new Map<string, string>();
  for (const { path, treePath } of files) {
    const key = isFileName(path) ? resolve(path) : path;
    const name = !isFileName(path)
      ? streamName(path, shownName(path))
      : keepTree
        ? treePath || relative(root, key)
        : basename(path);
    if (!names.has(key)) names.set(key, withoutExtension(name));
  }
  return names;
}

async function openVideos(input: string, id: string, keepTree: boolean, staging: StagingSettings): Promise<Video[]> {
  const label = shownName(input);
  const { videos, damage } = await openInput(input, label, staging);
  const items = videos.map(({ member, span, stamp }): Video => {
    if (member === undefined)
      return { id, source: label, stamp, cost: span.size, data: span.path === input ? undefined : { span } };
    // With --keep-tree, each archive is a folder.
    const name = keepTree ? `${id.replace(/\.tar$/i, '')}/${normalize(member.replace(/^\/+/, ''))}` : basename(member);
    const inside = name.split('/').includes('..') ? '..' : withoutExtension(name);
    return { id: inside, source: `${label}#${member}`, stamp, cost: span.size, data: { span } };
  });
  if (damage === undefined) return items;
  return [
    ...items,
    { id: `the rest of ${label.replaceAll('/', '_')}`, source: label, stamp: 'damaged', cost: 0, data: { damage } },
  ];
}

type VideoInputs = Pick<FramesOptions, 'inputs' | 'filelist' | 'savVidDir' | 'keepTree' | 'onNotice'>;

export async function findVideos(options: VideoInputs, staging: StagingSettings): Promise<Video[]> {
  const keepTree = options.keepTree ?? false;
  const savFolders = options.savVidDir === undefined ? [] : [options.savVidDir];
  const isBare = !options.inputs?.length && options.filelist === undefined && savFolders.length === 0;
  const named = isBare && isStdinRedirected() ? { inputs: ['-'] } : options;
  const groups = await resolveInputs(named, (name) => isVideoName(name) || isShardName(name));
  const savGroups = await resolveEach(savFolders, findSavVideos);
  const chosen = groups.map(preferVideos);
  const passedOver = groups.flat().length - chosen.flat().length;
  if (passedOver > 0)
    options.onNotice?.(`passing over ${passedOver} tar files that lie among videos; name them to have them read`);
  const inputs = [...nameInputs([...chosen, ...savGroups].flat(), keepTree)];
  const isPlain = ([input]: [string, string]): boolean => isFileName(input) && isVideoName(input);
  const plain = await mapLimited(inputs.filter(isPlain), FILE_CONCURRENCY, async ([source, id]): Promise<Video> => {
    // A file that cannot be read fails as an item, by name, and does not stop the others.
    const stats = await stat(source).catch(() => undefined);
    return { id, source, stamp: stats ? fileStamp(stats) : 'unreadable', cost: stats?.size ?? 0 };
  });
  const others = inputs.filter((input) => !isPlain(input));
  const opened = await mapLimited(others, STREAMS_AT_ONCE, ([input, id]) => openVideos(input, id, keepTree, staging));
  const videos = [plain, ...opened].flat();
  if (videos.length === 0) {
    const places = [
      ...(options.filelist === undefined ? (options.inputs ?? []) : [options.filelist]),
      ...savFolders.map((folder) => join(folder, '*/*.mp4')),
    ];
    throw new RefusedError(
      places.length > 0
        ? `no videos found in:${listSome(places.map(shownName))}`
        : 'no videos found: no input was given',
    );
  }
  const empty = [
    ...groups.flatMap((group, i) =>
      group.length > 0 ? [] : options.filelist === undefined ? named.inputs![i] : `entry ${i + 1} of the list`,
    ),
    ...savFolders.filter((_, i) => savGroups[i].length === 0),
    ...others.filter((_, i) => opened[i].length === 0).map(([input]) => input),
  ];
  if (empty.length > 0) options.onNotice?.(`warning: no videos found in:${listSome(empty.map(shownName))}`);
  refuseClashes(videos, keepTree);
  return videos.sort((a, b) => compareText(a.id, b.id));
}
