import { resolve } from 'node:path';
import { inFolder, isCommand } from '../../io/command.js';
import { listSome, RefusedError } from '../../io/errors.js';
import { type InputOptions, resolveInputs } from '../../io/inputs.js';
import { shownName } from '../../io/redact.js';
import { isFileName } from '../../io/source.js';
import { isShardName } from '../../tar/names.js';
import type { Shard } from '../../tar/reader.js';

export interface ShardInputOptions extends InputOptions {
  /** Accepts archives with no end marker, as `tarpcat` writes them. A cut between members then goes unnoticed. */
  allowUnterminated?: boolean;
}

/** A name that opens the same thing from any working folder. */
export function anchored(name: string): string {
  return isFileName(name) ? resolve(name) : isCommand(name) ? inFolder(name, process.cwd()) : name;
}

/** The shards of each argument. With no argument it is stdin, unless that is a terminal. */
export async function findShards(options: InputOptions): Promise<Shard[][]> {
  const isBare = !options.inputs?.length && options.filelist === undefined;
  if (isBare && process.stdin.isTTY) throw new RefusedError('no input was given, and stdin is a terminal');
  const groups = await resolveInputs(isBare ? { inputs: ['-'] } : options, isShardName);
  const empty = groups.flatMap((group, i) =>
    group.length > 0 ? [] : [options.filelist ? `line ${i + 1} of the list` : options.inputs![i]],
  );
  if (empty.length > 0) throw new RefusedError(`no tar shards found in:${listSome(empty)}`);
  let index = 0;
  return groups.map((group) =>
    group.map(({ path }) => ({ name: anchored(path), label: shownName(path), index: index++ })),
  );
}
