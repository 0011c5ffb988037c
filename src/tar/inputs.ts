import { listSome, RefusedError } from '../io/errors.js';
import { filelistsOf, type InputRequest, resolveInputs } from '../io/inputs.js';
import type { Found } from '../io/locations/location.js';
import { isVideoName } from '../video/names.js';
import type { Shard } from './batch/reader.js';
import { isShardName } from './format/names.js';

export const TRY_PROBE = '"shardmill probe" lists and checks videos';

/** The shards of each argument, less those that `isOutput`. With no argument it is stdin, unless that is a terminal. */
export async function findShards(request: InputRequest, isOutput?: (found: Found) => boolean): Promise<Shard[][]> {
  const isBare = !request.inputs?.length && filelistsOf(request).length === 0;
  if (isBare && process.stdin.isTTY) throw new RefusedError('no input was given, and stdin is a terminal');
  let video: string | undefined;
  const listed = await resolveInputs(isBare ? { ...request, inputs: ['-'] } : request, (name) => {
    if (isVideoName(name)) video ??= name;
    return isShardName(name);
  });
  const groups = listed.map(({ found }) => found.filter((one) => !isOutput?.(one)));
  const empty = listed.filter((_, i) => groups[i].length === 0).map(({ label }) => label);
  const advice = video === undefined ? '' : `\nThere are videos, such as ${video}; ${TRY_PROBE}`;
  if (empty.length > 0) throw new RefusedError(`no tar shards found in:${listSome(empty)}${advice}`);
  let index = 0;
  return groups.map((group) => group.map(({ location: { name, label } }) => ({ name, label, index: index++ })));
}
