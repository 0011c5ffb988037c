// Finds the files below a folder, or those that match a glob. Whatever could hide some of them is refused by name.
import { existsSync, type Stats, statSync } from 'node:fs';
import { basename, dirname, join, relative, resolve } from 'node:path';
import { describeError, ifExists, listSome, RefusedError } from '../errors.js';
import { compareText, Folder, type FolderEntry } from './folders.js';
import { expandBraces } from '../names.js';

/** Extensions that files beside data have, and folders do not. */
const FILE_EXTENSION =
  /\.(txt|md|log|json|jsonl|ya?ml|xml|[ct]sv|parquet|npy|npz|pt|pkl|h5|idx|cls|srt|vtt|jpe?g|png|webp|gif|wav|mp3|flac|mp4|mkv|mov|avi|webm|tar|t?gz|zst|xz|bz2|zip|py|sh)$/i;

/** Takes a file's path. `isNamedKind` says that a glob matched it by spelling out its extension. */
export type Accept = (path: string, isNamedKind: boolean) => boolean;

type FoundFile = { path: string; treePath: string };

/** The parts of a glob between its slashes. Undefined stands for `**`. */
export type Segments = readonly (((name: string) => boolean) | undefined)[];

/** Whether a dead link may have led to a folder. */
export const mayBeFolder = (name: string): boolean => !FILE_EXTENSION.test(name);

/** Paths are below the top folder. A folder's ends in a slash. */
class Finder {
  /** Whether the glob that is being matched ends in an extension. */
  namesKind = false;
  private readonly obstacles = new Set<string>();

  constructor(private readonly accept: Accept) {}

  /** Walks in a fixed order, less dot files. A dead link with an accepted name is given too, and fails when it is read. */
  *walk(folder: Folder): Generator<string> {
    for (const entry of this.entriesOf(folder)) {
      if (entry.name.startsWith('.')) continue;
      if (entry.type !== 'folder' && this.accept(join(folder.path, entry.name), false))
        yield folder.prefix + entry.name;
      else for (const child of this.enter(folder, entry)) yield* this.walk(child);
    }
  }

  *match(folder: Folder, segments: Segments): Generator<string> {
    const [isMatch, ...rest] = segments;
    if (!isMatch && rest.length > 0) yield* this.match(folder, rest);
    for (const entry of this.entriesOf(folder)) {
      if (isMatch ? !isMatch(entry.name) : entry.name.startsWith('.')) continue;
      if (rest.length === 0 && entry.type !== 'folder' && this.accept(join(folder.path, entry.name), this.namesKind))
        yield folder.prefix + entry.name;
      else
        for (const child of this.enter(folder, entry))
          yield* rest.length === 0 ? [child.prefix] : this.match(child, isMatch ? rest : segments);
    }
  }

  refuseObstacles(): void {
    const lines = [...this.obstacles];
    if (lines.length > 0) throw new RefusedError(`some inputs may be out of reach:${listSome(lines)}`);
  }

  private entriesOf(folder: Folder): FolderEntry[] {
    try {
      return folder.sortedEntries();
    } catch (error) {
      if (basename(folder.path) !== 'lost+found')
        this.obstacles.add(`cannot read the folder ${folder.path}: ${describeError(error)}`);
      return [];
    }
  }

  private enter(folder: Folder, { name, type }: FolderEntry): Folder[] {
    if (type === 'dead link' && mayBeFolder(name))
      this.obstacles.add(`${join(folder.path, name)} is a link to nothing that can be read; mend or remove it`);
    const child = type === 'folder' ? folder.enter(name) : undefined;
    return child ? [child] : [];
  }
}

/** The folder that holds everything a pattern can match. */
const fixedFolder = (pattern: string): string => dirname(`${pattern.split(/[*?[{]/)[0]}x`);

export async function segmentsOf(glob: string): Promise<Segments> {
  const { default: picomatch } = await import('picomatch');
  return glob
    .split('/')
    .map((segment) => (segment === '**' ? undefined : picomatch(segment.replace(/[()!+@|{}]/g, '\\$&'))));
}

async function matchGlob(pattern: string, cwd: string, finder: Finder): Promise<string[]> {
  if (!/[*?[]/.test(pattern)) throw new RefusedError(`no such file or folder: ${pattern}`);
  const top = fixedFolder(pattern);
  const segments = await segmentsOf(relative(top, pattern));
  finder.namesKind = /\.\w+$/.test(pattern);
  const folder = ifExists(() => new Folder(resolve(cwd, top)));
  const matches = folder ? [...finder.match(folder, segments)] : [];
  finder.refuseObstacles();
  if (matches.length === 0 && !(folder && [...new Finder(() => true).match(folder, segments)].length > 0))
    throw new RefusedError(`nothing matches ${pattern}`);
  return matches.map((match) => join(top, match)).sort(compareText);
}

/**
 * The files that one input names, as the user would write them in `cwd`. A name that exists is taken literally, and a
 * file that is named is taken whatever `accept` says.
 */
export async function findFiles(input: string, cwd: string, accept: Accept): Promise<FoundFile[]> {
  const finder = new Finder(accept);
  const look = (name: string): Stats | undefined => ifExists(() => statSync(resolve(cwd, name)));
  const below = (path: string): string[] =>
    [...finder.walk(new Folder(resolve(cwd, path)))].map((name) => join(path, name));
  const literal = input !== '' && existsSync(resolve(cwd, input)) ? look(input) : undefined;
  if (literal && !literal.isDirectory()) return [{ path: input, treePath: '' }];
  const found: string[][] = [];
  const names = literal ? [input] : await expandBraces(input);
  for (const name of names) {
    const named = name === '' ? undefined : look(name);
    const matches = named ? [named.isDirectory() ? `${name}/` : name] : await matchGlob(name, cwd, finder);
    found.push([...new Set(matches.flatMap((path) => (path.endsWith('/') ? below(path) : [path])))]);
  }
  finder.refuseObstacles();
  const empty = names.filter((_, i) => found[i].length === 0);
  if (empty.length > 0 && empty.length < names.length) throw new RefusedError(`no inputs found in:${listSome(empty)}`);
  const root = literal ? input : fixedFolder(input);
  return found.flat().map((path) => ({ path, treePath: relative(root, path) }));
}
