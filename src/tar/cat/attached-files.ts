// Keeps `cat` from replacing shards whose --attach files are gone.
import { existsSync } from 'node:fs';
import { join } from 'node:path';
import { mapLimited } from '../../io/concurrency.js';
import type { Control } from '../../io/control.js';
import { readJson, writeDurably } from '../../io/fs/files.js';
import type { Job } from '../../job/types.js';
import { toBytesText } from '../format/header.js';
import { keyLength, unescapeKey, withoutDot } from '../format/names.js';
import { findEarlierShards, MAX_NAMED, refuseOnlyCopies } from '../output/only-copies.js';
import { listAttachments } from './key-lists.js';
import { type CatSettings, namesIn } from './options.js';

/** For each folder, the files that it had when the job was planned. */
const listIn = (jobFolder: string): string => join(jobFolder, 'attached.json');

const keyIn = (name: string): string => withoutDot(name.slice(0, keyLength(name)));

export async function recordAttachments({ folder, plan }: Job<CatSettings>): Promise<void> {
  const folders = namesIn(plan.settings.attach);
  if (folders.length === 0) return;
  const lists = await mapLimited(folders, 1, async (one) => (await listAttachments(one)).map((file) => file.treePath));
  writeDurably(listIn(folder), JSON.stringify(lists));
}

export async function refuseIfAttachedAreGone(jobFolder: string, control: Control): Promise<void> {
  const lists = readJson<string[][]>(listIn(jobFolder));
  const earlier = lists && findEarlierShards(jobFolder, 'cat', control);
  if (!earlier) return;
  const { attach, rekey, map } = earlier.job.plan.settings as CatSettings;
  const missing = new Map<string, string>();
  for (const [i, folder] of namesIn(attach).entries())
    for (const name of lists[i] ?? [])
      if (!existsSync(join(folder, name))) missing.set(keyIn(toBytesText(name)), join(folder, name));
  // Only if the keys were kept can the shards show that no sample had a use for such a file.
  if (missing.size === 0 || rekey || map || !earlier.canRead) return refuseOnlyCopies([...missing.values()]);
  const gone = new Set<string>();
  for await (const [{ name }] of earlier.members()) {
    const path = missing.get(keyIn(name)) ?? missing.get(keyIn(`${unescapeKey(keyIn(name))}.`));
    if (path !== undefined && gone.add(path).size === MAX_NAMED) break;
  }
  refuseOnlyCopies([...gone]);
}
