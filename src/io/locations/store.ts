// What S3 and the Hub have in common: objects by key, found through paged listings.
import { currentCall } from '../call.js';
import { mapLimited } from '../concurrency.js';
import { listSome, RefusedError } from '../errors.js';
import { faultOf } from '../faults.js';
import { type Accept, type Segments, segmentsOf } from '../fs/find.js';
import { compareText } from '../fs/folders.js';
import { expandBraces } from '../names.js';
import type { LocationInfo } from './location.js';

/** How many requests to keep in flight, which hides their latency. */
export const REQUEST_CONCURRENCY = 64;
/** A page of a folder's listing is fetched after this many single look-ups in it, since it then saves more than it costs. */
const LOOKS_PER_PAGE = 64;

export interface Page {
  objects: (LocationInfo & { key: string })[];
  /** The keys of the subfolders, which end in a slash. Only a listing that is not deep has them. */
  folders: string[];
}

/** A bucket, or one revision of a repository. */
export interface Store {
  /** What comes before a key in a name. It ends in a slash. */
  readonly root: string;
  /** Undefined if nothing has this key. */
  head(key: string): Promise<LocationInfo | undefined>;
  /** Lists the keys that start with `prefix`. Unless `isDeep`, each ends at the next slash. */
  pages(prefix: string, isDeep: boolean): AsyncGenerator<Page>;
}

/** What one call has learned. A version that has gone stale does no harm, since every read is conditional on it. */
const newCatalog = (): {
  infos: Map<string, LocationInfo>;
  folders: Map<string, { looks: number; pages: AsyncGenerator<Page>; latest?: Promise<unknown> }>;
} => ({ infos: new Map(), folders: new Map() });

/** Drops what this call has listed, for when other processes may have written since. */
export const forgetListings = (): void => currentCall().forget(newCatalog);

/** Notes what this process has written, or with undefined what it has removed. */
export function noteObject(store: Store, key: string, info: LocationInfo | undefined): void {
  const { infos } = currentCall().once(newCatalog);
  if (info) infos.set(store.root + key, { size: info.size, version: info.version });
  else infos.delete(store.root + key);
}

/** Notes what another thread of this call has written. */
export const noteStored = (name: string, info: LocationInfo): void =>
  void currentCall().once(newCatalog).infos.set(name.replace(/^s3/i, 's3'), info);

export const folderOfKey = (key: string): string => key.slice(0, key.lastIndexOf('/') + 1);

export async function lookUp(store: Store, key: string): Promise<LocationInfo | undefined> {
  const { infos, folders } = currentCall().once(newCatalog);
  const name = store.root + key;
  const prefix = folderOfKey(key);
  if (infos.has(name)) return infos.get(name);
  const folder = folders.get(store.root + prefix) ?? { looks: 0, pages: store.pages(prefix, false) };
  folders.set(store.root + prefix, folder);
  if (++folder.looks % LOOKS_PER_PAGE === 0)
    folder.latest = folder.pages.next().then(
      ({ done, value }) => {
        for (const object of done ? [] : value.objects)
          if (!infos.has(store.root + object.key)) noteObject(store, object.key, object);
      },
      () => undefined, // a user may be allowed to read objects, and not to list them
    );
  await folder.latest;
  const info = infos.get(name) ?? (await store.head(key));
  noteObject(store, key, info);
  return info;
}

/** Whether a glob's segments match a path, or a folder above it. As on a disk, a dot file must be spelled out. */
function matches(parts: readonly string[], segments: Segments): 'file' | 'below' | undefined {
  if (segments.length === 0) return parts.length === 0 ? 'file' : parts.some(isHidden) ? undefined : 'below';
  if (parts.length === 0) return undefined;
  const [isMatch, ...rest] = segments;
  if (isMatch) return isMatch(parts[0]) ? matches(parts.slice(1), rest) : undefined;
  return matches(parts, rest) ?? (isHidden(parts[0]) ? undefined : matches(parts.slice(1), segments));
}

const isHidden = (name: string): boolean => name.startsWith('.');

