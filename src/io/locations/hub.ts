// `hf://datasets/OWNER/NAME[@REVISION]/PATH`: files of a dataset on the Hugging Face Hub, as inputs.
import { unescape } from 'node:querystring';
import { json } from 'node:stream/consumers';
import { currentCall } from '../call.js';
import type { ByteSource } from '../bytes/chunks.js';
import { RefusedError } from '../errors.js';
import { badInput } from '../faults.js';
import type { Accept } from '../fs/find.js';
import { type ByteRange, download, type Resource, versionFrom } from '../net/download.js';
import { Retry } from '../net/retry.js';
import { discard, networkError } from '../net/send.js';
import { askWeb, statusError } from '../net/web.js';
import { shownName } from '../redact.js';
import { findToken } from './hub-token.js';
import { type Entry, Tree } from './hub-tree.js';
import { type Found, Location, type LocationInfo, type Place } from './location.js';
import { asFolder, findKeys, lookUp, type Page, type Store } from './store.js';

/** Splits a name. The revisions of pull requests and of converted files have slashes in them. */
const NAME = /^(hf:\/\/datasets\/([\w.-]+\/[\w.-]+)(?:@(refs\/(?:pr|convert)\/[^/]+|[^/]+))?)(?:\/(.*))?$/is;

interface TreeEntry {
  type: string;
  path: string;
  size: number;
  oid: string;
  lfs?: { oid: string };
}

type HubReply = Awaited<ReturnType<typeof askWeb>>;

/** Where the Hub has sent us for a file. It is signed, so it stays in memory and out of messages. */
interface Link {
  url: URL;
  hash: string;
  /** As the link's own host gives it. */
  etag: string | undefined;
}

const MAX_KEPT_LINKS = 10_000;
const FILE_STATUSES = [200, 206, 416];

const newLinks = (): Map<string, Promise<Link | undefined>> => new Map();
const newTrees = (): Map<string, Tree> => new Map();

/** Drops what this call has listed, for when the Hub may have changed since. */
export function forgetHub(): void {
  for (const kept of [newLinks, newTrees]) currentCall().forget(kept);
}

const encodePath = (path: string): string => path.split('/').map(encodeURIComponent).join('/');

/** A large file comes from another host, so the Hub names its hash and size in the redirect. */
const linked = ({ hops, headers }: HubReply, name: string): string | undefined =>
  [...hops, headers].map((hop) => hop[`x-linked-${name}`]).find(Boolean);

