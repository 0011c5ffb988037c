// Decides which thread reads a shard, and how many are read at a time. A thread reads all of it, and gives a finding.
import { statSync } from 'node:fs';
import { withRanges } from '../../io/bytes/ranges.js';
import { FILE_CONCURRENCY, forEachLimited } from '../../io/concurrency.js';
import type { Control } from '../../io/control.js';
import { attempt } from '../../io/errors.js';
import { locate } from '../../io/locations/index.js';
import type { LocationInfo } from '../../io/locations/location.js';
import type { Shard } from '../batch/reader.js';
import { BLOCK, padded, readSize } from '../format/header.js';
import { isCompressedName } from '../format/names.js';
import { Crew } from '../threads/crew.js';
import { type ErrandName, type Given, type Outcome } from '../threads/errands.js';

/** What is read from a disk in the time that a thread takes to start and warm up. */
const BYTES_PER_THREAD = 256 << 20;
/** How many times as long other bytes take. */
const WEIGHTS = { compressed: 12, remote: 2 };
/** A member takes as long as this much data. */
const BYTES_PER_MEMBER = 4096;
const MEMBERS_SAMPLED = 32;
/** Commands and URLs have no known size. This many of them are taken for a large input, given cores to spare. */
const UNSIZED = { shards: 8, cores: 3 };

/** Undefined for what only this thread should open: stdin, a named pipe, or a shard that reading will find fault with. */
async function lookAt({ name }: Shard): Promise<Partial<LocationInfo> | undefined> {
  const location = locate(name);
  if (location.isStdio) return undefined;
  return location.canList ? location.info().catch(() => undefined) : {};
}

/** The weight of a plain file's bytes, which small members add to. */
function densityOf({ name }: Shard): number {
  const { path } = locate(name);
  let at = 0;
  let members = 0;
  attempt(() => {
    if (path === undefined || !statSync(path).isFile()) return;
    withRanges({ path }, (bytes) => {
      for (; members < MEMBERS_SAMPLED && at < bytes.size; members++)
        at += BLOCK + padded(readSize(bytes.read(at, BLOCK), 0));
    });
  });
  return 1 + ((members * BYTES_PER_MEMBER) / at || 0);
}

/** How many threads the shards are worth. It looks at no more of them than it takes to tell. */
async function countThreads(shards: readonly Shard[], cores: number, weight: number): Promise<number> {
  const most = Math.min(cores, shards.length);
  if (most < 2) return 0;
  const isUnsizedLarge = shards.length >= UNSIZED.shards && cores >= UNSIZED.cores;
  const least = Math.max(weight, densityOf(shards[0]));
  let worth = 0;
  await forEachLimited(shards, FILE_CONCURRENCY, async (shard) => {
    const info = worth < most ? await lookAt(shard) : undefined;
    if (info?.size === undefined) return void (worth += info && isUnsizedLarge ? most : 0);
    const own = isCompressedName(shard.name) ? WEIGHTS.compressed : locate(shard.name).isRemote ? WEIGHTS.remote : 1;
    worth += (info.size * Math.max(least, own)) / BYTES_PER_THREAD;
  });
  return worth < 2 ? 0 : Math.min(most, Math.floor(worth));
}

export interface Effort {
  /** The shards at a time that were asked for. */
  workers?: number;
  /** How many times as long as reading it the work on a shard takes. */
  weight?: number;
  /** Whether it waits for decoders. */
  decodes?: boolean;
}

/** The caller must close it. */
export class Readers {
  private constructor(
    private readonly crew: Crew,
    /** 0 if all is read on this thread. */
    readonly threads: number,
    readonly atOnce: number,
  ) {}

  static async for(
    shards: readonly Shard[],
    control: Control,
    { workers, weight = 1, decodes }: Effort = {},
  ): Promise<Readers> {
    const crew = new Crew(control);
    const threads = await countThreads(shards, Math.min(crew.cores, workers ?? Infinity), weight);
    // A second shard keeps a thread busy while the first waits for the network or a decoder.
    const waits = threads === 0 || decodes || locate(shards[0].name).path === undefined;
    const isLarge = threads === 0 || threads === crew.cores;
    return new Readers(crew, threads, isLarge ? (workers ?? (waits ? 2 : 1) * crew.cores) : threads);
  }

  /** `here` does the same on this thread, if the errand itself will not do. */
  async read<Name extends ErrandName>(
    name: Name,
    given: Given<Name> & { shard: Shard },
    here = (): Promise<Outcome<Name>> => this.crew.here(name, given),
  ): Promise<Outcome<Name>> {
    const { shard } = given;
    const info = this.threads > 0 ? await lookAt(shard) : undefined;
    if (!info) return here();
    // A thread knows nothing of what this one has listed or asked.
    const version = shard.version ?? (await locate(shard.name).knownVersion());
    return this.crew.onThread(name, { ...given, shard: { ...shard, version } });
  }

  /** For work that opens no shard. */
  run<Name extends ErrandName>(name: Name, given: Given<Name>): Promise<Outcome<Name>> {
    return this.threads > 0 ? this.crew.onThread(name, given) : this.crew.here(name, given);
  }

  close(): Promise<void> {
    return this.crew.close();
  }
}
