// Decides how `cat` to numbered shards spreads over the cores of one machine.
import { totalmem } from 'node:os';
import { stillSettingsOf } from '../../image/settings.js';
import { MIN_CORES_TO_SPREAD, usableCores } from '../../io/concurrency.js';
import { ignoreInputFault } from '../../io/faults.js';
import { freeBytes } from '../../io/fs/files.js';
import { openFileLimit } from '../../io/fs/open-files.js';
import { sumOf } from '../../io/lists.js';
import { locate } from '../../io/locations/index.js';
import { placeOfOutput } from '../../job/store/folder.js';
import { DEFAULT_MEMORY_BYTES } from '../../options/commands/cat.js';
import { type Shard, ShardReader } from '../batch/reader.js';
import { isCompressedName } from '../format/names.js';
import type { CatInputs } from './inputs.js';
import { type CatSettings, type CatSource, type CatTuning, looksInside, namesIn, reorders } from './options.js';

const MiB = 1 << 20;
/** The input that takes as long as starting a thread, by the pace of the stages. */
const THREAD_BYTES = { quick: 32 * MiB, slow: MiB };
/** A thread's code warms up for as long as this much of plain files takes, so more than the fewest must each get that. */
const WARM_UP_BYTES = 128 * MiB;
/** A thread's own, the inputs that it has open, and its scratch files and shards. */
const FILES_PER_CORE = 32;
/** Every thread holds the lists of keys. */
const MAX_LIST_BYTES = 2 * MiB;
/** A smaller read at a random place costs more in waiting than in bytes, unless the file is in memory. */
export const MIN_RANDOM_READ = 256 << 10;
/** The same for a merge, which has several reads of this size ahead of each other in one file. */
const MIN_WINDOW_BYTES = 64 << 10;
/** For each core: how far reading may be ahead of writing when the order is kept, in bytes of samples. */
const AHEAD_BYTES = 512 * MiB;
const MAX_GROUP_BYTES = 64 * MiB;
/** More steps than cores, so that all end at about the same time. */
export const STEPS_PER_CORE = 4;

/** The inputs of one scatter step, and the cores for its stages. */
export interface Group {
  shards: Shard[];
  bytes: number;
  cores: number;
}

export interface Spread {
  groups: Group[];
  /** How many the input is worth. */
  cores: number;
  /** How many steps may scatter at once. */
  lanes: number;
  isInPlace: boolean;
  /** Set if the order is kept, so that the phases overlap: how many bytes of samples may wait to be written. */
  aheadBytes?: number;
}

const clamp = (value: number, most: number): number => Math.max(1, Math.min(most, Math.floor(value)));

const memoryBytes = (): number => Math.min(totalmem(), process.constrainedMemory() || Infinity);

/** Whether files of this size in all are still in memory when they are read again. */
export const staysCached = (bytes: number): boolean => bytes <= memoryBytes() / 2;

export const threadBytes = (settings: CatSettings): number =>
  THREAD_BYTES[(settings.map ?? stillSettingsOf(settings)) ? 'slow' : 'quick'];

/** Each lane makes the runs shorter, and each writer's share of the memory must still hold a window on every run. */
export const sortingLanes = (bytes: number, memory: number, cores: number): number =>
  clamp(memory / Math.sqrt(bytes * MIN_WINDOW_BYTES), cores);

/** How many stretches of this many bytes of records can be merged at once. */
export const mergingLanes = (runs: number, bytes: number, memory: number, cores: number): number =>
  clamp(memory / Math.max(1, Math.min(bytes, runs * MIN_WINDOW_BYTES)), cores);

/** Whether each thread can afford a copy of the lists that the stages look keys up in. */
async function hasSmallLists({ keys, excludeKeys }: CatSource): Promise<boolean> {
  const lists = [...namesIn(keys), ...namesIn(excludeKeys)];
  const infos = await Promise.all(lists.map((name) => locate(name).info().catch(ignoreInputFault)));
  return sumOf(infos, (info) => info?.size ?? Infinity) <= MAX_LIST_BYTES;
}

/**
 * Joins small inputs into steps of `groupBytes`. The steps that run together, which are at most `lanes` and hold at most
 * `roundBytes`, share the cores by their sizes, and one gets a core only for each `coreBytes`.
 */
