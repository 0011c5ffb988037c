// Compresses an output, by its name's extension. The bytes do not depend on the number of cores.
import { promisify } from 'node:util';
import { isMainThread } from 'node:worker_threads';
import { constants, crc32, deflateRaw, deflateRawSync } from 'node:zlib';
import { writeTo } from './chunks.js';
import { startFilter } from '../process/command.js';
import { usableCores } from '../concurrency.js';
import type { Location } from '../locations/location.js';
import type { ByteSink } from './sink.js';

const GZIP_HEADER = Buffer.from('1f8b08000000000000ff', 'hex');
const LAST_EMPTY_BLOCK = Buffer.from('0300', 'hex');
const MAX_BLOCKS_IN_FLIGHT = 32;
const DEFLATING = { finishFlush: constants.Z_SYNC_FLUSH, chunkSize: 1 << 18 };
const PROGRAMS: [RegExp, string[]][] = [
  [/\.(zst|zstd|tzst)$/i, ['zstd', '-q', '-c', '-T0']],
  [/\.(xz|txz)$/i, ['xz', '-c', '-T1']],
  [/\.(bz2|tbz2)$/i, ['bzip2', '-c']],
];

/** Each write is deflated apart, on several cores, into one gzip member: Python's reader stops after the first. */
function gzip(inner: ByteSink): ByteSink {
  const inFlight: Promise<Buffer>[] = [Promise.resolve(GZIP_HEADER)];
  // A worker has one core, and deflates for itself.
  const limit = isMainThread ? Math.min(usableCores(), MAX_BLOCKS_IN_FLIGHT) : 0;
  let checksum = 0;
  let length = 0;
  const drain = async (keep: number): Promise<void> => {
    while (inFlight.length > keep) await inner.write(await inFlight.shift()!);
  };
  return {
    async write(bytes): Promise<void> {
      checksum = crc32(bytes, checksum);
      length = (length + bytes.length) % 2 ** 32;
      inFlight.push(
        isMainThread
          ? promisify(deflateRaw)(Buffer.from(bytes), DEFLATING)
          : Promise.resolve(deflateRawSync(bytes, DEFLATING)),
      );
      await drain(limit);
    },
    async commit(): Promise<void> {
      await drain(0);
      const trailer = Buffer.alloc(8);
      trailer.writeUInt32LE(checksum);
      trailer.writeUInt32LE(length, 4);
      await inner.write(Buffer.concat([LAST_EMPTY_BLOCK, trailer]));
      await inner.commit();
    },
    abort: () => inner.abort(),
  };
}

function throughProgram(inner: ByteSink, command: string[]): ByteSink {
  const child = startFilter(command);
  const { stdin, stdout } = child.process;
  stdin?.on('error', () => undefined);
  const copy = async (): Promise<void> => {
    for await (const chunk of stdout ?? []) await inner.write(chunk as Buffer);
    const failure = await child.ended;
    if (failure) throw failure;
  };
  const copied = copy();
  copied.catch(() => child.kill());
  return {
    write: (bytes) => writeTo(stdin!, bytes).catch((error: unknown) => copied.then(() => Promise.reject(error))),
    async commit(): Promise<void> {
      stdin?.end();
      await copied;
      await inner.commit();
    },
    async abort(): Promise<void> {
      child.kill();
      await copied.catch(() => undefined);
      await inner.abort();
    },
  };
}

/** Only a file or an object is compressed. A command gets plain bytes whatever it mentions, since it may compress them itself. */
export function compressFor(location: Location, inner: ByteSink): ByteSink {
  if (!location.isPlace()) return inner;
  const { name } = location;
  if (/\.t?gz$/i.test(name)) return gzip(inner);
  const program = PROGRAMS.find(([extension]) => extension.test(name));
  return program ? throughProgram(inner, program[1]) : inner;
}
