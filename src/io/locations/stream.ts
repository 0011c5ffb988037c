// A program's own `Readable` as an input, or `Writable` as an output. Each gets a name that holds for one call, and is
// from then on treated as stdin and stdout are.
import { Readable, type Writable } from 'node:stream';
import { finished } from 'node:stream/promises';
import { Call, currentCall } from '../call.js';
import { type ByteSource, fromStream, writeTo } from '../bytes/chunks.js';
import type { Control } from '../control.js';
import { describeError, RefusedError } from '../errors.js';
import type { ByteSink } from '../bytes/sink.js';
import { Location } from './location.js';

/** No path holds a NUL, so these names cannot clash with one. */
const PREFIX = '\0stream ';

type Input = string | Readable;

/** Options as a program may give them: an input may be a `Readable`, and a single output a `Writable`. */
export type WithStreams<Options> = {
  [Name in keyof Options]: Name extends 'inputs'
    ? readonly Input[]
    : Name extends 'output'
      ? Options[Name] | Writable
      : Options[Name];
};

export type WithInputStreams<Options> = Omit<Options, 'inputs'> & { inputs?: readonly Input[] };

const newStreams = (): Map<string, StreamLocation> => new Map();

const isStandard = (stream: unknown): boolean => stream === process.stdout || stream === process.stderr;

async function* bytesOf(stream: Readable): AsyncGenerator<Buffer> {
  for await (const chunk of stream.iterator({ destroyOnReturn: false }) as AsyncIterable<unknown>) {
    if (!(chunk instanceof Uint8Array)) throw new Error('the stream must give bytes, not text or objects');
    yield Buffer.from(chunk.buffer, chunk.byteOffset, chunk.length);
  }
}

class StreamLocation extends Location {
  readonly scheme = 'stdio';
  /** Set once we have ended or destroyed it, after which its errors are our own doing. */
  isReleased = false;

  constructor(
    readonly name: string,
    readonly label: string,
    readonly stream: Readable | Writable,
  ) {
    super();
  }

  open(): Promise<ByteSource> {
    const source = fromStream(Readable.from(bytesOf(this.stream as Readable), { highWaterMark: 1 }));
    const close = (): Promise<void> => {
      if ((this.stream as Readable).readableEnded) this.isReleased = true;
      return source.close();
    };
    return Promise.resolve({ ...source, close });
  }

  override create(): Promise<ByteSink> {
    const stream = this.stream as Writable;
    return Promise.resolve({
      write: (bytes) => writeTo(stream, Buffer.from(bytes)), // a stream may keep what it is given
      commit: async (): Promise<void> => {
        if (!isStandard(this.stream)) await finished(stream.end(), { readable: false });
        this.isReleased = true;
      },
      abort: () => Promise.resolve(),
    });
  }

  destroy(error?: Error): void {
    if (this.isReleased) return;
    this.isReleased = true;
    if (!isStandard(this.stream)) this.stream.destroy(error);
  }
}

/** A name from an earlier call, which a job may have stored, leads to an empty stream. */
export const findStream = (name: string): Location | undefined =>
  name.startsWith(PREFIX)
    ? (currentCall().once(newStreams).get(name) ?? new StreamLocation(name, 'a stream', Readable.from([])))
    : undefined;

type Given = Control & { inputs?: Input | readonly Input[]; output?: string | Writable };

/** A call of a library function, whose streams have been given names. */
class StreamCall<Options> {
  readonly options: Options;
  readonly call: Call;
  private readonly failing = new AbortController();

  constructor(given: Given) {
    const signal = AbortSignal.any([this.failing.signal, ...(given.signal ? [given.signal] : [])]);
    this.call = new Call({ ...given, signal });
    const { inputs, output } = given;
    const nameOf = (input: Input, i: number): string =>
      typeof input === 'string' ? input : this.add(input, `stream ${i}`, false);
    const names = inputs === undefined || inputs === null ? undefined : [inputs].flat().map(nameOf);
    const target = typeof output === 'object' && output ? this.add(output, 'the output stream', true) : output;
    this.options = { ...given, inputs: names, output: target, signal } as Options;
  }

  /** Destroys the streams that are not finished, so that nothing downstream takes a part for the whole. */
  end(error?: unknown): void {
    const reason = error === undefined || error instanceof Error ? error : new Error(describeError(error));
    for (const location of this.call.once(newStreams).values()) location.destroy(reason);
  }

  /** Ends the call, and throws. The error of a stream, or the reason of the caller's signal, comes before what follows from it. */
  fail(error: unknown): never {
    const { signal } = this.call.control;
    this.end(signal?.aborted ? signal.reason : error);
    throw signal?.aborted ? signal.reason : error;
  }

  private add(stream: Readable | Writable, label: string, isOutput: boolean): string {
    if (!((isOutput ? 'write' : 'read') in Object(stream)))
      throw new RefusedError(`${label} is neither a name nor a Node stream`);
    const streams = this.call.once(newStreams);
    const location = new StreamLocation(PREFIX + streams.size, label, stream);
    streams.set(location.name, location);
    finished(stream, { readable: !isOutput, writable: isOutput }).catch((error: unknown) => {
      if (!location.isReleased) this.failing.abort(error);
    });
    return location.name;
  }
}

/** `withStreams`, for a function that gives its results one by one. */
export async function* eachWithStreams<Options, T>(
  given: Given,
  action: (options: Options) => AsyncGenerator<T>,
): AsyncGenerator<T> {
  const streams = new StreamCall<Options>(given);
  const results = action(streams.options);
  try {
    for (let result; !(result = await streams.call.run(() => results.next())).done;) yield result.value;
  } catch (error) {
    streams.fail(error);
  } finally {
    await streams.call.run(() => results.return(undefined));
    streams.end();
  }
}

/** Runs a library function. As in `stream.pipeline`, the error of one stream destroys the others, and is thrown. */
export async function withStreams<Options, Report extends { ok: boolean; failures?: { cause: string }[] }>(
  given: Given,
  action: (options: Options) => Promise<Report>,
): Promise<Report> {
  const streams = new StreamCall<Options>(given);
  try {
    const report = await streams.call.run(() => action(streams.options));
    if (!report.ok) {
      streams.call.control.signal?.throwIfAborted();
      streams.end(new Error(report.failures?.[0]?.cause ?? 'the work is not complete'));
    }
    if (!('dryRun' in report && report.dryRun)) streams.end();
    return report;
  } catch (error) {
    return streams.fail(error);
  }
}
