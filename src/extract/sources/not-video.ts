// Files that people give as videos, and that are something else.
import { isTableName } from '../../table/row.js';

/** Says what the input is and what takes it. Undefined if it may be a video. */
export function describeOtherKind(label: string, head: Buffer): string | undefined {
  const name = label.replace(/[?#]\*+$/, '');
  const start = head.toString('latin1', 0, 4);
  if (start === 'PK\x03\x04')
    return 'it is a zip file, not a video; unzip it and name the folder, of which "shardmill pack" can make tar shards';
  if (start === 'PAR1' || isTableName(name) || /\.(jsonl|ndjson)(\.gz)?$/i.test(name))
    return 'it is a table, not a video; "shardmill clips --manifest" takes a table of clips';
  return /\.(txt|lst|list)$/i.test(name) ? 'it is text, not a video; --filelist takes a list of videos' : undefined;
}
