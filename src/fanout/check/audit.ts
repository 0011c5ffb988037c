// Compares a manifest with its outputs, and writes the lists of what is missing.
import { rmSync } from 'node:fs';
import { join } from 'node:path';
import { BufferedWriter } from '../../io/bytes/buffered-writer.js';
import type { Control } from '../../io/control.js';
import { compareText } from '../../io/fs/folders.js';
import { FileLocation } from '../../io/locations/file.js';
import { isFileOfClips } from '../../table/clip-table.js';
import { type Entries, entriesWhere } from '../manifest/entries.js';
import { readLedger } from '../records/ledger.js';
import { copyEntries, type ManifestIndex } from '../manifest/read.js';
import { MISSING_IDS_FILE } from '../manifest/naming.js';
import type { ArrayFacts } from './npy.js';
import { DEFAULT_ARRAY } from './output-check.js';
import type { Outputs } from '../outputs.js';
import { listSetAside } from '../run/set-aside.js';

/** `examples` are the first 1,000 at most. */
export interface Counted<T> {
  count: number;
  examples: T[];
}

interface ArraySummary {
  /** Empty for `.npy` files. */
  name: string;
  files: number;
  /** The number of files for each dtype. */
  dtypes: Record<string, number>;
  /** The shapes of the first few entries' arrays. */
  sampleShapes: number[][];
  meanFirstDimension: number | null;
}

export interface Audit {
  /** Whether every entry has a valid output. */
  ok: boolean;
  /** Distinct ids. */
  entries: number;
  valid: number;
  /** From 0 to 1. */
  successRate: number;
  /** Ids with no valid output: the damaged ones are among them. */
  missing: Counted<string>;
  damaged: Counted<{ id: string; cause: string }>;
  /** The files in the job folder's `set-aside`. Those whose entries are still missing come first. */
  setAside: Counted<{ id: string; cause: string; isRedone: boolean }>;
  /** Files that belong to no entry. */
  unexpected: Counted<string>;
  /** Ids whose line is repeated. */
  duplicates: Counted<string>;
  /** Lines that `skipBadLines` passed over, all of them. */
  badLines: ManifestIndex['badLines'];
  /** The sizes of the valid outputs. */
  fileBytes: { min: number; mean: number; max: number } | null;
  array: ArraySummary | null;
  /** Null when nothing is missing. */
  missingIdsFile: string | null;
  missingManifest: string | null;
}

const MAX_EXAMPLES = 1000;
const MAX_SORTED = 100_000;
const SAMPLE_SHAPES = 5;

const counted = <T>(all: readonly T[]): Counted<T> => ({ count: all.length, examples: all.slice(0, MAX_EXAMPLES) });

class ArrayTally {
  files = 0;
  private readonly dtypes: Record<string, number> = {};
  private samples: { entry: number; shape: number[] }[] = [];
  private readonly firstDimensions = { sum: 0, count: 0 };

  add(entry: number, { dtype, shape }: ArrayFacts): void {
    this.files++;
    this.dtypes[dtype] = (this.dtypes[dtype] ?? 0) + 1;
    this.firstDimensions.sum += shape[0] ?? 0;
    if (shape.length > 0) this.firstDimensions.count++;
    if (entry < (this.samples[SAMPLE_SHAPES - 1]?.entry ?? Infinity))
      this.samples = [...this.samples, { entry, shape }].sort((a, b) => a.entry - b.entry).slice(0, SAMPLE_SHAPES);
  }

  summary(name: string): ArraySummary {
    const { files, dtypes, samples } = this;
    const { sum, count } = this.firstDimensions;
    const meanFirstDimension = count > 0 ? sum / count : null;
    return { name, files, dtypes, sampleShapes: samples.map(({ shape }) => shape), meanFirstDimension };
  }
}

/** Numeric ids sort by value. Long ones that are equal as doubles sort by length, and then as text. */
function sortedById(entries: Entries, { ids, hasTextIds }: ManifestIndex): Uint32Array {
  if (hasTextIds) return entries.toSorted(ids.compare);
  const numbers = new Float64Array(ids.length);
  for (const entry of entries) numbers[entry] = Number(ids.at(entry));
  return entries.toSorted(
    (a, b) => numbers[a] - numbers[b] || ids.at(a).length - ids.at(b).length || ids.compare(a, b),
  );
}

