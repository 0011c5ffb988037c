// Finds the file that `folder/id.*` stands for. Each folder is listed once, and no file is looked at.
import { hasChildren } from '../../io/locations/hub.js';
import { mapLimited } from '../../io/concurrency.js';
import { locate } from '../../io/locations/index.js';
import { REQUEST_CONCURRENCY } from '../../io/locations/store.js';
import { shownName } from '../../io/redact.js';
import { extensionOf, isRareVideoName, isVideoName } from '../../video/names.js';

export const ANY_EXTENSION = '.*';

const folderOf = (name: string): string => name.slice(0, name.lastIndexOf('/') + 1);
const mayBeVideo = (name: string): boolean => isVideoName(name) || isRareVideoName(name);

async function namesIn(folder: string): Promise<string[]> {
  const location = locate(folder);
  if (hasChildren(location)) return location.children();
  throw new Error(`a template that ends in .* needs a listing, and ${shownName(folder)} has none`);
}

/** The names that start with `prefix`, by bisection. In `listing` they are sorted, and each ends in a slash. */
function namesFrom(listing: string, prefix: string): string[] {
  let low = 0;
  for (let high = listing.length; low < high;) {
    const start = listing.lastIndexOf('/', ((low + high) >>> 1) - 1) + 1;
    const end = listing.indexOf('/', start);
    if (listing.slice(start, end) < prefix) low = end + 1;
    else high = start;
  }
  const names = [];
  for (; listing.startsWith(prefix, low); low += names.at(-1)!.length + 1)
    names.push(listing.slice(low, listing.indexOf('/', low)));
  return names;
}

export class ExtensionFinder {
  /** One text for each folder, which takes a fraction of the memory of a set of names. */
  private readonly listings = new Map<string, string>();

  async listFoldersOf(patterns: readonly string[]): Promise<void> {
    const folders = [...new Set(patterns.map(folderOf))].filter((folder) => !this.listings.has(folder));
    await mapLimited(folders, REQUEST_CONCURRENCY, async (folder) => {
      const names = (await namesIn(folder)).filter(mayBeVideo).sort();
      this.listings.set(folder, [...names, ''].join('/'));
    });
  }

  /** With no such file it gives the pattern, which then fails as any missing video does. */
  find(pattern: string): string {
    const folder = folderOf(pattern);
    const prefix = pattern.slice(folder.length, -1);
    const all = namesFrom(this.listings.get(folder) ?? '', prefix).filter(
      (name) => name.length === prefix.length + extensionOf(name).length,
    );
    // A GIF beside a video is its preview.
    const names = all.some(isVideoName) ? all.filter(isVideoName) : all;
    if (names.length > 1) throw new Error(`its video may be ${names.join(' or ')}; remove all but one`);
    return names.length === 0 ? pattern : folder + names[0];
  }
}
