// Finds the videos, and gives each its name in the output.
import { createReadStream } from 'node:fs';
import { stat } from 'node:fs/promises';
import { basename, dirname, extname, join, relative, resolve } from 'node:path';
import { FILE_CONCURRENCY, mapLimited } from '../../io/concurrency.js';
import { describeError, listSome, RefusedError } from '../../io/errors.js';
import { fileStamp } from '../../io/files.js';
import { commonFolder, compareText, findFiles, type FoundFile, resolveEach } from '../../io/names.js';
import { readList } from '../../io/text.js';
import type { Item } from '../../job/types.js';
import type { FramesOptions } from './settings.js';

const VIDEO_EXTENSIONS = new Set(
  '3g2 3gp asf avi f4v flv m2ts m2v m4v mkv mov mp4 mpeg mpg mts mxf ogv qt ts vob webm wmv y4m'.split(' '),
);

export function isVideoName(name: string): boolean {
  return VIDEO_EXTENSIONS.has(extname(name).slice(1).toLowerCase());
}

async function listedInputs({ inputs = [], filelist }: FramesOptions): Promise<readonly string[]> {
  if (filelist === undefined) return inputs;
  return readList(filelist === '-' ? process.stdin : createReadStream(filelist), filelist).catch((error: unknown) => {
    throw new RefusedError(`cannot read the list: ${describeError(error)}`);
  });
}

async function findSavVideos(folder: string): Promise<FoundFile[]> {
  const files = await findFiles(folder, (name) => /\.mp4$/i.test(name));
  return files.filter(({ treePath }) => treePath.split('/').length === 2);
}

function withoutExtension(path: string): string {
  return join(dirname(path), basename(path, extname(path)));
}

/** Videos that were named one by one keep their paths below the folder that they all share. */
function nameVideos(files: readonly FoundFile[], keepTree: boolean): Map<string, string> {
  const root = commonFolder(files.filter(({ treePath }) => treePath === '').map(({ path }) => path));
  const names = new Map<string, string>();
  for (const { path, treePath } of files) {
    const absolute = resolve(path);
    const name = keepTree ? treePath || relative(root, absolute) : basename(path);
    if (!names.has(absolute)) names.set(absolute, withoutExtension(name));
  }
  return names;
}

function refuseClashes(names: Map<string, string>, keepTree: boolean): void {
  const firstWith = new Map<string, string>();
  const clashes: string[] = [];
  for (const [path, name] of names) {
    if (firstWith.has(name)) clashes.push(`${firstWith.get(name)} and ${path} are both "${name}"`);
    else firstWith.set(name, path);
    if (name === '.' || name.split('/').includes('..')) clashes.push(`${path} has no name inside the output`);
  }
  for (const [path, name] of names) {
    for (let parent = dirname(name); parent !== '.'; parent = dirname(parent)) {
      if (firstWith.has(parent)) clashes.push(`${path} would go inside the frames of ${firstWith.get(parent)}`);
    }
  }
  if (clashes.length === 0) return;
  const fix = keepTree ? 'Rename them, or name a folder above them as the input.' : 'Rename them, or use --keep-tree.';
  throw new RefusedError(`videos would share an output folder:${listSome(clashes)}\n${fix}`);
}

/** One item for each video, whose id is its folder's path in the output. */
export async function findVideos(options: FramesOptions): Promise<Item<never>[]> {
  const inputs = await listedInputs(options);
  const savFolders = options.savVidDir === undefined ? [] : [options.savVidDir];
  const files = [
    ...(await resolveEach(inputs, (input) => findFiles(input, isVideoName))),
    ...(await resolveEach(savFolders, findSavVideos)),
  ].flat();
  if (files.length === 0) {
    const places = [...inputs, ...savFolders.map((folder) => join(folder, '*/*.mp4'))];
    throw new RefusedError(
      places.length > 0
        ? `no videos found in:${listSome(places)}`
        : `no videos found: ${options.filelist === undefined ? 'no input was given' : 'the list is empty'}`,
    );
  }
  const names = nameVideos(files, options.keepTree ?? false);
  refuseClashes(names, options.keepTree ?? false);
  const items = await mapLimited([...names], FILE_CONCURRENCY, async ([source, id]) => {
    // A file that cannot be read fails as an item, by name, and does not stop the others.
    const stats = await stat(source).catch(() => undefined);
    return { id, source, stamp: stats ? fileStamp(stats) : 'unreadable', cost: stats?.size ?? 0 };
  });
  return items.sort((a, b) => compareText(a.id, b.id));
}
