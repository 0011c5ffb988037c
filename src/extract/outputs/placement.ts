// Decides, without I/O, which shard each group of videos goes to. Groups stay where they are, and numbers have no gaps.

export interface Placed<Group> {
  /** Undefined for a gap that nothing can fill. */
  group: Group | undefined;
  /** The shard that holds its samples now, if that is another. */
  from?: number;
}

/**
 * Gives the groups by shard number. `staying` are by the shard that they are in. A shard that has lost all its videos
 * takes a new group, or else the last shard's.
 */
export function placeGroups<Group>(
  staying: ReadonlyMap<number, Group>,
  added: readonly Group[],
  canMove: (group: Group) => boolean = () => true,
): Placed<Group>[] {
  const shards: (Placed<Group> | undefined)[] = [];
  for (const [shard, group] of staying) shards[shard] = { group };
  let next = 0;
  for (let shard = 0; shard < shards.length || next < added.length; shard++) {
    if (shards[shard]) continue;
    if (next < added.length) shards[shard] = { group: added[next++] };
    else if (!canMove(shards.at(-1)!.group!)) shards[shard] = { group: undefined };
    else {
      shards[shard] = { ...shards.pop()!, from: shards.length };
      while (!shards.at(-1)) shards.pop();
    }
  }
  return shards as Placed<Group>[];
}
