// Tells compression by content, and undoes it.
import { Readable, type Transform, type Writable } from 'node:stream';
import { createGunzip, type Zlib } from 'node:zlib';
import { type ByteSource, fromStream, peek, writeTo } from './chunks.js';
import { startFilter } from '../process/command.js';
import { badInput } from '../faults.js';

const SNIFF_BYTES = 10;
const GZIP_SIZE_BYTES = 4;
/** Each signature is long enough that a tar whose first name starts with the same letters is not mistaken for it. */
const SIGNATURES = {
  gzip: /^1f8b08/,
  zstd: /^(28b52ffd|5.2a4d18)/,
  bzip2: /^425a683.(314159265359|177245385090)/,
  xz: /^fd377a585a00/,
};

export type Compression = keyof typeof SIGNATURES;

/** The start of a stream that is not the first. */
const NEXT_STREAM: Partial<Record<Compression, RegExp>> = { bzip2: /[^]BZh\d1AY&SY/, xz: /YZ\0*\xfd7zXZ\0/ };
const NEXT_STREAM_BYTES = 64;

export function compressionOf(head: Buffer): Compression | undefined {
  const hex = head.toString('hex', 0, SNIFF_BYTES);
  return (Object.keys(SIGNATURES) as Compression[]).find((name) => SIGNATURES[name].test(hex));
}

/** Copies a source into a decompressor. Gives the source's error, which explains the decompressor's. */
async function pump(source: ByteSource, input: Writable, afterChunk?: (chunk: Buffer) => void): Promise<unknown> {
  input.on('error', () => undefined); // the error is thrown where the output is read
  try {
    for (let chunk = await source.read(); chunk; chunk = await source.read()) {
      if ((await writeTo(input, chunk).catch(() => 'closed')) === 'closed') break;
      afterChunk?.(chunk);
    }
    return undefined;
  } catch (error) {
    return error;
  } finally {
    input.end();
  }
}

/** zlib works on libuv's threads, so shards that are open together use several cores. */
export function inflate(
  source: ByteSource,
  stream: Transform & Zlib = createGunzip({ chunkSize: 256 << 10 }),
): ByteSource {
  let fed = 0;
  let tail = Buffer.alloc(GZIP_SIZE_BYTES);
  // After zero padding, zlib ignores the rest of its input without a word.
  const pumped = pump(source, stream, (chunk) => {
    const unused = Math.min(chunk.length, (fed += chunk.length) - stream.bytesWritten);
    if (chunk.subarray(chunk.length - unused).some((byte) => byte !== 0))
      throw badInput('data follows its gzip padding');
    const used = chunk.subarray(0, chunk.length - unused);
    tail = Buffer.concat([tail, used.subarray(-GZIP_SIZE_BYTES)]).subarray(-GZIP_SIZE_BYTES);
  });
  const outcome = async (error: unknown): Promise<void> => {
    const sourceError = error && !stream.writableEnded ? undefined : await pumped;
    if (sourceError) throw sourceError;
    if (!error) return;
    const { message } = error as Error;
    const warning = message.endsWith('data check') ? ', so any of its samples may be changed' : '';
    throw badInput(`its gzip data is cut or damaged (${message})${warning}`);
  };
  // A gzip member ends with its own size.
  const hasSeveralStreams = (bytes: number): boolean => tail.readUInt32LE() !== bytes % 2 ** 32;
  return { ...fromStream(stream, outcome, () => source.close()), hasSeveralStreams };
}

function throughProgram(source: ByteSource, program: Compression): ByteSource {
  const child = startFilter([program, '-d', '-c', ...(program === 'zstd' ? ['--long=31'] : [])]);
  const { stdin, stdout } = child.process;
  let hasNext = false;
  let tail = '';
  const lookForNext = (chunk: Buffer): void => {
    const text = tail + chunk.toString('latin1');
    hasNext ||= NEXT_STREAM[program]!.test(text);
    tail = text.slice(-NEXT_STREAM_BYTES);
  };
  const pumped = stdin && pump(source, stdin, NEXT_STREAM[program] && lookForNext);
  const outcome = async (error: unknown): Promise<void> => {
    const failure = await child.ended;
    const sourceError = stdin?.writableEnded ? await pumped : undefined;
    if (sourceError || failure || error) throw sourceError ?? failure ?? error;
  };
  const stop = async (): Promise<void> => {
    await Promise.all([child.stop(), source.close()]);
  };
  return { ...fromStream(stdout ?? Readable.from([]), outcome, stop), hasSeveralStreams: () => hasNext };
}

/** On failure the source is left for the caller to close. */
export async function decompress(raw: ByteSource): Promise<{ source: ByteSource; compression?: Compression }> {
  const [head, source] = await peek(raw, SNIFF_BYTES);
  const compression = compressionOf(head);
  if (!compression) return { source };
  return { source: compression === 'gzip' ? inflate(source) : throughProgram(source, compression), compression };
}
