// A manifest's ids, and lists of its entries. They stay off the heap, where millions would take several times the memory.

/** Rising indexes into the manifest's ids. */
export type Entries = Uint32Array;

/** Every `step`th entry below `total`, from `first` on. */
export function entriesBelow(total: number, first = 0, step = 1): Entries {
  const entries = new Uint32Array(Math.max(0, Math.ceil((total - first) / step)));
  for (let i = 0; i < entries.length; i++) entries[i] = first + i * step;
  return entries;
}

/** Gives `entries` itself if all are kept. The `filter` of a typed array would gather them on the heap. */
export function entriesWhere(entries: Entries, isKept: (entry: number) => boolean): Entries {
  let count = 0;
  while (count < entries.length && isKept(entries[count])) count++;
  if (count === entries.length) return entries;
  const kept = new Uint32Array(entries.length);
  kept.set(entries.subarray(0, count));
  for (let i = count + 1; i < entries.length; i++) if (isKept(entries[i])) kept[count++] = entries[i];
  return kept.slice(0, count);
}

/** Where `entry` is in `entries`, or -1. */
export function placeIn(entries: Entries, entry: number): number {
  let low = 0;
  for (let high = entries.length; low < high;) {
    const middle = (low + high) >>> 1;
    if (entries[middle] < entry) low = middle + 1;
    else high = middle;
  }
  return entries[low] === entry ? low : -1;
}

const MAX_CAUSES = 0xffff;

/** A text for some of `entries`. Millions may have one, so each distinct text is kept once. */
export class Causes {
  private readonly numbers: Uint16Array;
  private readonly texts: (string | undefined)[] = [undefined, 'it is damaged'];
  private readonly known = new Map<string, number>();

  constructor(private readonly entries: Entries) {
    this.numbers = new Uint16Array(entries.length);
  }

  set(entry: number, cause: string): void {
    if (!this.known.has(cause) && this.texts.length < MAX_CAUSES) this.known.set(cause, this.texts.push(cause) - 1);
    this.numbers[placeIn(this.entries, entry)] = this.known.get(cause) ?? 1;
  }

  get(entry: number): string | undefined {
    return this.texts[this.numbers[placeIn(this.entries, entry)] ?? 0];
  }

  *[Symbol.iterator](): Generator<[number, string]> {
    for (let place = 0; place < this.numbers.length; place++)
      if (this.numbers[place] > 0) yield [this.entries[place], this.texts[this.numbers[place]]!];
  }
}

/**
 * Distinct ids in the order in which they came. Strings in a Map would take five times the memory, and the garbage
 * collector lets a heap grow to several times what is live in it.
 */
export class IdTable {
  length = 0;
  private bytes = Buffer.allocUnsafeSlow(1 << 16);
  /** Entry i is from `ends[i]` to `ends[i + 1]`. */
  private ends: Uint32Array = new Uint32Array(1024);
  /** Open addressing: an entry plus 1, or 0 for a free slot. At most half are taken. */
  private slots = new Uint32Array(2048);

  at(entry: number): string {
    return this.bytes.toString('utf8', this.ends[entry], this.ends[entry + 1]);
  }

  find(id: string): number | undefined {
    const taken = this.slots[this.slotOf(this.writeAfterLast(id))];
    return taken === 0 ? undefined : taken - 1;
  }

  /** Gives false if the id is there already. */
  add(id: string): boolean {
    const slot = this.slotOf(this.writeAfterLast(id));
    if (this.slots[slot] !== 0) return false;
    this.slots[slot] = ++this.length;
    if (2 * this.length > this.slots.length) {
      this.slots = new Uint32Array(2 * this.slots.length);
      for (let entry = 0; entry < this.length; entry++) this.slots[this.slotOf(entry)] = entry + 1;
    }
    return true;
  }

  /** Orders two entries by the code points of their ids. */
  readonly compare = (a: number, b: number): number => {
    const { bytes, ends } = this;
    let i = ends[a];
    let j = ends[b];
    for (; i < ends[a + 1] && j < ends[b + 1]; i++, j++) if (bytes[i] !== bytes[j]) return bytes[i] - bytes[j];
    return ends[a + 1] - i - (ends[b + 1] - j);
  };

  /** Writes the id as the entry after the last, without counting it. */
  private writeAfterLast(id: string): number {
    const start = this.ends[this.length];
    if (start + 3 * id.length > this.bytes.length) {
      const larger = Buffer.allocUnsafeSlow(Math.ceil(1.5 * (start + 3 * id.length)));
      this.bytes.copy(larger, 0, 0, start);
      this.bytes = larger;
    }
    if (this.length + 1 === this.ends.length) {
      const larger = new Uint32Array(2 * this.ends.length);
      larger.set(this.ends);
      this.ends = larger;
    }
    this.ends[this.length + 1] = start + this.bytes.write(id, start);
    return this.length;
  }

  /** The slot that holds this entry's id, or the free one where it belongs. */
  private slotOf(entry: number): number {
    const { bytes, ends, slots } = this;
    let hash = 0x811c9dc5;
    for (let i = ends[entry]; i < ends[entry + 1]; i++) hash = Math.imul(hash ^ bytes[i], 0x1000193);
    let slot = (hash ^ (hash >>> 15)) & (slots.length - 1);
    while (slots[slot] !== 0 && this.compare(slots[slot] - 1, entry) !== 0) slot = (slot + 1) & (slots.length - 1);
    return slot;
  }
}
