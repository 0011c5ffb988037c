// The index files of wids and open_clip.
import { existsSync, mkdirSync } from 'node:fs';
import { basename, isAbsolute, join, relative } from 'node:path';
import { readJson, writeDurably } from '../io/files.js';
import { compareText } from '../io/folders.js';
import { ownTemporary } from '../io/temp-folder.js';
import type { IndexEntry } from './inspect.js';

export const SIDECARS = { wids: 'shardindex.json', openClip: 'sizes.json' };

export const hasSidecars = (folder: string): boolean =>
  Object.values(SIDECARS).every((name) => existsSync(join(folder, name)));

export const readSizes = (folder: string): Record<string, number> | undefined =>
  readJson(join(folder, SIDECARS.openClip));

/** Writes both files into `folder`. A shard's `path` is absolute, or a URL. */
export function writeSidecars(folder: string, shards: readonly (IndexEntry & { path: string })[]): void {
  const shardlist = shards
    .map(({ path, md5, samples, fileBytes }) => ({
      url: isAbsolute(path) ? relative(folder, path) : path,
      md5sum: md5,
      nsamples: samples,
      filesize: fileBytes,
    }))
    .sort((a, b) => compareText(a.url, b.url));
  // open_clip looks up each shard that it uses, so the counts of the folder's other shards stay.
  const others = Object.entries(readSizes(folder) ?? {}).filter(([name]) => existsSync(join(folder, name)));
  const contents = {
    [SIDECARS.wids]: { __kind__: 'wids-shard-index-v1', wids_version: 1, name: basename(folder), shardlist },
    [SIDECARS.openClip]: Object.fromEntries([
      ...others,
      ...shardlist.map(({ url, nsamples }) => [basename(url), nsamples] as const),
    ]),
  };
  mkdirSync(folder, { recursive: true });
  for (const [name, content] of Object.entries(contents))
    writeDurably(join(folder, name), `${JSON.stringify(content, null, 2)}\n`, {
      temporary: ownTemporary(folder, name),
    });
}
