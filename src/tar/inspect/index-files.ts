// The index files of wids and open_clip, in a folder or a bucket.
import { basename, isAbsolute, relative } from 'node:path';
import { text } from 'node:stream/consumers';
import { chunksOf } from '../../io/bytes/chunks.js';
import { writeWhole } from '../../io/bytes/sink.js';
import type { Control } from '../../io/control.js';
import { ignoreMissing } from '../../io/errors.js';
import { parseJson } from '../../io/fs/files.js';
import { compareText } from '../../io/fs/folders.js';
import { below, placeAt } from '../../io/locations/index.js';
import type { Claimant } from '../../job/run/results.js';

export const SIDECARS = { wids: 'shardindex.json', openClip: 'sizes.json' };
/** See card.ts. */
export const CARD = 'README.md';

/** What the index files say of a shard. */
export interface IndexEntry {
  samples: number;
  fileBytes: number;
  md5: string;
}

/** Why wids cannot read a shard as it is. */
export const CAVEATS = {
  compressed: 'is compressed',
  longNames: 'has names of over 100 bytes',
  strays: 'has members that are in no sample',
};

export const describeCaveat = (shard: string, caveat: string): string =>
  `warning: ${shard} ${caveat}, which wids does not expect; "shardmill cat --rekey" to a .tar writes plain shards`;

export async function hasSidecars(folder: string, names = [...Object.values(SIDECARS), CARD]): Promise<boolean> {
  const looks = names.map((name) => placeAt(below(folder, name)).info().catch(ignoreMissing));
  return (await Promise.all(looks)).every(Boolean);
}

export async function readSidecarText(path: string): Promise<string | undefined> {
  const source = await placeAt(path).open().catch(ignoreMissing);
  return source && text(chunksOf(source));
}

/** Undefined if the file is missing or cut. */
export async function readSidecar<T>(path: string): Promise<T | undefined> {
  return parseJson<T>((await readSidecarText(path)) ?? '');
}

const readSizes = (folder: string): Promise<Record<string, number> | undefined> =>
  readSidecar(below(folder, SIDECARS.openClip));

export const formatSidecar = (content: object): string => `${JSON.stringify(content, null, 2)}\n`;

export async function writeSidecar(path: string, bytes: Buffer, claimant?: Claimant): Promise<void> {
  await writeWhole(await placeAt(path).create(true, () => claimant?.assertClaim()), bytes);
}

/** Who changes index files. Outside a job there is no claim to lose. */
export type Upkeep = Pick<Control, 'onNotice'> & { claimant?: Claimant };

export function removeSidecar(path: string, claimant?: Claimant): Promise<void> {
  claimant?.assertClaim();
  return placeAt(path).remove();
}

export function urlFrom(folder: string, name: string): string {
  if (isAbsolute(name) && isAbsolute(folder)) return relative(folder, name);
  return name.startsWith(`${folder}/`) ? name.slice(folder.length + 1) : name;
}

/** Writes both files into `folder`. A shard's `path` is absolute, or a URL. */
export async function writeSidecars(
  folder: string,
  shards: readonly (IndexEntry & { path: string })[],
  claimant?: Claimant,
): Promise<void> {
  const shardlist = shards
    .map(({ path, md5, samples, fileBytes }) => ({
      url: urlFrom(folder, path),
      md5sum: md5,
      nsamples: samples,
      filesize: fileBytes,
    }))
    .sort((a, b) => compareText(a.url, b.url));
  // open_clip looks up each shard that it uses, so the counts of the folder's other shards stay.
  const sizes = await readSizes(folder);
  const present = new Set(sizes ? await placeAt(folder).children() : []);
  const contents = {
    [SIDECARS.wids]: { __kind__: 'wids-shard-index-v1', wids_version: 1, name: basename(folder), shardlist },
    [SIDECARS.openClip]: Object.fromEntries([
      ...Object.entries(sizes ?? {}).filter(([name]) => present.has(name)),
      ...shardlist.map(({ url, nsamples }) => [basename(url), nsamples] as const),
    ]),
  };
  for (const [name, content] of Object.entries(contents))
    await writeSidecar(below(folder, name), Buffer.from(formatSidecar(content)), claimant);
}
