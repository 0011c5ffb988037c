// The index files of wids and open_clip, in a folder or a bucket.
import { basename, isAbsolute, relative } from 'node:path';
import { text } from 'node:stream/consumers';
import { chunksOf } from '../io/chunks.js';
import { ignoreMissing } from '../io/errors.js';
import { parseJson } from '../io/files.js';
import { compareText } from '../io/folders.js';
import { below, placeAt } from '../io/locations/index.js';
import type { IndexEntry } from './inspect.js';

export const SIDECARS = { wids: 'shardindex.json', openClip: 'sizes.json' };

export async function hasSidecars(folder: string): Promise<boolean> {
  const looks = Object.values(SIDECARS).map((name) => placeAt(below(folder, name)).info().catch(ignoreMissing));
  return (await Promise.all(looks)).every(Boolean);
}

/** Undefined if the file is missing or cut. */
export async function readSizes(folder: string): Promise<Record<string, number> | undefined> {
  const source = await placeAt(below(folder, SIDECARS.openClip)).open().catch(ignoreMissing);
  return source && parseJson(await text(chunksOf(source)));
}

function urlFrom(folder: string, name: string): string {
  if (isAbsolute(name) && isAbsolute(folder)) return relative(folder, name);
  return name.startsWith(`${folder}/`) ? name.slice(folder.length + 1) : name;
}

/** Writes both files into `folder`. A shard's `path` is absolute, or a URL. */
export async function writeSidecars(folder: string, shards: readonly (IndexEntry & { path: string })[]): Promise<void> {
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
  for (const [name, content] of Object.entries(contents)) {
    const sink = await placeAt(below(folder, name)).create(true);
    try {
      await sink.write(Buffer.from(`${JSON.stringify(content, null, 2)}\n`));
      await sink.commit();
    } catch (error) {
      await sink.abort();
      throw error;
    }
  }
}
