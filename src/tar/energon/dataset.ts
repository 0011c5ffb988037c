// Writes the files with which Megatron-Energon opens a folder of shards.
import { stat } from 'node:fs/promises';
import { dirname } from 'node:path';
import { buffer } from 'node:stream/consumers';
import { isDeepStrictEqual } from 'node:util';
import { chunksOf } from '../../io/bytes/chunks.js';
import { FILE_CONCURRENCY, mapLimited } from '../../io/concurrency.js';
import type { Control } from '../../io/control.js';
import { ignoreMissing, RefusedError } from '../../io/errors.js';
import { faultOf } from '../../io/faults.js';
import { compareText } from '../../io/fs/folders.js';
import { groupBy } from '../../io/lists.js';
import { below, locate, placeAt } from '../../io/locations/index.js';
import { isInside } from '../../io/names.js';
import type { Claimant } from '../../job/run/results.js';
import type { Shard } from '../batch/reader.js';
import { parseCard } from '../inspect/card-text.js';
import { writeCard } from '../inspect/card.js';
import { UNTYPED } from '../inspect/features.js';
import { CARD, readSidecarText, removeSidecar, urlFrom, writeSidecar } from '../inspect/index-files.js';
import type { Assignment } from '../inspect/inspector.js';
import { refuseCompressed } from '../inspect/plain-scan.js';
import type { Readers } from '../inspect/readers.js';
import {
  countsIn,
  DATASET,
  dropCounts,
  formatCounts,
  INFO,
  offsetsPath,
  rootOf,
  setAside,
  SQLITE,
  SPLITS,
} from './files.js';
import { planSplits, shardsNamedIn, topFolderOf } from './splits.js';

const RAW_SAMPLES = '__module__: megatron.energon\n__class__: CrudeWebdataset\n';

type Writing = Assignment & { control: Control; claimant?: Claimant };

export interface Indexed {
  samples: number;
  idx: string;
}

export const namesFrom = (root: string, shards: readonly Shard[]): string[] =>
  [...new Set(shards.map(({ name }) => urlFrom(root, name)))].sort(compareText);

export function refuseUnfitForEnergon(shards: readonly Shard[], root: string): void {
  refuseCompressed(
    shards.map(({ label }) => label),
    'Energon',
  );
  const outside = shards.find(({ name }) => !isInside(name, root));
  if (outside)
    throw new RefusedError(
      `Energon needs its files with the shards, and ${outside.label} is not below ${root}; put the shards in one folder or bucket, and leave out -o`,
    );
}

/** DALI's indexes, which are text, often have the same name. An offset is a multiple of 512, so its first byte is 0. */
const areOffsets = (bytes: Buffer): boolean => bytes.length % 8 === 0 && !bytes[0];

/** Gives what writes a shard's offsets. The counts go before any offsets change, so that a run that stops leaves no mix. */
export function startOffsets({ output, settings }: Assignment, readers: Readers, { onNotice }: Control) {
  let dropping: Promise<void> | undefined;
  return async (shard: Shard, claimant?: Claimant): Promise<Indexed> => {
    const drop = (): Promise<void> => (dropping ??= dropCounts(rootOf(output), { onNotice, claimant }));
    const idx = offsetsPath(shard.name);
    const offsets = await readers.read('listForEnergon', { ...settings, shard }).catch(async (error: unknown) => {
      const { blame, isTransient } = faultOf(error);
      if (blame === 'input' && !isTransient) await drop();
      throw error;
    });
    const bytes = Buffer.alloc(8 * offsets.length);
    offsets.forEach((offset, i) => bytes.writeBigUInt64LE(BigInt(offset), 8 * i));
    const source = await placeAt(idx).open().catch(ignoreMissing);
    const earlier = source && (await buffer(chunksOf(source)));
    if (!earlier?.equals(bytes)) {
      await drop();
      if (earlier && !areOffsets(earlier)) await setAside(idx, { onNotice, claimant });
      await writeSidecar(idx, bytes, claimant);
    }
    return { idx, samples: offsets.length - 1 };
  };
}

