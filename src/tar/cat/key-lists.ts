// The keys that --keys, --exclude-keys and --attach name, and which of them some sample has.
import { createHash } from 'node:crypto';
import { stat } from 'node:fs/promises';
import { FILE_CONCURRENCY, mapLimited } from '../../io/concurrency.js';
import { rejectAsInput } from '../../io/faults.js';
import { fileVersion } from '../../io/fs/files.js';
import { findFiles } from '../../io/fs/find.js';
import { groupBy } from '../../io/lists.js';
import { locate } from '../../io/locations/index.js';
import { isVideoName } from '../../video/names.js';
import { fromBytesText, toBytesText } from '../format/header.js';
import { belongsToSample, escapeKey, keyLength, unescapeKey, withoutDot } from '../format/names.js';
import { addKeys, type CatTotals, type Keys } from '../totals.js';
import { type CatSource, namesIn } from './options.js';

type ListName = 'keys' | 'excludeKeys' | 'files';

/** For each list, the positions of its keys that some sample has, and those of the --attach folders with such a key. */
export type Matches = Partial<Record<ListName | 'folders', number[]>>;

const IMAGE_OR_SOUND = /\.(jpe?g|png|webp|tiff?|gif|bmp|avif|wav|flac|mp3|ogg|opus|m4a)$/i;

const isMediaName = (line: string): boolean => line.includes('.') && (IMAGE_OR_SOUND.test(line) || isVideoName(line));
function depthOf(path: string): number {
  let depth = 1;
  for (let at = 0; (at = path.indexOf('/', at) + 1) > 0;) depth++;
  return depth;
}

/** In place of a depth, for a line that keys of several depths have matched. */
const SEVERAL = 255;
/** Added to the depth where a line has matched as a field with a dot in its name. */
const BY_FIELD = 128;

class KeyList {
  /** For each line, 0 or the number of components of the keys that it matched. Only files' names count beyond 1. */
  private readonly depths: Uint8Array;

  /** `endings` are the extensions with which the list names files, and not keys. */
  constructor(
    readonly places: ReadonlyMap<string, number>,
    readonly endings: readonly string[],
    /** For a number of components, the files' lines by that many last ones, and by those up to the first of two dots. */
    readonly tails = new Map<number, Map<string, number[]>>(),
  ) {
    this.depths = new Uint8Array(places.size);
  }

  static of(keys: Iterable<string>): KeyList {
    const places = new Map<string, number>();
    const endings = new Set<string>();
    for (const key of keys) {
      if (!places.has(key)) places.set(key, places.size);
      if (isMediaName(key)) endings.add(key.slice(key.lastIndexOf('.')));
    }
    return new KeyList(places, [...endings]);
  }

  /** A list may spell a key as the shard does, or as it was before `clips` escaped it. */
  has(key: string, anyFolder = false): boolean {
    const isListed = this.markWithFiles(key, anyFolder);
    return (key.includes('%') && this.markWithFiles(unescapeKey(key), anyFolder)) || isListed;
  }

  /** A list of pictures to leave out often holds `a.jpg` for the key `a`. */
  private markWithFiles(key: string, anyFolder: boolean): boolean {
    let isListed = this.mark(key);
    if (anyFolder && this.endings.length > 0) isListed = this.markFields(withoutDot(key)) || isListed;
    for (const ending of this.endings)
      isListed = (anyFolder ? this.markPaths(key + ending) : this.mark(key + ending)) || isListed;
    return isListed;
  }

  /** Marks the lines that name this file from any folder: `images/cats/a.jpg` and `a.jpg` for `cats/a.jpg`. */
  private markPaths(file: string): boolean {
    const path = withoutDot(file);
    const depth = depthOf(path);
    const places = [...(this.tailsOf(depth).get(path) ?? [])];
    for (let at = 0; at >= 0; at = path.indexOf('/', at) + 1 || -1) {
      const place = this.places.get(path.slice(at));
      if (place !== undefined) places.push(place);
    }
    for (const place of places) this.note(place, Math.min(depth, BY_FIELD - 1));
    return places.length > 0;
  }

