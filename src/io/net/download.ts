// Reads a remote file, or a range of it, and resumes where the connection fails. Section numbers are RFC 9110's.
import { Readable } from 'node:stream';
import { crc32 } from 'node:zlib';
import { currentCall } from '../call.js';
import { type ByteSource, fromStream } from '../bytes/chunks.js';
import { badInput, FaultError, inputChanged } from '../faults.js';
import { TransientError, Retry } from './retry.js';
import { discard, type Headers, networkError, type Reply } from './send.js';

/** What tells one state of a remote file from another (8.8). */
export interface Validator {
  tag: string;
  /** Whether equal tags promise equal bytes, so that parts may be joined (15.3.7.3). */
  isStrong: boolean;
}

type TaggedReply = Reply & { validator?: Validator };

export interface Resource {
  host: string;
  /** Whose fault it is if the server does not come back. */
  blame: 'input' | 'machine';
  /**
   * Asks for a `range` such as `bytes=5-`, on the condition that the file has this `tag`. Gives a 200, 206, 412 or 416,
   * and throws for any other status.
   */
  get(range: string | undefined, tag: string | undefined, signal: AbortSignal): Promise<TaggedReply>;
}

/** From `start` up to, and not including, `end`. */
export interface ByteRange {
  start: number;
  end: number;
}

/** A remote file's version. Either part of it may be unknown. */
export const versionFrom = (size: number | undefined, tag: string): string => `${size ?? '?'}:${tag}`;

function readVersion(version = '?:'): { size: number | undefined; tag: string | undefined } {
  const [, size, tag] = /^(\d+|\?):(.*)$/s.exec(version) ?? [];
  return { size: /\d/.test(size ?? '') ? Number(size) : undefined, tag: tag || undefined };
}

/** Which bytes a body holds, and the size of the whole, as far as its reply says (14.4). */
export function placeOf({ status, headers }: { status: number; headers: Headers }): {
  start: number;
  end?: number;
  size?: number;
} {
  const number = (text: string | undefined): number | undefined =>
    /^\d+$/.test(text ?? '') ? Number(text) : undefined;
  if (status === 200)
    return { start: 0, end: number(headers['content-length']), size: number(headers['content-length']) };
  const [, first, last, whole] = /^bytes (?:(\d+)-(\d+)|\*)\/(\d+|\*)$/i.exec(headers['content-range'] ?? '') ?? [];
  const start = Number(first);
  const end = Number(last) + 1;
  const size = number(whole);
  if (status === 416) return { start: 0, size };
  const length = number(headers['content-length']) ?? end - start;
  if (!(start < end && end <= (size ?? Infinity) && length === end - start))
    throw badInput('the server sent a part without saying rightly which');
  return { start, end, size };
}

const changed = (): FaultError => inputChanged('it has changed on the server since the run began');

class Download {
  /** The offset of the next byte to give. */
  private offset: number;
  private size: number | undefined;
  private tag: string | undefined;
  private encoding: string | undefined;
  /** Without a strong validator, a retry reads from the start, and the bytes given so far must come again. */
  private checksum: number | undefined;
  private isOver = false;

  constructor(
    private readonly resource: Resource,
    version: string | undefined,
    private readonly range: ByteRange | undefined,
    private readonly signal: AbortSignal,
    private readonly onEncoding?: (encoding: string) => void,
  ) {
    ({ size: this.size, tag: this.tag } = readVersion(version));
    this.offset = range?.start ?? 0;
  }

  async *chunks(): AsyncGenerator<Buffer> {
    const retry = new Retry(this.resource.host, this.resource.blame, this.signal);
    while (!this.isOver) {
      const before = this.offset;
      try {
        yield* this.ask();
        if (this.offset === before && !this.isOver)
          throw new TransientError('the server sends none of what is missing');
        retry.reset();
      } catch (error) {
        if (this.offset > before) retry.reset();
        await retry.waitAfter(error);
      }
    }
  }

