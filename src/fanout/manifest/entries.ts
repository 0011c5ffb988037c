// Lists of a manifest's entries. They stay off the heap, where millions would take several times the memory.

/** Rising indexes into the manifest's ids. */
export type Entries = Uint32Array;

/** Every `step`th entry below `total`, from `first` on. */
export const entriesBelow = (total: number, first = 0, step = 1): Entries =>
  new Uint32Array(Math.max(0, Math.ceil((total - first) / step))).map((_, i) => first + i * step);

/** Gives `entries` itself if all are kept. The `filter` of a typed array would gather them on the heap. */
export function entriesWhere(entries: Entries, isKept: (entry: number) => boolean): Entries {
  const kept = new Uint32Array(entries.length);
  let count = 0;
  for (const entry of entries) if (isKept(entry)) kept[count++] = entry;
  return count === entries.length ? entries : kept.slice(0, count);
}
