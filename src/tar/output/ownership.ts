// Tells a shard that a job wrote from another of the same name.
import { createHash } from 'node:crypto';
import { crc32 } from 'node:zlib';
import { chunksOf } from '../../io/bytes/chunks.js';
import { currentCall } from '../../io/call.js';
import type { Location, LocationInfo } from '../../io/locations/location.js';

/** What is known of one file. It has only a size if a release recorded it. */
export interface Stamp {
  bytes: number;
  /** The version that it had on the disk or in the bucket. */
  version?: string;
  crc?: number;
  md5?: string;
}

const newDigests = (): Map<string, Promise<number | string>> => new Map();

async function readDigest(place: Location, kind: 'crc' | 'md5'): Promise<number | string> {
  const md5 = kind === 'md5' ? createHash('md5') : undefined;
  let crc = 0;
  for await (const chunk of chunksOf(await place.open())) {
    currentCall().control.signal?.throwIfAborted();
    if (md5) md5.update(chunk);
    else crc = crc32(chunk, crc);
  }
  return md5?.digest('hex') ?? crc;
}

/** The file is read only if its version is not the stamp's, as after `cp -r`, and then once in a call. */
export async function bearsStamp(place: Location, info: LocationInfo, stamp: Stamp): Promise<boolean> {
  if (info.size !== stamp.bytes) return false;
  if (info.version === stamp.version) return true;
  const kind = stamp.crc === undefined ? 'md5' : 'crc';
  if (stamp[kind] === undefined) return stamp.version === undefined;
  const digests = currentCall().once(newDigests);
  const key = `${kind} ${info.version} ${place.name}`;
  if (!digests.has(key)) digests.set(key, readDigest(place, kind));
  return (await digests.get(key)) === stamp[kind];
}
