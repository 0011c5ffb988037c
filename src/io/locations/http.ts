// Reads a URL, and resumes by range where the connection fails.
import { Readable } from 'node:stream';
import { setTimeout as sleep } from 'node:timers/promises';
import { type ByteSource, fromStream } from '../chunks.js';
import { describeError, RefusedError } from '../errors.js';
import { badInput } from '../faults.js';
import { scrub, shownName } from '../redact.js';
import { type Found, listByBraces, type Location } from './location.js';

const TRIES = 6;
const FIRST_PAUSE_MS = 250;
const stallSeconds = (): number => Number(process.env.SHARDMILL_HTTP_TIMEOUT) || 60;

/** Trying again would not help. */
class FinalError extends Error {}

function requestFor(name: string): { url: URL; headers: Record<string, string> } {
  if (!URL.canParse(name)) throw new FinalError('it is not a valid URL');
  const url = new URL(name);
  const headers: Record<string, string> = { 'accept-encoding': 'identity' };
  if (url.username || url.password) {
    headers.authorization = `Basic ${Buffer.from(decodeURIComponent(`${url.username}:${url.password}`)).toString('base64')}`;
    url.username = url.password = '';
  }
  return { url, headers };
}

/** Where in the file the body starts, and what identifies the file. */
function describeResponse({ status, statusText, headers }: Response): { start: number; version: string } {
  if (status !== 200 && status !== 206) {
    const mayPass = status >= 500 || status === 408 || status === 429;
    throw new (mayPass ? Error : FinalError)(`the server answered ${status} ${statusText}`);
  }
  const range = status === 206 ? /^bytes (\d+)-\d+\/(\S+)/.exec(headers.get('content-range') ?? '') : undefined;
  if (range === null) throw new FinalError('the server sent a part without saying which');
  return { start: Number(range?.[1] ?? 0), version: headers.get('etag') ?? headers.get('last-modified') ?? '' };
}

async function* download(name: string, signal: AbortSignal): AsyncGenerator<Buffer> {
  const { url, headers } = requestFor(name);
  let offset = 0;
  let first: { version: string; isEncoded: boolean } | undefined;
  for (let failures = 0; ;) {
    const attempt = new AbortController();
    const stop = (): void => attempt.abort();
    signal.addEventListener('abort', stop);
    // Only waiting for the server counts as a stall, not waiting for our reader.
    const promptly = async <T>(promise: Promise<T>): Promise<T> => {
      const timer = setTimeout(
        () => attempt.abort(new Error(`no data for ${stallSeconds()} s`)),
        stallSeconds() * 1000,
      );
      return promise.finally(() => clearTimeout(timer));
    };
    try {
      // fetch undoes a content encoding, after which our offsets are not the server's.
      const range: Record<string, string> = offset > 0 && !first?.isEncoded ? { range: `bytes=${offset}-` } : {};
      const response = await promptly(fetch(url, { headers: { ...headers, ...range }, signal: attempt.signal }));
      const { start, version } = describeResponse(response);
      first ??= { version, isEncoded: response.headers.has('content-encoding') };
      if (version !== first.version) throw new FinalError('it changed on the server while it was read');
      if (start > offset) throw new FinalError('the server sent the wrong part');
      const reader = response.body!.getReader();
      for (let position = start; ;) {
        const { value } = (await promptly(reader.read())) as { value?: Uint8Array };
        if (!value) return;
        const fresh = Buffer.from(value.buffer, value.byteOffset, value.length).subarray(offset - position);
        position += value.length;
        if (fresh.length === 0) continue;
        [offset, failures] = [position, 0];
        yield fresh;
      }
    } catch (error) {
      signal.throwIfAborted();
      const cause = scrub(describeError((error as Error).cause ?? error), name);
      if (error instanceof FinalError) throw badInput(cause);
      if (++failures === TRIES) throw badInput(`${cause} (tried ${TRIES} times)`);
    } finally {
      signal.removeEventListener('abort', stop);
      stop();
    }
    await sleep(FIRST_PAUSE_MS * 2 ** (failures - 1), undefined, { signal });
  }
}

export class HttpLocation implements Location {
  readonly scheme = 'http';
  readonly label: string;

  constructor(readonly name: string) {
    this.label = shownName(name);
  }

  list(): Promise<Found[]> {
    return listByBraces(this.name, (name) => new HttpLocation(name));
  }

  info(): Promise<undefined> {
    return Promise.resolve(undefined);
  }

  open(): Promise<ByteSource> {
    const stopping = new AbortController();
    const stream = Readable.from(download(this.name, stopping.signal), { highWaterMark: 1 });
    return Promise.resolve(fromStream(stream, undefined, () => stopping.abort()));
  }

  create(): Promise<never> {
    return Promise.reject(new RefusedError(`cannot write to ${this.label}`));
  }
}
