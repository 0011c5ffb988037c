// What one call has listed of a repository. The Hub allows few listings, so none is asked for twice.
import { compareText } from '../fs/folders.js';
import { bisect } from '../lists.js';
import { folderOfKey, type Page } from './store.js';

/** A file, or a folder, whose key ends in a slash. */
export type Entry = Page['objects'][number];

/** One page of a folder's listing: the first, or that of an earlier page's `next`. */
export type FetchPage = (folder: string, isDeep: boolean, next?: URL) => Promise<{ entries: Entry[]; next?: URL }>;

/**
 * Visits to separate folders earn pages of the whole tree above them, which answers for all once it is complete.
 * So many folders take few requests, and a few files of a huge repository never list it.
 */
const CREDIT = { look: 1, listing: 4, page: 16 };

/** A listing that is fetched only as far as it is needed. */
class Listing {
  private entries: Entry[] = [];
  private next: URL | undefined;
  private turn: Promise<unknown> = Promise.resolve();
  /** Set once the last page has come. */
  private sorted: Entry[] | undefined;

  constructor(private readonly fetch: (next?: URL) => ReturnType<FetchPage>) {}

  get isComplete(): boolean {
    return this.sorted !== undefined;
  }

  /** Fetches one more page, unless there are more than `known` entries by its turn. */
  advance(known = Infinity): Promise<void> {
    const step = this.turn.then(async () => {
      if (this.sorted || this.entries.length > known) return;
      const { entries, next } = await this.fetch(this.next);
      for (const entry of entries) this.entries.push(entry);
      this.next = next;
      if (!next) this.sorted = this.entries.toSorted((a, b) => compareText(a.key, b.key));
    });
    this.turn = step.catch(() => undefined);
    return step;
  }

  /** For a complete listing: the entries that start with `prefix`, in order. */
  *from(prefix: string): Generator<Entry> {
    const sorted = this.sorted!;
    let at = bisect(sorted.length, (i) => sorted[i].key >= prefix);
    while (sorted[at]?.key.startsWith(prefix)) yield sorted[at++];
  }

  async *read(prefix: string): AsyncGenerator<Entry[]> {
    if (this.sorted) return yield [...this.from(prefix)];
    for (let at = 0; !this.isComplete || at < this.entries.length;) {
      await this.advance(at);
      const fresh = this.entries.slice(at);
      at += fresh.length;
      yield fresh.filter(({ key }) => key.startsWith(prefix));
    }
  }
}

const parentOf = (folder: string): string => folderOfKey(folder.slice(0, -1));

export class Tree {
  private readonly deep = new Map<string, Listing>();
  private readonly shallow = new Map<string, Listing>();
  private readonly visits = new Set<string>();
  /** The folder above all that were visited. */
  private top: string | undefined;
  private credit = 0;
  private widening: Promise<void> | undefined;

  constructor(private readonly fetch: FetchPage) {}

  async *pages(prefix: string, isDeep: boolean): AsyncGenerator<Page> {
    const folder = folderOfKey(prefix);
    const listing = (await this.visit(folder, isDeep, 'listing')) ?? this.listingOf(folder, isDeep);
    for await (const entries of listing.read(prefix)) {
      const page: Page = { objects: [], folders: [] };
      const folders = new Set<string>();
      for (const entry of entries) {
        const slash = isDeep ? -1 : entry.key.indexOf('/', folder.length);
        if (slash >= 0) folders.add(entry.key.slice(0, slash + 1));
        else if (!entry.key.endsWith('/')) page.objects.push(entry);
      }
      yield { ...page, folders: [...folders] };
    }
  }

  /** Undefined unless a listing has the file. */
  async find(key: string): Promise<Entry | undefined> {
    const [first] = (await this.visit(folderOfKey(key), false, 'look'))?.from(key) ?? [];
    return first?.key === key && !key.endsWith('/') ? first : undefined;
  }

  private listingOf(folder: string, isDeep: boolean): Listing {
    const listings = isDeep ? this.deep : this.shallow;
    if (!listings.has(folder)) listings.set(folder, new Listing((next) => this.fetch(folder, isDeep, next)));
    return listings.get(folder)!;
  }

  private completeFor(folder: string, isDeep: boolean): Listing | undefined {
    if (!isDeep && this.shallow.get(folder)?.isComplete) return this.shallow.get(folder);
    for (let above = folder; ; above = parentOf(above)) {
      if (this.deep.get(above)?.isComplete) return this.deep.get(above);
      if (above === '') return undefined;
    }
  }

  /** The complete listing that answers for a folder, if there is one. */
  private async visit(folder: string, isDeep: boolean, kind: 'look' | 'listing'): Promise<Listing | undefined> {
    const known = this.completeFor(folder, isDeep);
    if (known) return known;
    if (!this.visits.has(kind + folder)) {
      this.visits.add(kind + folder);
      this.top ??= folder;
      while (!folder.startsWith(this.top)) this.top = parentOf(this.top);
      if ((this.credit += CREDIT[kind]) >= CREDIT.page) {
        this.credit -= CREDIT.page;
        // If it fails, the folder's own request says why.
        this.widening = this.listingOf(this.top, true)
          .advance()
          .catch(() => undefined);
      }
    }
    await this.widening;
    return this.completeFor(folder, isDeep);
  }
}