  private async *ask(): AsyncGenerator<Buffer> {
    const { range, offset } = this;
    const isPartial = range !== undefined || (offset > 0 && this.checksum === undefined);
    const wanted = isPartial ? `bytes=${offset}-${range ? range.end - 1 : ''}` : undefined;
    const reply = await this.resource.get(wanted, this.tag, this.signal);
    try {
      if (reply.status === 412) throw changed();
      const place = placeOf(reply);
      if (place.size !== undefined && place.size !== (this.size ??= place.size)) throw changed();
      if (reply.status === 416) {
        // With no size stated, only asking for more shows where the file ends.
        if (!isPartial || range || offset !== (this.size ?? offset)) throw changed();
        this.isOver = true;
        return;
      }
      this.admit(reply, isPartial, place.start);
      yield* this.read(reply, place);
    } finally {
      if (!reply.body.readableEnded) discard(reply);
    }
  }

  /** Refuses a body that is not the rest of what has been given. */
  private admit({ status, headers, validator }: TaggedReply, isPartial: boolean, start: number): void {
    const { offset, range } = this;
    const encoding = (headers['content-encoding'] ?? 'identity').toLowerCase();
    if (validator && validator.tag !== (this.tag ??= validator.tag)) throw changed();
    // A part must repeat the ETag, though not the date (15.3.7).
    if (status === 206 && offset > 0 && !validator && this.tag !== undefined && !this.tag.endsWith('GMT'))
      throw badInput('the server sent a part without saying of which version');
    if (range) {
      if (status !== 206 || !validator?.isStrong || encoding !== 'identity')
        throw badInput('the server cannot send parts of it');
    } else if (offset === 0) {
      this.checksum = validator?.isStrong ? undefined : 0;
      this.encoding = encoding;
      this.onEncoding?.(encoding);
    } else if (status === 200 && (encoding !== this.encoding || (isPartial && !validator))) throw changed();
    if (start > (this.checksum === undefined ? offset : 0)) throw badInput('the server sent the wrong part');
  }

  private async *read({ status, body }: Reply, { start, end }: ReturnType<typeof placeOf>): AsyncGenerator<Buffer> {
    const stop = this.range?.end ?? Infinity;
    let position = start;
    let again = 0;
    try {
      for await (const chunk of body as AsyncIterable<Buffer>) {
        const from = position;
        if ((position += chunk.length) > (end ?? this.size ?? Infinity))
          throw badInput('the server sent more than it said');
        const known = Math.min(chunk.length, this.offset - from);
        if (this.checksum !== undefined && known > 0) {
          again = crc32(chunk.subarray(0, known), again);
          if (from + known === this.offset && again !== this.checksum) throw changed();
        }
        const fresh = chunk.subarray(known, Math.min(chunk.length, stop - from));
        if (fresh.length === 0) continue;
        if (this.checksum !== undefined) this.checksum = crc32(fresh, this.checksum);
        this.offset += fresh.length;
        yield fresh;
        if (position > stop) break;
      }
    } catch (error) {
      throw networkError(error);
    }
    if (status === 200 && position < (this.size ?? this.offset))
      throw new TransientError('the connection was closed too soon');
    this.isOver = status === 200 || this.offset >= Math.min(stop, this.size ?? Infinity);
  }
}

/** Reading fails unless the file still has `version`. `onEncoding` gets its content coding before the first byte. */
export function download(
  resource: Resource,
  version: string | undefined,
  range?: ByteRange,
  onEncoding?: (encoding: string) => void,
): ByteSource {
  const stopping = new AbortController();
  const { signal } = currentCall().control;
  const stop = (): void => stopping.abort(signal?.reason);
  const chunks = new Download(resource, version, range, stopping.signal, onEncoding).chunks();
  const stream = Readable.from(chunks, { highWaterMark: 1 });
  signal?.addEventListener('abort', stop);
  stream.on('close', () => signal?.removeEventListener('abort', stop));
  return fromStream(stream, undefined, stop);
}
