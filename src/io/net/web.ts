// Requests to a URL: redirects, and what a status means.
import { STATUS_CODES } from 'node:http';
import { badInput, FaultError } from '../faults.js';
import { isTransientStatus, TransientError, pauseAskedBy } from './retry.js';
import { discard, type Headers, type Reply, send } from './send.js';

const REDIRECTS = [301, 302, 303, 307, 308];
const MAX_REDIRECTS = 20;

/** The headers of the redirects on the way are in `hops`, and `url` answered. Credentials go only to the origin that they are for. */
export async function askWeb(
  method: 'GET' | 'HEAD',
  first: URL,
  given: Headers,
  signal: AbortSignal | undefined,
): Promise<Reply & { hops: Headers[]; url: URL }> {
  const hops: Headers[] = [];
  for (let url = first; ;) {
    const headers: Headers = { 'user-agent': 'shardmill', accept: '*/*', 'accept-encoding': 'identity', ...given };
    if (url.origin !== first.origin) delete headers.authorization;
    const reply = await send({ method, origin: url.origin, path: url.pathname + url.search, headers, signal });
    const { location } = reply.headers;
    if (!REDIRECTS.includes(reply.status) || location === undefined) return { ...reply, hops, url };
    discard(reply);
    if (hops.push(reply.headers) > MAX_REDIRECTS) throw badInput('the server redirects in a circle');
    const target = Buffer.from(location, 'latin1').toString(); // servers send names in UTF-8
    if (!URL.canParse(target, url.href) || !/^https?:$/.test((url = new URL(target, url)).protocol))
      throw badInput('the server redirects to what is no http URL');
  }
}

/** The error for a reply that is not the one that was hoped for. Its body is discarded. */
export function statusError(reply: Reply, advice = '', blame: 'input' | 'machine' = 'input'): Error {
  const { status, headers } = reply;
  const message = `the server answered ${status} ${STATUS_CODES[status] ?? ''}`.trim() + advice;
  discard(reply);
  if (isTransientStatus(status))
    return new TransientError(message, { waitSeconds: pauseAskedBy(headers), isBrief: status === 500 });
  return new FaultError({ blame: status === 407 ? 'machine' : blame, message });
}