  /** Marks lines such as `a.v2.jpg`, which is the field `v2.jpg` of the sample `a`, unless that has the key `a%2Ev2`. */
  private markFields(key: string): boolean {
    const places = this.tailsOf(depthOf(key)).get(`${key}.`) ?? [];
    for (const place of places) this.note(place, BY_FIELD + Math.min(depthOf(key), BY_FIELD - 2));
    return places.length > 0;
  }

  private tailsOf(depth: number): Map<string, number[]> {
    if (this.tails.has(depth)) return this.tails.get(depth)!;
    const tails = new Map<string, number[]>();
    const add = (tail: string, place: number): unknown =>
      (tails.get(tail) ?? tails.set(tail, []).get(tail)!).push(place);
    for (const [line, place] of this.places) {
      if (!isMediaName(line)) continue;
      const tail = line.split('/').slice(-depth).join('/');
      if (tail !== line) add(tail, place);
      if (keyLength(tail) < tail.lastIndexOf('.')) add(tail.slice(0, keyLength(tail) + 1), place);
    }
    this.tails.set(depth, tails);
    return tails;
  }

  private note(place: number, depth: number): void {
    this.depths[place] = this.depths[place] === 0 || this.depths[place] === depth ? depth : SEVERAL;
  }

  /** A line that fits both `a` and `cats/a`, of which it can mean only one. */
  firstAmbiguous(): string | undefined {
    const place = this.depths.indexOf(SEVERAL);
    return place < 0 ? undefined : fromBytesText([...this.places.keys()][place]);
  }

  mark(key: string): boolean {
    const place = this.places.get(key) ?? this.places.get(withoutDot(key));
    if (place !== undefined) this.depths[place] ||= 1;
    return place !== undefined;
  }

  /** Each matched line's place, plus the list's length for each component after the first. */
  matches(): number[] {
    const { depths } = this;
    const matches = [];
    for (let place = 0; place < depths.length; place++)
      if (depths[place] > 0) matches.push(place + (depths[place] - 1) * depths.length);
    return matches;
  }

  add(matches: readonly number[]): void {
    const { length } = this.depths;
    for (const match of matches) this.note(match % length, Math.floor(match / length) + 1);
  }

  unmatched(): Keys {
    const keys = addKeys(undefined, []);
    for (const [key, place] of this.places) if (!this.depths[place]) addKeys(keys, [fromBytesText(key)]);
    return keys;
  }
}

/** `fanout` leaves this list among its outputs. */
const MISSING_IDS_FILE = 'missing_ids.txt';

export const listAttachments = async (folder: string): Promise<{ path: string; treePath: string }[]> =>
  (await findFiles(folder, '/', () => true)).filter(
    ({ treePath }) => belongsToSample(treePath) && treePath !== MISSING_IDS_FILE,
  );

const keyOfFile = (file: string): string => toBytesText(file.slice(0, keyLength(file)));

/** The files of one --attach folder. */
class Attachments {
  readonly byKey: ReadonlyMap<string, string[]>;
  private byEscapedKey: Map<string, string[]> | undefined;
  /** The key that took each file whose name could be read in two ways. */
  private readonly owners = new Map<string, string>();

  constructor(private readonly files: readonly string[]) {
    this.byKey = groupBy(files, keyOfFile);
  }

  /** `a%2E5` also has the file `a.5.json`. */
  filesOf(key: string): string[] {
    const exact = this.byKey.get(key) ?? [];
    const escaped = key.includes('%') ? (this.byEscapedKey ??= this.indexEscaped()).get(key) : undefined;
    const files = escaped ? [...exact, ...escaped] : exact;
    for (const file of files) {
      if (keyLength(file) === file.lastIndexOf('.')) continue;
      const owner = this.owners.get(file) ?? key;
      if (owner !== key)
        throw new Error(
          `--attach: ${file} could belong to ${fromBytesText(owner)} or to ${fromBytesText(key)}; spell the key in its name as the shard does`,
        );
      this.owners.set(file, key);
    }
    return files;
  }

  private indexEscaped(): Map<string, string[]> {
    const index = new Map<string, string[]>();
    for (const file of this.files)
      for (let dot = keyLength(file); dot >= 0; dot = file.indexOf('.', dot + 1)) {
        const key = toBytesText(escapeKey(file.slice(0, dot)));
        if (key !== keyOfFile(file)) (index.get(key) ?? index.set(key, []).get(key)!).push(file);
      }
    return index;
  }
}

