// The index files of wids and open_clip.
import { mkdirSync } from 'node:fs';
import { basename, join, relative } from 'node:path';
import { isUrl } from '../io/http.js';
import { writeDurably } from '../io/files.js';
import { compareText } from '../io/names.js';
import type { IndexEntry } from './inspect.js';

export const SIDECARS = { wids: 'shardindex.json', openClip: 'sizes.json' };

/** Writes both files into `folder`. A shard's `path` is absolute, or a URL. */
export function writeSidecars(folder: string, shards: readonly (IndexEntry & { path: string })[]): void {
  const shardlist = shards
    .map(({ path, md5, samples, fileBytes }) => ({
      url: isUrl(path) ? path : relative(folder, path),
      md5sum: md5,
      nsamples: samples,
      filesize: fileBytes,
    }))
    .sort((a, b) => compareText(a.url, b.url));
  const contents = {
    [SIDECARS.wids]: { __kind__: 'wids-shard-index-v1', wids_version: 1, name: basename(folder), shardlist },
    [SIDECARS.openClip]: Object.fromEntries(shardlist.map(({ url, nsamples }) => [basename(url), nsamples])),
  };
  mkdirSync(folder, { recursive: true });
  for (const [name, content] of Object.entries(contents))
    writeDurably(join(folder, name), `${JSON.stringify(content, null, 2)}\n`);
}
