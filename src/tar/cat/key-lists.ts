// The keys that --keys, --exclude-keys and --attach name, and which of them some sample has.
import { createHash } from 'node:crypto';
import { stat } from 'node:fs/promises';
import { FILE_CONCURRENCY, mapLimited } from '../../io/concurrency.js';
import { rejectAsInput } from '../../io/faults.js';
import { fileVersion } from '../../io/fs/files.js';
import { findFiles } from '../../io/fs/find.js';
import { groupBy } from '../../io/lists.js';
import { locate } from '../../io/locations/index.js';
import { fromBytesText, toBytesText } from '../format/header.js';
import { belongsToSample, keyLength } from '../format/names.js';
import { addKeys, type CatTotals, type Keys } from '../totals.js';
import { type CatSource, namesIn } from './options.js';

type ListName = 'keys' | 'excludeKeys' | 'files';

/** For each list, the positions of its keys that some sample has. */
export type Matches = Partial<Record<ListName, number[]>>;

/** `tar` puts ./ before names. */
export const withoutDot = (key: string): string => (key.startsWith('./') ? key.slice(2) : key);

class KeyList {
  private readonly places = new Map<string, number>();
  private readonly isMatched: Uint8Array;

  constructor(keys: Iterable<string>) {
    for (const key of keys) if (!this.places.has(key)) this.places.set(key, this.places.size);
    this.isMatched = new Uint8Array(this.places.size);
  }

  has(key: string): boolean {
    const place = this.places.get(key) ?? this.places.get(withoutDot(key));
    if (place !== undefined) this.isMatched[place] = 1;
    return place !== undefined;
  }

  /** Gives the matches, and forgets them. */
  take(): number[] {
    const places = [];
    for (let place = -1; (place = this.isMatched.indexOf(1, place + 1)) >= 0;) places.push(place);
    this.isMatched.fill(0);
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

async function filesByKey(folder: string): Promise<Map<string, string[]>> {
  const files = (await listAttachments(folder)).map(({ treePath }) => treePath);
  return groupBy(files, (file) => toBytesText(file.slice(0, keyLength(file))));
}

async function readKeyList(files: readonly string[]): Promise<KeyList> {
  const { readKeys } = await import('../../table/keys.js');
  return new KeyList((await mapLimited(files, 1, (file) => readKeys(locate(file)))).flat().map(toBytesText));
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
  private constructor(
    private readonly lists: Partial<Record<ListName, KeyList>>,
    /** For each folder, the files of each key. */
    private readonly files: readonly ReadonlyMap<string, string[]>[],
  ) {}

  static async load({ keys, excludeKeys, attach }: CatSource): Promise<KeyLists> {
    const lists: KeyLists['lists'] = {};
    if (keys) lists.keys = await readKeyList(namesIn(keys));
    if (excludeKeys) lists.excludeKeys = await readKeyList(namesIn(excludeKeys));
    const files = await mapLimited(namesIn(attach), 1, filesByKey);
    if (attach) lists.files = new KeyList(files.flatMap((byKey) => [...byKey.keys()]));
    return new KeyLists(lists, files);
  }

  /** Gives the test that a sample's key must pass, or undefined if there is no list. */
  filter({ dropped }: CatTotals): ((key: string) => boolean) | undefined {
    const { keys, excludeKeys } = this.lists;
    if (!keys && !excludeKeys) return undefined;
    return (key) => {
      const isListed = keys?.has(key) ?? true;
      const isExcluded = excludeKeys?.has(key) ?? false;
      if (isListed && !isExcluded) return true;
      this.attachmentsOf(key); // so that its files are not reported as unmatched
      dropped[isListed ? 'excludeKeys' : 'keys']++;
      return false;
    };
  }

  /** The files for a sample, below each folder. */
  readonly attachmentsOf = (key: string): string[][] => {
    const plain = withoutDot(key);
    this.lists.files?.has(plain); // notes the match
    return this.files.map((byKey) => byKey.get(plain) ?? []);
  };

  takeMatches(): Matches {
    return Object.fromEntries(Object.entries(this.lists).map(([name, list]) => [name, list.take()]));
  }

  addMatches(matches: Matches): void {
    for (const [name, list] of Object.entries(this.lists)) list.add(matches[name as ListName] ?? []);
  }

  /** Reports the keys that no sample had. Call it once every sample has been seen. */
  noteUnmatched({ unmatched }: CatTotals): void {
    for (const [name, list] of Object.entries(this.lists) as [ListName, KeyList][]) unmatched[name] = list.unmatched();
  }
}
