// The inputs of `ls` and `verify`.
import { statSync } from 'node:fs';
import { compressionOf } from '../io/bytes/decompress.js';
import { withRanges } from '../io/bytes/ranges.js';
import { attempt, RefusedError } from '../io/errors.js';
import type { InputRequest } from '../io/inputs.js';
import { locate } from '../io/locations/index.js';
import type { Shard } from '../tar/batch/reader.js';
import { BLOCK, looksLikeTar } from '../tar/format/header.js';
import { findShards, TRY_PROBE } from '../tar/inputs.js';
import { isVideoName } from '../video/names.js';

/** An archive on a disk may have any name. */
function isVideo({ name }: Shard): boolean {
  const { fileName = '', path } = locate(name);
  if (!isVideoName(fileName)) return false;
  if (path === undefined) return true;
  const head = attempt(() => statSync(path).isFile() && withRanges({ path }, (bytes) => bytes.read(0, BLOCK)));
  return !!head && !looksLikeTar(head) && !compressionOf(head);
}

/** A video among shards fails as any damaged shard does. Only videos are a call of the wrong command. */
export async function findShardsToInspect(request: InputRequest): Promise<Shard[]> {
  const shards = (await findShards(request)).flat();
  if (shards.every(isVideo)) throw new RefusedError(`${shards[0].label} is a video, not a tar shard; ${TRY_PROBE}`);
  return shards;
}
