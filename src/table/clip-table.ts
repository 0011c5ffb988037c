// The names in a folder of clips, which `clips` writes and `fanout` adds captions to.
import { join } from 'node:path';
import { attempt } from '../io/errors.js';
import { readAt, withFile } from '../io/fs/files.js';

export const TABLE_NAME = 'metadata.jsonl';

export const isFileOfClips = (name: string): boolean => name === TABLE_NAME || /\.(mp4|wav|flac|txt)$/.test(name);

/** Whether a folder on a disk has a table that `clips` wrote. */
export function hasClipTable(folder: string): boolean {
  const head = attempt(() => withFile(join(folder, TABLE_NAME), (fd) => readAt(fd, 0, 1 << 20).toString()));
  return head !== undefined && /^\{"file_name":.*"source_caption":.*"fingerprint":/s.test(head.split('\n')[0]);
}
