// Labels from the names of folders.
import { basename, dirname, isAbsolute } from 'node:path';
import type { Control } from '../../io/control.js';
import { RefusedError } from '../../io/errors.js';
import { Folder } from '../../io/fs/folders.js';
import { filelistsOf, type InputRequest } from '../../io/inputs.js';
import { locate } from '../../io/locations/index.js';
import type { Video } from '../sources/video.js';

function folderOf({ source, data }: Video): string {
  if (data.kind === 'stream')
    throw new RefusedError(
      `--label-from-folder must know all folders first, and ${source} is a stream; store it as a file`,
    );
  const member =
    data.kind === 'span' && source.includes('#') ? source.slice(source.search(/(?<=\.t[\w.]+#)/i)) : undefined;
  if (member !== undefined && dirname(member) === '.') throw new RefusedError(`${source} lies in no class folder`);
  return dirname(member ?? source);
}

/** `number` gives the classes in order. A class folder with no video in it has a number too, as in torchvision. */
export async function labelByFolder(
  videos: readonly Video[],
  request: InputRequest,
  number: (names: ReadonlySet<string>) => Promise<string[]>,
  { onNotice }: Control,
): Promise<void> {
  const sound = videos.filter(({ data }) => data.kind !== 'unreadable');
  const folders = new Set(sound.map(folderOf));
  const parents = new Set([...folders].map((folder) => dirname(folder)));
  const stray = sound.find((video) => parents.has(folderOf(video)));
  if (stray)
    throw new RefusedError(`${stray.source} lies beside class folders, and in none; move it, or name the folders`);
  // A file list may name only some classes, as a list of test videos does.
  const named =
    filelistsOf(request).length === 0 ? (request.inputs ?? []) : [...parents].filter((path) => isAbsolute(path));
  const roots = named.flatMap((input) => locate(input, request.cwd).path ?? []).filter((path) => parents.has(path));
  const siblings = roots
    .flatMap((root) => new Folder(root).sortedEntries())
    .filter(({ name, type }) => type === 'folder' && !name.startsWith('.') && name !== '__MACOSX');
  const names = new Set([...[...folders].map((folder) => basename(folder)), ...siblings.map(({ name }) => name)]);
  const classes = await number(names);
  if (parents.size > 1)
    onNotice?.(
      `warning: a video's class is its own folder, such as "${[...names][0]}", and those lie in ${parents.size} folders`,
    );
  const labels = new Map(classes.map((className, label) => [className, { label: String(label), className }]));
  for (const video of sound) video.folderClass = labels.get(basename(folderOf(video)));
}
