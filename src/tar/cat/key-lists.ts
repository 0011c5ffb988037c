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

class KeyList {
  private readonly isMatched: Uint8Array;

  /** `endings` are the extensions with which the list names files, and not keys. */
  constructor(
    readonly places: ReadonlyMap<string, number>,
    readonly endings: readonly string[],
  ) {
    this.isMatched = new Uint8Array(places.size);
  }

  static of(keys: Iterable<string>): KeyList {
    const places = new Map<string, number>();
    const endings = new Set<string>();
    for (const key of keys) {
      if (!places.has(key)) places.set(key, places.size);
      if (key.includes('.') && (IMAGE_OR_SOUND.test(key) || isVideoName(key)))
        endings.add(key.slice(key.lastIndexOf('.')));
    }
    return new KeyList(places, [...endings]);
  }

  /** A list may spell a key as the shard does, or as it was before `clips` escaped it. */
  has(key: string): boolean {
    const isListed = this.markWithFiles(key);
    return (key.includes('%') && this.markWithFiles(unescapeKey(key))) || isListed;
  }

  /** A list of pictures to leave out often holds `a.jpg` for the key `a`. */
  private markWithFiles(key: string): boolean {
    let isListed = this.mark(key);
    for (const ending of this.endings) isListed = this.mark(key + ending) || isListed;
    return isListed;
  }

  mark(key: string): boolean {
    const place = this.places.get(key) ?? this.places.get(withoutDot(key));
    if (place !== undefined) this.isMatched[place] = 1;
    return place !== undefined;
  }

  matches(): number[] {
    const places = [];
    for (let place = -1; (place = this.isMatched.indexOf(1, place + 1)) >= 0;) places.push(place);
    return places;
  }

  add(places: readonly number[]): void {
    for (const place of places) this.isMatched[place] = 1;
  }

  unmatched(): Keys {
    const keys = addKeys(undefined, []);
    for (const [key, place] of this.places) if (!this.isMatched[place]) addKeys(keys, [fromBytesText(key)]);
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
      ([name, { places, endings }]) => [name, new KeyList(places, endings)] as const,
    );
    return new KeyLists(Object.fromEntries(lists), this.folders);
  }

  /** Gives the test that a sample's key must pass, or undefined if there is no list. */
  filter({ dropped }: CatTotals): ((key: string) => boolean) | undefined {
    const { keys, excludeKeys } = this.lists;
    if (!keys && !excludeKeys) return undefined;
    return (key) => {
      const isListed = keys?.has(key) ?? true;
      const isExcluded = excludeKeys?.has(key) ?? false;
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