/** The keys of the accepted objects that match. Undefined if none matches at all. */
async function search(store: Store, top: string, glob: string, accept: Accept): Promise<string[] | undefined> {
  const segments = glob === '' ? [] : await segmentsOf(glob.replace(/\/$/, '/*'));
  const namesKind = /\.\w+$/.test(glob);
  const isDeep = !namesKind || glob.includes('/');
  let keys: string[] | undefined;
  for await (const { objects } of store.pages(top + glob.split(/[*?[\\]/)[0], isDeep)) {
    for (const object of objects) {
      const { key } = object;
      const match = matches(key.slice(top.length).split('/'), segments);
      if (!match) continue;
      keys ??= [];
      // Consoles make an empty object to stand for a folder.
      if (key.endsWith('/') || !accept(store.root + key, namesKind && match === 'file')) continue;
      noteObject(store, key, object);
      keys.push(key);
    }
  }
  return keys?.sort(glob === '' ? compareByFolder : compareText);
}

/** The order in which a folder on a disk is walked. */
const compareByFolder = (a: string, b: string): number => compareText(a.replaceAll('/', '\0'), b.replaceAll('/', '\0'));

export const asFolder = (key: string): string => (key === '' || key.endsWith('/') ? key : `${key}/`);

function ignoreRefusal(error: unknown): undefined {
  if ((error as { reason?: string }).reason !== 'AccessDenied' && faultOf(error).code !== 'EACCES') throw error;
}

/** The key itself, or else the keys below it as a folder. Undefined if nothing has this name. */
async function takeLiterally(store: Store, key: string, accept: Accept): Promise<string[] | undefined> {
  // A refusal may only mean that no object has this key, and a listing's error says more.
  const look = key === asFolder(key) ? undefined : lookUp(store, key);
  if (await look?.catch(() => undefined)) return [key];
  const isRefusedAlone = await look?.then(
    () => false,
    (error: unknown) => faultOf(error).code === 'EACCES',
  );
  const searching = search(store, asFolder(key), '', accept);
  // Reading it will fail as one bad input, which can be skipped. A name with no extension may be a whole folder.
  if (isRefusedAlone && /^[^?[{]*\.[a-z]\w*$/i.test(key)) return (await searching.catch(ignoreRefusal)) ?? [key];
  const keys = await searching;
  if (!keys) await look;
  return keys;
}

async function takeOne(store: Store, name: string, accept: Accept): Promise<string[]> {
  const top = folderOfKey(name.split(/[*?[]/)[0]);
  const isGlob = /[*?[]/.test(name);
  const keys =
    (name.includes('*') ? undefined : await takeLiterally(store, name, accept)) ??
    (isGlob ? await search(store, top, name.slice(top.length), accept) : undefined);
  if (keys) return keys;
  throw new RefusedError(`${isGlob ? 'nothing matches' : 'no such object or prefix:'} ${store.root}${name}`);
}

/** The keys that one input names, by the rules for files on a disk, each with its tree path. */
export async function findKeys(store: Store, input: string, accept: Accept): Promise<[string, string][]> {
  const isPattern = /[*?[{]/.test(input);
  const mayBeLiteral = !/\*|\{\d+\.\.\d+\}/.test(input);
  const taking = mayBeLiteral ? takeLiterally(store, input, accept) : undefined;
  // Braces need no right to list.
  const literal = await (isPattern ? taking?.catch(ignoreRefusal) : taking);
  if (literal) return literal.map((key) => [key, key === input ? '' : key.slice(asFolder(input).length)]);
  if (!isPattern) throw new RefusedError(`no such object or prefix: ${store.root}${input}`);
  const names = await expandBraces(input);
  const found = await mapLimited(names, REQUEST_CONCURRENCY, (name) => takeOne(store, name, accept));
  const empty = names.filter((_, i) => found[i].length === 0).map((name) => store.root + name);
  if (empty.length > 0 && empty.length < names.length) throw new RefusedError(`no inputs found in:${listSome(empty)}`);
  return found.flat().map((key) => [key, key.slice(folderOfKey(input.split(/[*?[{]/)[0]).length)]);
}
