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
import { type Found, Location, type LocationInfo } from './location.js';
import { findKeys, folderOfKey, lookUp, type Page, type Store } from './store.js';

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

const encodePath = (path: string): string => path.split('/').map(encodeURIComponent).join('/');

/** A large file comes from another host, so the Hub names its hash and size in the redirect. */
const linked = ({ hops, headers }: HubReply, name: string): string | undefined =>
  [...hops, headers].map((hop) => hop[`x-linked-${name}`]).find(Boolean);

const hashIn = (reply: HubReply): string => (linked(reply, 'etag') ?? reply.headers.etag ?? '').replace(/^W\/|"/g, '');

function hubError(reply: HubReply): Error {
  const reason = reply.headers['x-error-code'];
  const token = process.env.HF_TOKEN ? 'that HF_TOKEN may read it' : 'set HF_TOKEN if it is private or gated';
  const advice = [401, 403].includes(reply.status) ? `; check its name, and ${token}` : '';
  return statusError(reply, (reason ? ` (${reason})` : '') + advice, reply.status === 404 ? 'input' : 'machine');
}

const isMissing = ({ status, headers }: HubReply): boolean =>
  status === 404 && (headers['x-error-code'] ?? 'EntryNotFound') === 'EntryNotFound';

class Repository implements Store {
  private readonly endpoint = new URL(process.env.HF_ENDPOINT || 'https://huggingface.co');

  constructor(
    readonly root: string,
    private readonly id: string,
    private readonly revision: string,
  ) {}

  head(key: string): Promise<LocationInfo | undefined> {
    return new Retry(this.endpoint.host, 'machine').try(async () => {
      const reply = await this.ask('HEAD', this.fileUrl(key));
      if (reply.status !== 200 && !isMissing(reply)) throw hubError(reply);
      discard(reply);
      const size = Number(linked(reply, 'size') ?? reply.headers['content-length']);
      return reply.status === 200 ? { size, version: versionFrom(size, hashIn(reply)) } : undefined;
    });
  }

  async *pages(prefix: string, isDeep: boolean): AsyncGenerator<Page> {
    const folder = encodePath(`/${folderOfKey(prefix)}`.slice(0, -1));
    let url: URL | undefined = this.url(`api/datasets/${this.id}/tree/${this.revision}${folder}?recursive=${isDeep}`);
    for (let isFirst = true; url; isFirst = false) {
      const { entries, next } = await this.page(url, isFirst);
      const objects = entries
        .filter(({ type, path }) => type === 'file' && path.startsWith(prefix))
        .map(({ path, size, oid, lfs }) => ({ key: path, size, version: versionFrom(size, lfs?.oid ?? oid) }));
      yield { objects, folders: [] };
      url = next;
    }
  }

  resource(key: string): Resource {
    return {
      host: this.endpoint.host,
      blame: 'machine',
      get: async (range, _, signal) => {
        const reply = await this.ask('GET', this.fileUrl(key), range, signal);
        if (![200, 206, 416].includes(reply.status)) throw hubError(reply);
        return { ...reply, validator: hashIn(reply) ? { tag: hashIn(reply), isStrong: true } : undefined };
      },
    };
  }

  private page(url: URL, isFirst: boolean): Promise<{ entries: TreeEntry[]; next?: URL }> {
    return new Retry(this.endpoint.host, 'machine').try(async () => {
      const reply = await this.ask('GET', url);
      if (isFirst && isMissing(reply)) {
        discard(reply);
        return { entries: [] };
      }
      if (reply.status !== 200) throw hubError(reply);
      const entries = await json(reply.body).catch((error: unknown) => Promise.reject(networkError(error)));
      const link = /<([^>]*)>[^<]*\brel="?next\b/.exec(reply.headers.link ?? '')?.[1];
      // A mirror passes on links to the Hub itself, so only the query is taken.
      const next = link === undefined ? undefined : new URL(new URL(link, url).search, url);
      return { entries: entries as TreeEntry[], next };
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
    const token = process.env.HF_TOKEN?.trim();
    return askWeb(method, url, { range, authorization: token ? `Bearer ${token}` : undefined }, signal);
  }
}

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

  override async info(): Promise<LocationInfo> {
    const info = await lookUp(this.repository, this.key);
    return info ?? Promise.reject(badInput(`no such file: ${this.label}`, 'ENOENT'));
  }

  async open(version?: string, range?: ByteRange): Promise<ByteSource> {
    return download(this.repository.resource(this.key), version ?? (await this.info()).version, range);
  }
}
