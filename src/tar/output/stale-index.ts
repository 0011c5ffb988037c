// Takes away the index files that a change to a shard would make wrong.
import { basename, dirname } from 'node:path';
import { text } from 'node:stream/consumers';
import { chunksOf } from '../../io/bytes/chunks.js';
import { currentCall } from '../../io/call.js';
import { ignoreMissing } from '../../io/errors.js';
import { ignoreInputFault } from '../../io/faults.js';
import { parseJson } from '../../io/fs/files.js';
import { below, placeAt } from '../../io/locations/index.js';
import { countsIn, DATASET, dropCounts, INFO, offsetsPath } from '../energon/files.js';
import { parseCard } from '../inspect/card-text.js';
import { idxPath } from '../inspect/dali.js';
import { CARD, formatSidecar, removeSidecar, SIDECARS, type Upkeep, writeSidecar } from '../inspect/index-files.js';
import { type Output, shardNumberOf } from './names.js';

const isTop = (folder: string): boolean => dirname(folder) === folder || /^s3:\/\/[^/]+$/i.test(folder);
const newSweeps = (): Map<string, Promise<void>> => new Map();
const newEnergonSweeps = (): Map<string, Promise<boolean>> => new Map();

/** Undefined if it is missing, or may not be read: a bucket may allow only writing, and only below one prefix. */
async function readIfThere(path: string): Promise<string | undefined> {
  const place = placeAt(path);
  try {
    return (await place.info()) && (await text(chunksOf(await place.open())));
  } catch (error) {
    return ignoreInputFault(error);
  }
}

/** Replaces an index by `rest`, or removes it. One that `shardmill index` would not write again is kept, hidden. */
async function retire(path: string, content: string, rest: object | undefined, upkeep: Upkeep): Promise<void> {
  const parsed = parseJson<object>(content)!;
  const isPlain = formatSidecar(parsed) === content && (!('shardlist' in parsed) || Object.keys(parsed).length <= 4);
  const copy = below(dirname(path), `.${basename(path)}.old`);
  const { claimant } = upkeep;
  if (!isPlain) await writeSidecar(copy, Buffer.from(content), claimant);
  await (rest ? writeSidecar(path, Buffer.from(formatSidecar(rest)), claimant) : removeSidecar(path, claimant));
  const change = rest ? `taking them out of ${path}` : `removing ${path}`;
  upkeep.onNotice?.(
    `the shards change, so ${change}${isPlain ? '' : ` (a copy is ${copy})`}; "shardmill index" writes it again`,
  );
}

/** Every task that does this does the same, so many may at once. */
async function sweep(folder: string, output: Output, keepsCard: boolean, upkeep: Upkeep): Promise<void> {
  const home = dirname(output.name);
  const isOurs = (name: string): boolean => shardNumberOf(output, name) !== undefined;
  const isOursAt = (url: string): boolean =>
    isOurs(basename(url)) && [url, below(folder, url)].map(dirname).includes(home);
  const [widsPath, sizesPath, cardPath] = [SIDECARS.wids, SIDECARS.openClip, CARD].map((name) => below(folder, name));
  const [wids, sizes, card] = await Promise.all([widsPath, sizesPath, cardPath].map(readIfThere));
  const listed = parseJson<{ shardlist?: ({ url?: unknown } | null)[] }>(wids ?? '')?.shardlist;
  const urls = Array.isArray(listed) ? listed.map((entry) => String(entry?.url).replace(/^\.\//, '')) : [];
  const isListed = urls.some(isOursAt);
  const counts = Object.entries(parseJson<object>(sizes ?? '') ?? {});
  const others = counts.filter(([name]) => !isOurs(name));
  if (others.length < counts.length && (isListed || folder === home))
    await retire(sizesPath, sizes!, others.length > 0 ? Object.fromEntries(others) : undefined, upkeep);
  if (isListed) await retire(widsPath, wids!, undefined, upkeep);
  if (keepsCard || !parseCard(card ?? '')?.shards.some(([name]) => isOursAt(name))) return;
  await removeSidecar(cardPath, upkeep.claimant);
  upkeep.onNotice?.(`the shards change, so removing ${cardPath}; --index or "shardmill index" writes it again`);
}

/** Gives whether `home` is in a dataset of Energon. In a bucket, where each look is a request, it goes up one folder. */
async function sweepEnergon(home: string, output: Output, upkeep: Upkeep): Promise<boolean> {
  const roots = [home];
  for (let root = home; !isTop(root) && (roots.length < 2 || placeAt(home).canRename);)
    roots.push((root = dirname(root)));
  const isOurs = (path: string): boolean =>
    dirname(path) === home && shardNumberOf(output, basename(path)) !== undefined;
  const looks = roots.map(async (root) => {
    if ((await readIfThere(below(root, DATASET))) === undefined) return false;
    const names = Object.keys(countsIn(await readIfThere(below(root, INFO))));
    if (!names.some((name) => isOurs(below(root, name)))) return true;
    await dropCounts(root, upkeep);
    upkeep.onNotice?.(
      `the shards change, so removing ${below(root, INFO)}; "shardmill index --for energon" writes it again`,
    );
    return true;
  });
  return (await Promise.all(looks)).includes(true);
}

async function removeDaliIndex(shard: string, { claimant }: Upkeep): Promise<void> {
  const path = idxPath(shard, dirname(shard));
  if (/^v1\.\d+ \d+\n/.test((await readIfThere(path)) ?? '')) await removeSidecar(path, claimant).catch(ignoreMissing);
}

/**
 * Call it before `shard`, of the pattern `output`, is added, changed or removed. It looks in the shard's folder and the
 * one above. `isIndexedLater` spares the files that the run itself ends by writing.
 */
export async function dropStaleIndexes(
  output: Output,
  shard: string,
  isIndexedLater: boolean,
  upkeep: Upkeep,
): Promise<void> {
  const home = dirname(shard);
  const sweeps = currentCall().once(newSweeps);
  for (const folder of [...(isIndexedLater ? [] : [home]), ...(isTop(home) ? [] : [dirname(home)])]) {
    const key = `${folder}\n${output.name}`;
    if (!sweeps.has(key)) sweeps.set(key, sweep(folder, output, isIndexedLater && 'split' in output, upkeep));
    await sweeps.get(key);
  }
  const energonSweeps = currentCall().once(newEnergonSweeps);
  const key = `${home}\n${output.name}`;
  if (!energonSweeps.has(key)) energonSweeps.set(key, sweepEnergon(home, output, upkeep));
  if (await energonSweeps.get(key)) await removeSidecar(offsetsPath(shard), upkeep.claimant);
  await removeDaliIndex(shard, upkeep);
}
