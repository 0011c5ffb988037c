// Goes through the headers of a shard, for the loaders that seek in it.
import { untilAborted } from '../../io/bytes/chunks.js';
import { decompress } from '../../io/bytes/decompress.js';
import { listSome, RefusedError } from '../../io/errors.js';
import { badInput } from '../../io/faults.js';
import { locate } from '../../io/locations/index.js';
import { skipUnwanted } from '../batch/reader.js';
import { isCompressedName, isShardName } from '../format/names.js';
import { type Entry, Scanner } from '../format/scanner.js';
import type { Reading } from './shard.js';

const needsPlain = (loader: string): string => `${loader} reads only plain tars; "shardmill cat" to a .tar writes them`;
const nothing = (): void => undefined;

export function refuseCompressed(names: readonly string[], loader: string): void {
  const compressed = names.filter((name) => isShardName(name) && isCompressedName(name));
  if (compressed.length > 0)
    throw new RefusedError(`${needsPlain(loader)}. These are compressed:${listSome(compressed)}`);
}

export async function scanPlain(
  { shard, allowUnterminated }: Reading,
  loader: string,
  { onEntry, endArchive = nothing }: { onEntry: (entry: Entry) => void; endArchive?: () => void },
  signal: AbortSignal | undefined,
): Promise<void> {
  const begin = (entry: Entry): boolean => {
    onEntry(entry);
    return false;
  };
  const scanner = new Scanner({ begin, data: nothing, end: nothing, endArchive }, allowUnterminated);
  const raw = await locate(shard.name).open(shard.version);
  let source = raw;
  try {
    const opened = await untilAborted(decompress(raw), signal);
    source = opened.source;
    if (opened.compression) throw badInput(`it is compressed, and ${needsPlain(loader)}`);
    for (let chunk; (chunk = await untilAborted(source.read(), signal));) {
      scanner.push(chunk);
      skipUnwanted(scanner, source.file);
    }
    scanner.finish();
  } finally {
    await source.close();
  }
}