const hashIn = (reply: HubReply): string => (linked(reply, 'etag') ?? reply.headers.etag ?? '').replace(/^W\/|"/g, '');

function hubError(reply: HubReply): Error {
  const reason = reply.headers['x-error-code'];
  const advice = [401, 403].includes(reply.status) ? `; check its name, and ${findToken().advice}` : '';
  return statusError(reply, (reason ? ` (${reason})` : '') + advice, reply.status === 404 ? 'input' : 'machine');
}

const linkIn = (reply: HubReply): Link | undefined =>
  reply.hops.length > 0 && FILE_STATUSES.includes(reply.status)
    ? { url: reply.url, hash: hashIn(reply), etag: reply.headers.etag }
    : undefined;

const tagged = (reply: HubReply, tag: string): Awaited<ReturnType<Resource['get']>> => ({
  ...reply,
  validator: tag ? { tag, isStrong: true } : undefined,
});

const isMissing = ({ status, headers }: HubReply): boolean =>
  status === 404 && (headers['x-error-code'] ?? 'EntryNotFound') === 'EntryNotFound';

class Repository implements Store {
  private readonly endpoint = new URL(process.env.HF_ENDPOINT || 'https://huggingface.co');

  constructor(
    readonly root: string,
    private readonly id: string,
    private readonly revision: string,
  ) {}

  async head(key: string): Promise<LocationInfo | undefined> {
    const listed = await this.tree.find(key);
    if (listed) return { size: listed.size, version: listed.version };
    return new Retry(this.endpoint.host, 'machine').try(async () => {
      const reply = await this.resolve('HEAD', key);
      if (reply.status !== 200 && !isMissing(reply)) throw hubError(reply);
      discard(reply);
      const size = Number(linked(reply, 'size') ?? reply.headers['content-length']);
      return reply.status === 200 ? { size, version: versionFrom(size, hashIn(reply)) } : undefined;
    });
  }

  pages(prefix: string, isDeep: boolean): AsyncGenerator<Page> {
    return this.tree.pages(prefix, isDeep);
  }

  resource(key: string): Resource {
    const links = currentCall().once(newLinks);
    const name = this.root + key;
    return {
      host: this.endpoint.host,
      blame: 'machine',
      get: async (range, _, signal) => {
        // Of the readers that find a link dead, the first resolves the file again, and the others take its link.
        for (let tried, known; (known = links.get(name)) && known !== tried; tried = known) {
          const link = await known;
          if (!link) break;
          const reply = await this.ask('GET', link.url, range, signal).catch(() => signal.throwIfAborted());
          if (!reply) continue;
          if (FILE_STATUSES.includes(reply.status) && reply.headers.etag === link.etag) return tagged(reply, link.hash);
          discard(reply);
        }
        const reply = await this.resolve('GET', key, range, signal, links);
        if (!FILE_STATUSES.includes(reply.status)) throw hubError(reply);
        return tagged(reply, hashIn(reply));
      },
    };
  }

  private get tree(): Tree {
    const trees = currentCall().once(newTrees);
    if (!trees.has(this.root)) trees.set(this.root, new Tree((...page) => this.page(...page)));
    return trees.get(this.root)!;
  }

  /** Asks the Hub for a file, which counts against its rate limit, and keeps the link that it leads to. */
  private resolve(
    method: 'GET' | 'HEAD',
    key: string,
    range?: string,
    signal?: AbortSignal,
    links = currentCall().once(newLinks),
  ): Promise<HubReply> {
    const reply = this.ask(method, this.fileUrl(key), range, signal);
    if (links.size >= MAX_KEPT_LINKS) links.delete(links.keys().next().value!);
    links.set(
      this.root + key,
      reply.then(linkIn, () => undefined),
    );
    return reply;
  }

  private page(folder: string, isDeep: boolean, later?: URL): Promise<{ entries: Entry[]; next?: URL }> {
    const path = encodePath(`/${folder}`.slice(0, -1));
    const url = later ?? this.url(`api/datasets/${this.id}/tree/${this.revision}${path}?recursive=${isDeep}`);
    return new Retry(this.endpoint.host, 'machine').try(async () => {
      const reply = await this.ask('GET', url);
      if (!later && isMissing(reply)) {
        discard(reply);
        return { entries: [] };
      }
      if (reply.status !== 200) throw hubError(reply);
      const listed = await json(reply.body).catch((error: unknown) => Promise.reject(networkError(error)));
      const link = /<([^>]*)>[^<]*\brel="?next\b/.exec(reply.headers.link ?? '')?.[1];
      // A mirror passes on links to the Hub itself, so only the query is taken.
      const next = link === undefined ? undefined : new URL(new URL(link, url).search, url);
      const entries = (listed as TreeEntry[]).map(({ type, path: key, size, oid, lfs }) => ({
        key: type === 'file' ? key : `${key}/`,
        size,
        version: versionFrom(size, lfs?.oid ?? oid),
      }));
      return { entries, next };
    });
  }

  private url(path: string): URL {
    return new URL(`${this.endpoint.href.replace(/\/$/, '')}/${path}`);
  }

  private fileUrl(key: string): URL {
    return this.url(`datasets/${this.id}/resolve/${this.revision}/${encodePath(key)}`);
  }

  private ask(
    method: 'GET' | 'HEAD',
    url: URL,
    range?: string,
    signal = currentCall().control.signal,
  ): Promise<HubReply> {
    const token = url.origin === this.endpoint.origin ? findToken().token : undefined;
    return askWeb(method, url, { range, authorization: token ? `Bearer ${token}` : undefined }, signal);
  }
}

/** Whether the names directly in a folder can be had, without what lies below them. */
export const hasChildren = (location: Location): location is Place | HubLocation => location.canList;

export class HubLocation extends Location {
  readonly scheme = 'hub';
  readonly label: string;
  private readonly repository: Repository;
  private readonly key: string;

  constructor(readonly name: string) {
    super();
    this.label = shownName(name);
    const [, root, id, revision = 'main', key = ''] = NAME.exec(name) ?? [];
    if (!root) throw new RefusedError(`${this.label} is not of the form hf://datasets/OWNER/NAME[@REVISION]/PATH`);
    this.repository = new Repository(`${root}/`, id, encodeURIComponent(unescape(revision)));
    this.key = key;
  }

  override async list(accept: Accept): Promise<Found[]> {
    const found = await findKeys(this.repository, this.key, accept);
    return found.map(([key, treePath]) => ({ location: new HubLocation(this.repository.root + key), treePath }));
  }

  /** The names directly in this folder that start with `prefix`. */
  async children(prefix = ''): Promise<string[]> {
    const folder = asFolder(this.key);
    const names: string[] = [];
    for await (const { objects, folders } of this.repository.pages(folder + prefix, false))
      for (const key of [...objects.map((object) => object.key), ...folders])
        names.push(key.slice(folder.length).replace(/\/$/, ''));
    return names;
  }

  override async info(): Promise<LocationInfo> {
    const info = await lookUp(this.repository, this.key);
    return info ?? Promise.reject(badInput(`no such file: ${this.label}`, 'ENOENT'));
  }

  async open(version?: string, range?: ByteRange): Promise<ByteSource> {
    return download(this.repository.resource(this.key), version ?? (await this.info()).version, range);
  }
}