/** The SQLite index holds keys, which can change while the offsets stay. Only files have times that tell. */
async function isSqliteStale(root: string, names: readonly string[]): Promise<boolean> {
  const sqlite = locate(below(root, SQLITE));
  if (!(await sqlite.info().catch(ignoreMissing))) return false;
  if (sqlite.path === undefined) return true;
  const { mtimeMs } = await stat(sqlite.path);
  const shards = await mapLimited(names, FILE_CONCURRENCY, (name) => stat(below(root, name)));
  return shards.some(({ ctimeMs }) => ctimeMs > mtimeMs);
}

/** Removes the offsets of those among `names` that are gone. */
async function removeOrphans(root: string, names: readonly string[], claimant?: Claimant): Promise<void> {
  const paths = names.filter((name) => !name.split('/').includes('..')).map((name) => below(root, name));
  await mapLimited(paths, FILE_CONCURRENCY, async (path) => {
    if (!(await placeAt(path).exists())) await removeSidecar(offsetsPath(path), claimant);
  });
}

/** Hugging Face `datasets` takes a `.tar.idx` for a tar, unless a card names the shards. A card that does keeps its types. */
async function coverWithCard(
  root: string,
  names: readonly string[],
  { settings, control, claimant }: Writing,
): Promise<void> {
  const path = below(root, CARD);
  const text = await readSidecarText(path);
  const card = parseCard(text ?? '');
  if (text && !card) {
    if (!text.includes('data_files'))
      control.onNotice?.(
        `warning: Hugging Face datasets takes .tar.idx files for shards; list the shards under data_files in ${path}, or move it away and run this again`,
      );
    return;
  }
  const listed = new Set(card?.shards.map(([name]) => name));
  const splitOf = (name: string): string | undefined =>
    settings.splits && (settings.splits === 'none' ? 'train' : topFolderOf(name));
  const entries = names
    .filter((name) => !listed.has(name))
    .map((name) => ({ path: below(root, name), features: UNTYPED, split: splitOf(name) }));
  await writeCard(root, entries, control, claimant);
}

/** `datasets` reads only the card of the folder that it is given, which may be a split's. */
async function coverWithCards(root: string, names: readonly string[], writing: Writing): Promise<void> {
  await coverWithCard(root, names, writing);
  const inner = { ...writing, settings: { ...writing.settings, splits: undefined } };
  for (const [folder, own] of groupBy(names.filter(topFolderOf), topFolderOf))
    await coverWithCards(
      below(root, folder),
      own.map((name) => name.slice(folder.length + 1)),
      inner,
    );
}

/** The counts come last, since they make the folder a dataset. */
export async function writeDataset(
  indexed: readonly Indexed[],
  shards: readonly Shard[],
  writing: Writing,
): Promise<void> {
  const { output, settings, control, claimant } = writing;
  const root = rootOf(output);
  const read = (name: string): Promise<string | undefined> => readSidecarText(below(root, name));
  const write = (name: string, text: string): Promise<void> =>
    writeSidecar(below(root, name), Buffer.from(text), claimant);
  const names = namesFrom(root, shards);
  const samplesBy = new Map(indexed.map(({ idx, samples }) => [idx, samples]));
  const counts = Object.fromEntries(names.map((name) => [name, samplesBy.get(offsetsPath(below(root, name)))]));
  const splits = await planSplits(root, names, settings.splits);
  const [earlier, earlierSplits] = [countsIn(await read(INFO)), await read(SPLITS)];
  // The SQLite index numbers the shards in the order of the counts, so equal counts are not written again.
  const isCurrent = isDeepStrictEqual(earlier, counts) && !(await isSqliteStale(root, names));
  const listed = new Set([...Object.keys(earlier), ...(await shardsNamedIn(earlierSplits ?? ''))]);
  await removeOrphans(
    root,
    [...listed].filter((name) => !Object.hasOwn(counts, name)),
    claimant,
  );
  if (!isCurrent) await dropCounts(root, { onNotice: control.onNotice, claimant });
  if (splits === undefined) control.onNotice?.(`the splits in ${dirname(output)} are yours, so they stay`);
  else if (splits !== earlierSplits) await write(SPLITS, splits);
  if ((await read(DATASET)) === undefined) await write(DATASET, RAW_SAMPLES);
  await coverWithCards(root, names, writing);
  if (!isCurrent) await write(INFO, formatCounts(counts));
}
