// One HTTP exchange. Every request of ours goes through here, S3's too, so proxies and time limits are the same for all.
import { createRequire } from 'node:module';
import type { Readable } from 'node:stream';
import type * as Undici from 'undici';
import { describeError, errorCode } from '../errors.js';
import { FaultError, isShortage } from '../faults.js';
import { scrub, shownName } from '../redact.js';
import { TransientError } from './retry.js';
import { proxyFor } from './proxy.js';
import { sharedBundles, trustedContext } from './trust.js';

export type Headers = Record<string, string | undefined>;

interface Request {
  method: string;
  origin: string;
  /** The path with its query. It is sent unchanged. */
  path: string;
  headers: Headers;
  body?: Uint8Array;
  signal?: AbortSignal;
  /** A file of further certificates to trust. */
  caBundle?: string;
}

export interface Reply {
  status: number;
  /** The headers, by their names in lower case. */
  headers: Headers;
  /** The caller must read the body or discard it. */
  body: Readable;
}

/** A body is sent in pieces, each of which shows that the upload has not stalled. */
const PIECE_BYTES = 256 << 10;
const stallSeconds = (): number => Number(process.env.SHARDMILL_HTTP_TIMEOUT) || 60;
const dispatchers = new Map<string, Undici.Dispatcher>();

function dispatcherFor(origin: string, caBundle: string | undefined): Undici.Dispatcher {
  const proxy = proxyFor(new URL(origin));
  if (proxy !== undefined && !(/^https?:/i.test(proxy) && URL.canParse(proxy)))
    throw new Error(`the proxy ${shownName(proxy)} is not an http or https URL`);
  const usesTls = [origin, proxy].some((url) => /^https:/i.test(url ?? ''));
  const key = JSON.stringify([proxy, usesTls && [caBundle, sharedBundles()]]);
  if (!dispatchers.has(key)) {
    const tls = { secureContext: usesTls ? trustedContext(caBundle) : undefined };
    const { Agent, ProxyAgent } = createRequire(import.meta.url)('undici') as typeof Undici;
    // Proxies commonly allow a tunnel only to port 443.
    dispatchers.set(
      key,
      proxy === undefined
        ? new Agent({ connect: tls })
        : new ProxyAgent({ uri: proxy, proxyTunnel: false, requestTls: tls, proxyTls: tls }),
    );
  }
  return dispatchers.get(key)!;
}

/** What an error of the connection means for us. */
export function networkError(error: unknown): unknown {
  if (error instanceof FaultError || error instanceof TransientError || isShortage(error)) return error;
  const code = errorCode(error) ?? '';
  if (/^UND_ERR_(HEADERS|BODY)_TIMEOUT$/.test(code)) return new TransientError(`no data for ${stallSeconds()} s`);
  if (code === 'UND_ERR_RES_CONTENT_LENGTH_MISMATCH') return new TransientError('the connection was closed too soon');
  const cause = error instanceof AggregateError ? (error.errors[0] as unknown) : error;
  const message = code === 'ENOTFOUND' ? 'its host name is unknown' : describeError(cause);
  if (/CERT|UNABLE_TO_VERIFY/.test(code))
    return new Error(`${message}; NODE_EXTRA_CA_CERTS or SSL_CERT_FILE names a file of further certificates`);
  return new TransientError(message);
}

function* piecesOf(body: Uint8Array): Generator<Uint8Array> {
  for (let at = 0; at < body.length; at += PIECE_BYTES) yield body.subarray(at, at + PIECE_BYTES);
}

export async function send({ body, caBundle, ...request }: Request): Promise<Reply> {
  const limit = 1000 * stallSeconds();
  const dispatcher = dispatcherFor(request.origin, caBundle);
  try {
    const reply = await dispatcher.request({
      ...request,
      body: body && body.length > PIECE_BYTES ? piecesOf(body) : body,
      headersTimeout: limit,
      bodyTimeout: limit,
      highWaterMark: 256 << 10,
    } as Undici.Dispatcher.RequestOptions);
    reply.body.on('error', () => undefined); // the body's reader gets the error
    const headers = Object.entries(reply.headers).map(([name, value]) => [name, [value].flat().join(', ')] as const);
    return { status: reply.statusCode, headers: Object.fromEntries(headers), body: reply.body };
  } catch (error) {
    request.signal?.throwIfAborted();
    const proxy = proxyFor(new URL(request.origin));
    const thrown = networkError(error);
    if (proxy && thrown instanceof TransientError)
      thrown.message = `${scrub(thrown.message, proxy)}, by way of the proxy ${shownName(proxy)}`;
    throw thrown;
  }
}

/** A short body is read, so that its connection can be used again. */
export function discard({ body, headers }: Reply): void {
  if (Number(headers['content-length']) <= 64 << 10) body.resume();
  else body.destroy();
}