const idsOf = (entries: Uint32Array, { ids }: ManifestIndex): string[] => Array.from(entries, (entry) => ids.at(entry));

async function writeIds(path: string, entries: Uint32Array, manifest: ManifestIndex): Promise<void> {
  const writer = new BufferedWriter(await new FileLocation(path).create());
  try {
    for (let at = 0; at < entries.length; at += 10_000)
      await writer.write(Buffer.from(`${idsOf(entries.subarray(at, at + 10_000), manifest).join('\n')}\n`));
    await writer.commit();
  } catch (error) {
    await writer.abort();
    throw error;
  }
}

export async function auditOutputs(outputs: Outputs, jobFolder: string, control: Control): Promise<Audit> {
  const { manifest } = outputs;
  const { ids } = manifest;
  const unexpected = counted<string>([]);
  const isValid = outputs.list((name) => {
    if (!(outputs.clips && isFileOfClips(name)) && unexpected.count++ < MAX_EXAMPLES) unexpected.examples.push(name);
  });
  const entriesMarked = (mark: number): Entries => entriesWhere(outputs.all, (entry) => isValid[entry] === mark);

  const damaged = counted<{ id: string; cause: string }>([]);
  const ledger = isValid.includes(1) ? await readLedger(jobFolder, outputs, undefined, control.signal) : undefined;
  const arrays = new Map<string, ArrayTally>();
  let min = Infinity;
  let max = 0;
  let sum = 0;
  await outputs.check(entriesMarked(1), control, ledger?.doubt, (entry, verdict) => {
    if (verdict.state === 'damaged' && damaged.count++ < MAX_SORTED)
      damaged.examples.push({ id: ids.at(entry), cause: verdict.cause });
    if (verdict.state !== 'valid') return void (isValid[entry] = 0);
    min = Math.min(min, verdict.bytes);
    max = Math.max(max, verdict.bytes);
    sum += verdict.bytes;
    if (!verdict.array) return;
    if (!arrays.has(verdict.array.name)) arrays.set(verdict.array.name, new ArrayTally());
    arrays.get(verdict.array.name)!.add(entry, verdict.array);
  });

  const missing = entriesMarked(0);
  // Trainers would take it for a caption.
  const idsFile = join(outputs.clips ? jobFolder : outputs.folder, MISSING_IDS_FILE);
  const missingManifest = join(jobFolder, 'missing.jsonl');
  const sorted = sortedById(missing, manifest);
  if (missing.length > 0) {
    await writeIds(idsFile, sorted, manifest);
    await copyEntries(manifest, missing, missingManifest, control.signal);
  } else {
    for (const path of [idsFile, missingManifest]) if (path !== manifest.path) rmSync(path, { force: true });
  }
  const setAside = [...listSetAside(jobFolder, outputs)].flatMap(([id, cause]) => {
    const entry = ids.find(id);
    return entry === undefined ? [] : [{ id, cause, isRedone: isValid[entry] === 1 }];
  });
  const valid = ids.length - missing.length;
  const [described] = [...arrays].sort(
    ([a, x], [b, y]) => Number(b === DEFAULT_ARRAY) - Number(a === DEFAULT_ARRAY) || y.files - x.files,
  );
  return {
    ok: missing.length === 0,
    entries: ids.length,
    valid,
    successRate: valid / ids.length,
    missing: { count: sorted.length, examples: idsOf(sorted.subarray(0, MAX_EXAMPLES), manifest) },
    damaged: { ...damaged, examples: damaged.examples.sort((a, b) => compareText(a.id, b.id)).slice(0, MAX_EXAMPLES) },
    setAside: counted(setAside.sort((a, b) => Number(a.isRedone) - Number(b.isRedone) || compareText(a.id, b.id))),
    unexpected: { ...unexpected, examples: unexpected.examples.sort() },
    duplicates: counted([...new Set(manifest.duplicates)]),
    badLines: manifest.badLines,
    fileBytes: valid > 0 ? { min, mean: sum / valid, max } : null,
    array: described ? described[1].summary(described[0]) : null,
    missingIdsFile: missing.length > 0 ? idsFile : null,
    missingManifest: missing.length > 0 ? missingManifest : null,
  };
}