export function groupInputs(
  shards: readonly Shard[],
  sizes: readonly number[],
  limits: Record<'cores' | 'lanes' | 'groupBytes' | 'roundBytes' | 'coreBytes', number>,
): Group[] {
  const groups: Group[] = [];
  for (const shard of shards) {
    const last = groups.at(-1);
    const group = last && last.bytes < limits.groupBytes ? last : { shards: [], cores: 1, bytes: 0 };
    if (group !== last) groups.push(group);
    group.shards.push(shard);
    group.bytes += sizes[shard.index];
  }
  for (let from = 0, to = 1; from < groups.length; from = to++) {
    let bytes = groups[from].bytes;
    while (to < groups.length && to - from < limits.lanes && bytes + groups[to].bytes <= limits.roundBytes)
      bytes += groups[to++].bytes;
    for (const group of groups.slice(from, to)) {
      const share = Math.round((limits.cores * group.bytes) / Math.max(1, bytes));
      group.cores = clamp(group.bytes / limits.coreBytes, share);
    }
  }
  return groups;
}

async function hasLargeSamples(shard: Shard): Promise<boolean> {
  const reader = new ShardReader(shard, {});
  try {
    for await (const { ends } of reader) return ends.length * MIN_RANDOM_READ <= Math.max(MiB, ends.at(-1)!);
  } catch (error) {
    ignoreInputFault(error); // the job reports it
  } finally {
    await reader.close();
  }
  return false;
}

export const isPlainFile = ({ name }: Shard): boolean => locate(name).canRename && !isCompressedName(name);

/** Undefined if the work stays one stream: because it is one by nature, or because the phases would gain nothing. */
export async function spreadOf(
  examine: () => Promise<CatInputs> | CatInputs,
  settings: CatSettings,
  { memory = DEFAULT_MEMORY_BYTES }: CatTuning,
  output: string,
  tempParent: string,
): Promise<Spread | undefined> {
  const { shuffle, weights, count, sort, join, unique, split, shards: shardCount, maxCount, maxSize } = settings;
  if (typeof shuffle === 'number' || weights || settings.attach || !placeOfOutput(output)) return undefined;
  if ((maxCount ?? maxSize ?? shardCount ?? split) === undefined) return undefined; // one shard
  if (usableCores() < MIN_CORES_TO_SPREAD && shuffle !== 'all') return undefined;
  const { source, sizes, streams } = await examine();
  const bytes = sumOf(sizes, (size) => size ?? 0);
  const worth = bytes / threadBytes(settings);
  if (streams.length > 0 || worth < MIN_CORES_TO_SPREAD || !(await hasSmallLists(source))) return undefined;
  const shards = source.groups.flat();
  const isLight = threadBytes(settings) === THREAD_BYTES.quick && shards.every(isPlainFile);
  const wanted = isLight ? Math.max(MIN_CORES_TO_SPREAD, bytes / WARM_UP_BYTES) : worth;
  const cores = clamp(Math.min(wanted, openFileLimit() / FILES_PER_CORE), usableCores());
  const gathers = Boolean(sort || join);
  const changes = settings.fields ?? (gathers ? undefined : (settings.map ?? stillSettingsOf(settings)));
  const hasPlaces = !changes && shards.every(isPlainFile);
  const hasStages = settings.fields !== undefined || (looksInside(settings) && !gathers);
  const limits = { cores, coreBytes: hasStages ? 2 * threadBytes(settings) : Infinity };
  const stepBytes = bytes / (STEPS_PER_CORE * cores);
  // --count ends the reading of a stream early.
  if (!reorders(settings) && count !== undefined) return undefined;
  if (!reorders(settings) && !split && shardCount === undefined) {
    const aheadBytes = Math.min(cores * AHEAD_BYTES, (hasPlaces ? memoryBytes() : freeBytes(tempParent)) / 4);
    const grouping = { ...limits, lanes: cores, groupBytes: Math.min(stepBytes, MAX_GROUP_BYTES) };
    const groups = groupInputs(shards, sizes as number[], { ...grouping, roundBytes: aheadBytes });
    return { groups, cores, lanes: cores, isInPlace: hasPlaces, aheadBytes };
  }
  const isInPlace = hasPlaces && (!reorders(settings) || staysCached(bytes) || (await hasLargeSamples(shards[0])));
  // A stream needs no copy for --split, one fewer for a last pass that merges, and none for what fits in its memory.
  const needsMore = (split && !reorders(settings) && shardCount === undefined) || (gathers && !shuffle);
  const copies = Number(!isInPlace) + Number(gathers || unique !== undefined);
  if ((!isInPlace && needsMore) || copies * bytes > freeBytes(tempParent)) return undefined;
  // On few cores, phases gain only where they spare a shuffle its copy.
  if (cores < MIN_CORES_TO_SPREAD && (copies > 0 || bytes <= memory)) return undefined;
  const lanes = isInPlace ? cores : sortingLanes(bytes, memory, cores);
  const groups = groupInputs(shards, sizes as number[], { ...limits, lanes, groupBytes: stepBytes, roundBytes: bytes });
  return { groups, cores, lanes, isInPlace };
}
