import { join } from 'node:path';
import { list } from './run.js';
import { membersIn } from './tars.js';

/** The samples of an archive, or of a folder's shards, by key. `json` is parsed, and `txt` and `cls` are text. */
export async function samplesIn(source) {
  const isFolder = typeof source === 'string' && !source.endsWith('.tar');
  const archives = isFolder
    ? list(source).flatMap((name) => (name.endsWith('.tar') ? join(source, name) : []))
    : [source];
  const samples = new Map();
  for (const archive of archives)
    for (const [name, data] of await membersIn(archive)) {
      const [, key, field] = /^((?:.*\/)?[^./]+)\.(.*)$/s.exec(name);
      const value = field === 'json' ? JSON.parse(data) : /^(txt|cls)$/.test(field) ? String(data) : data;
      samples.set(key, { ...samples.get(key), [field]: value });
    }
  return samples;
}

export const fieldOfAll = (samples, read) =>
  Object.fromEntries([...samples].map(([key, sample]) => [key, read(sample)]));
