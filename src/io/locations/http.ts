// An http or https URL, as an input.
import { basename, dirname } from 'node:path';
import { unescape } from 'node:querystring';
import { setTimeout as sleep } from 'node:timers/promises';
import { createBrotliDecompress, createUnzip } from 'node:zlib';
import { currentCall } from '../call.js';
import { type ByteSource, peek } from '../bytes/chunks.js';
import { inflate } from '../bytes/decompress.js';
import { badInput, ignoreInputFault } from '../faults.js';
import { type ByteRange, download, placeOf, type Resource, type Validator, versionFrom } from '../net/download.js';
import { Retry } from '../net/retry.js';
import { discard, type Headers, type Reply } from '../net/send.js';
import { askWeb, statusError } from '../net/web.js';
import { shownName } from '../redact.js';
import { type Found, listByBraces, Location, type LocationInfo } from './location.js';

/** The statuses with which a link that is signed for GET turns down a HEAD. */
const NO_HEAD = [400, 403, 405, 501];
const DATE_STEP_MS = 1100;
/** The cache of HEAD replies has a limit, since a manifest may have millions of URLs. */
const MAX_KEPT_INFOS = 500_000;

const newInfos = (): Map<string, Promise<LocationInfo | undefined>> => new Map();
/** The sizes that HEAD gave for files with no version. A body that ends with its connection is checked against its size. */
const newStatedSizes = (): Map<string, number> => new Map();
/** The hosts that give the present time as each file's date. */
const newDatelessHosts = (): Set<string> => new Set();

/** A date can stand for the bytes only if it was a second old when it was sent (RFC 9110, 8.8.2.2). */
function validatorIn({ etag, 'last-modified': modified, date = '' }: Headers): Validator | undefined {
  if (etag) return { tag: etag, isStrong: !etag.startsWith('W/') };
  return modified ? { tag: modified, isStrong: Date.parse(date) - Date.parse(modified) >= 1000 } : undefined;
}

/** Undoes a content coding, which some servers apply though they were asked not to. */
function decoded(raw: ByteSource, encoding: () => string): ByteSource {
  let source: ByteSource | undefined;
  return {
    async read(): Promise<Buffer | undefined> {
      if (source) return source.read();
      [, source] = await peek(raw, 1);
      if (/^((x-)?gzip|deflate|br)$/.test(encoding()))
        source = inflate(source, encoding() === 'br' ? createBrotliDecompress() : createUnzip());
      return source.read();
    },
    close: () => (source ?? raw).close(),
  };
}

const withoutQuery = (url: string): string => url.replace(/[?#].*/s, '');

export class HttpLocation extends Location {
  readonly scheme = 'http';
  readonly label: string;

  constructor(readonly name: string) {
    super();
    this.label = shownName(name);
  }

  override get publicName(): string {
    return withoutQuery(this.label);
  }

  override get folder(): string {
    return dirname(withoutQuery(this.name));
  }

  override get fileName(): string | undefined {
    return basename(URL.canParse(this.name) ? unescape(basename(new URL(this.name).pathname)) : '') || undefined;
  }

  override list(): Promise<Found[]> {
    return listByBraces(this.name, (name) => new HttpLocation(name));
  }

  /** Undefined if the URL has no version, or if HEAD fails. Reading then reports what is wrong. */
  override info(): Promise<LocationInfo | undefined> {
    const infos = currentCall().once(newInfos);
    if (infos.size >= MAX_KEPT_INFOS) for (const kept of [newInfos, newStatedSizes]) currentCall().forget(kept);
    if (!infos.has(this.name)) infos.set(this.name, this.look().catch(ignoreInputFault));
    return infos.get(this.name)!;
  }

  /** It asks the server nothing. */
  override async knownVersion(): Promise<string> {
    return versionFrom(currentCall().once(newStatedSizes).get(this.name), '');
  }

  async open(version?: string, range?: ByteRange): Promise<ByteSource> {
    const resource: Resource = {
      host: this.host,
      blame: 'input',
      get: async (wanted, tag, signal) => {
        const condition = tag?.startsWith('W/') ? undefined : tag;
        const reply = await this.ask('GET', wanted ? { range: wanted, 'if-range': condition } : {}, signal);
        if (![200, 206, 412, 416].includes(reply.status)) throw statusError(reply);
        return { ...reply, validator: validatorIn(reply.headers) };
      },
    };
    let encoding = 'identity';
    const raw = download(resource, version ?? (await this.knownVersion()), range, (name) => (encoding = name));
    return decoded(raw, () => encoding);
  }

  private get host(): string {
    return URL.canParse(this.name) ? new URL(this.name).host : '';
  }

  private ask(method: 'GET' | 'HEAD', headers: Headers, signal = currentCall().control.signal): Promise<Reply> {
    if (!URL.canParse(this.name)) throw badInput('it is not a valid URL');
    const url = new URL(this.name);
    const login = url.username || url.password ? unescape(`${url.username}:${url.password}`) : undefined;
    const authorization = login && `Basic ${Buffer.from(login).toString('base64')}`;
    return askWeb(method, url, { ...headers, authorization }, signal);
  }

  private head(): Promise<{ size?: number; validator?: Validator }> {
    return new Retry(this.host, 'input').try(async () => {
      let reply = await this.ask('HEAD', {});
      if (NO_HEAD.includes(reply.status)) {
        discard(reply);
        reply = await this.ask('GET', { range: 'bytes=0-0' });
      }
      if (reply.status !== 200 && reply.status !== 206) throw statusError(reply);
      discard(reply);
      // Some servers give every HEAD a length of 0.
      return { size: placeOf(reply).size || undefined, validator: validatorIn(reply.headers) };
    });
  }

  private async look(): Promise<LocationInfo | undefined> {
    const { size, validator } = await this.head();
    if (size !== undefined) currentCall().once(newStatedSizes).set(this.name, size);
    // Records leave the query out, and a date does not tell one file from another.
    if (!validator || (validator.tag.endsWith('GMT') && new URL(this.name).search !== '')) return undefined;
    if (!validator.isStrong && !validator.tag.startsWith('W/')) {
      // Either the file is new, or the server gives the present time as its date. A second look tells which.
      const dateless = currentCall().once(newDatelessHosts);
      if (dateless.has(this.host)) return undefined;
      await sleep(DATE_STEP_MS);
      if ((await this.head()).validator?.tag !== validator.tag) return void dateless.add(this.host);
    }
    return { size: size ?? 0, version: versionFrom(size, validator.tag) };
  }
}