const readAttachments = async (folder: string): Promise<Attachments> =>
  new Attachments((await listAttachments(folder)).map(({ treePath }) => treePath));

async function readKeyList(files: readonly string[]): Promise<KeyList> {
  const { readKeys } = await import('../../table/keys.js');
  return KeyList.of((await mapLimited(files, 1, (file) => readKeys(locate(file)))).flat().map(toBytesText));
}

export async function versionOfAttachments(folder: string): Promise<string> {
  const hash = createHash('sha256');
  const versionOf = async ({ path }: { path: string }): Promise<string> =>
    `${path}\0${fileVersion(await stat(path).catch(rejectAsInput))}\0`;
  for (const version of await mapLimited(await listAttachments(folder), FILE_CONCURRENCY, versionOf))
    hash.update(version);
  return hash.digest('hex');
}

export class KeyLists {
  private readonly matchedFolders = new Set<number>();

  private constructor(
    private readonly lists: Partial<Record<ListName, KeyList>>,
    private readonly folders: readonly Attachments[],
  ) {}

  static async load({ keys, excludeKeys, attach }: CatSource): Promise<KeyLists> {
    const lists: KeyLists['lists'] = {};
    if (keys) lists.keys = await readKeyList(namesIn(keys));
    if (excludeKeys) lists.excludeKeys = await readKeyList(namesIn(excludeKeys));
    const folders = await mapLimited(namesIn(attach), 1, readAttachments);
    if (attach) lists.files = KeyList.of(folders.flatMap(({ byKey }) => [...byKey.keys()]));
    return new KeyLists(lists, folders);
  }

  /** The same lists, for a step that notes its own matches. */
  withoutMatches(): KeyLists {
    const lists = Object.entries(this.lists).map(
      ([name, { places, endings, tails }]) => [name, new KeyList(places, endings, tails)] as const,
    );
    return new KeyLists(Object.fromEntries(lists), this.folders);
  }

  /** Gives the test that a sample's key must pass, or undefined if there is no list. */
  filter({ dropped }: CatTotals): ((key: string) => boolean) | undefined {
    const { keys, excludeKeys } = this.lists;
    if (!keys && !excludeKeys) return undefined;
    return (key) => {
      const isListed = keys?.has(key) ?? true;
      const isExcluded = excludeKeys?.has(key, true) ?? false;
      if (isListed && !isExcluded) return true;
      this.filesOf(key); // so that its files are not reported as unmatched
      dropped[isListed ? 'excludeKeys' : 'keys']++;
      return false;
    };
  }

  /** The files for a sample, below each folder. */
  readonly attachmentsOf = (key: string): string[][] => {
    const found = this.filesOf(key);
    for (const [folder, files] of found.entries()) if (files.length > 0) this.matchedFolders.add(folder);
    return found;
  };

  /** The position of an --attach folder that has had a file for no sample so far, or -1. */
  firstUnmatchedFolder(): number {
    return this.folders.findIndex((_, folder) => !this.matchedFolders.has(folder));
  }

  /** A line of --exclude-keys that has left out more than it can mean. */
  firstAmbiguousLine(): string | undefined {
    return this.lists.excludeKeys?.firstAmbiguous();
  }

  private filesOf(key: string): string[][] {
    const found = this.folders.map((folder) => folder.filesOf(withoutDot(key)));
    for (const files of found) for (const file of files) this.lists.files!.mark(keyOfFile(file));
    return found;
  }

  matches(): Matches {
    const matches: Matches = Object.fromEntries(
      Object.entries(this.lists).map(([name, list]) => [name, list.matches()]),
    );
    if (this.folders.length > 0) matches.folders = [...this.matchedFolders];
    return matches;
  }

  addMatches(matches: Matches): void {
    for (const [name, list] of Object.entries(this.lists)) list.add(matches[name as ListName] ?? []);
    for (const folder of matches.folders ?? []) this.matchedFolders.add(folder);
  }

  /** Reports the keys that no sample had. Call it once every sample has been seen. */
  noteUnmatched({ unmatched }: CatTotals): void {
    for (const [name, list] of Object.entries(this.lists) as [ListName, KeyList][]) unmatched[name] = list.unmatched();
  }
}
