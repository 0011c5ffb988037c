// Shuffle, sort, join and removing duplicates. Each is a pass: order the samples by some key, then look at neighbours.
import {
  type Batch,
  type Batches,
  keyAt,
  lowerField,
  membersOf,
  SAMPLES_PER_SPLIT,
  shardOf,
  splitOf,
  startOf,
} from '../batch/batch.js';
import { toBytesText } from '../format/header.js';
import type { CatTotals } from '../totals.js';
import { contentHash, gather, type JoinSettings } from './join.js';
import { hash32, Lane } from './random.js';
import { filterSamples } from './select.js';
import type { SortKey } from './sorter.js';

export interface Pass {
  sortKey: SortKey;
  /** What is done to the ordered samples. Without it, the pass only orders them. */
  reduce?: (samples: Batches) => Batches;
}

interface ReorderSettings extends JoinSettings {
  shuffle?: number | 'all';
  seed: number;
  sort?: boolean;
  unique?: 'key' | 'content' | `field:${string}`;
  map?: string;
  split?: unknown;
  pieces?: readonly { before: number }[];
  afterJoin: (samples: Batches) => Batches;
}

function bytesOf(word: number): string {
  return String.fromCharCode(word >>> 24, (word >>> 16) & 255, (word >>> 8) & 255, word & 255);
}

const numberKey = (number: number): string => bytesOf(Math.floor(number / 2 ** 32)) + bytesOf(number);
const byOrigin: SortKey = (_bytes, _start, _end, origin) => numberKey(origin);

export function byChance(seed: number, pieces?: ReorderSettings['pieces']): SortKey {
  return (_bytes, _start, _end, origin) => {
    const place = pieces ? pieces[shardOf(origin)].before + (origin % SAMPLES_PER_SPLIT) : origin;
    return bytesOf(hash32(seed, Lane.Order, place)) + bytesOf(hash32(seed, Lane.Order + 1, place)) + numberKey(place);
  };
}

export const inInputOrder: Pass = { sortKey: byOrigin };

/** Orders by split first, and keeps the pass's order within each split. */
export const splitBySplit = ({ sortKey }: Pass): Pass => ({
  sortKey: (bytes, start, end, origin) => String.fromCharCode(splitOf(origin)) + sortKey(bytes, start, end, origin),
});

/** Keeps the order of arrival. */
export function inArrivalOrder(): Pass {
  let count = 0;
  return { sortKey: () => numberKey(count++) };
}

/** Gives a sample's identity. Samples with equal ones are duplicates, and a sample with none never is. */
type Identify = (bytes: Buffer, start: number, end: number) => string | undefined;

/** Identifies a sample by the hash of one field, or of all. */
function contentOf(field: string | undefined): Identify {
  return (bytes, start, end) => {
    const all = membersOf(bytes, start, end);
    const members = field === undefined ? all : all.filter((member) => lowerField(member) === field);
    return members.length > 0 ? contentHash(bytes, members) : undefined;
  };
}

async function* dropRepeats(samples: Batches, identify: Identify, tally: CatTotals): AsyncGenerator<Batch> {
  let previous: string | undefined;
  let lacking = 0;
  let total = 0;
  yield* filterSamples(samples, (batch, sample) => {
    const identity = identify(batch.bytes, startOf(batch, sample), batch.ends[sample]);
    const isRepeat = identity !== undefined && identity === previous;
    previous = identity;
    if (isRepeat) tally.duplicates++;
    if (identity === undefined) lacking++;
    total++;
    return !isRepeat;
  });
  if (lacking > 0 && lacking === total)
    throw new Error('no sample has the field of --unique, after any --fields and --format');
  if (lacking > 0) tally.lacking['the field of --unique'] = lacking;
}

/** The passes that the settings need; none if the samples stay in order. */
export function planPasses(settings: ReorderSettings, tally: CatTotals): Pass[] {
  const { shuffle, seed, sort, join, unique } = settings;
  const passes: Pass[] = [];
  const placeOf = (origin: number): string =>
    numberKey(origin - (settings.split ? splitOf(origin) * SAMPLES_PER_SPLIT : 0));
  const byKey: SortKey = (bytes, start, _end, origin) => `${keyAt(bytes, start)}\0${placeOf(origin)}`;
  const dropKeys = (samples: Batches): Batches => (unique === 'key' ? dropRepeats(samples, keyAt, tally) : samples);
  if (sort || join || unique === 'key') {
    const hasNewKeys = settings.map !== undefined && (sort || (join && unique === 'key'));
    const reduce = (samples: Batches): Batches => {
      const gathered = gather(samples, settings, tally);
      const made = join || sort ? settings.afterJoin(gathered) : gathered;
      return hasNewKeys ? made : dropKeys(made);
    };
    passes.push({ sortKey: byKey, reduce }, ...(hasNewKeys ? [{ sortKey: byKey, reduce: dropKeys }] : []));
  }
  const isByContent = unique !== undefined && unique !== 'key';
  if (isByContent) {
    const field = unique === 'content' ? undefined : toBytesText(unique.replace(/^field:\.?/, '')).toLowerCase();
    const identify = contentOf(field);
    passes.push({
      sortKey: (bytes, start, end, origin) => (identify(bytes, start, end) ?? '\0'.repeat(32)) + placeOf(origin),
      reduce: (samples) => dropRepeats(samples, identify, tally),
    });
  }
  if (shuffle === 'all') passes.push({ sortKey: byChance(seed, settings.pieces) });
  else if (unique && !sort && !join) passes.push(inInputOrder);
  else if (isByContent) passes.push({ sortKey: byKey });
  return passes;
}
