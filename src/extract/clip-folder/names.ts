// Where a clip's files lie, and what they are called.
import { basename } from 'node:path';
import { below } from '../../io/locations/index.js';
import { flattenSplits, shortHash } from '../../job/store/folder.js';
import type { Plan } from '../../job/types.js';
import { TABLE_NAME } from '../../table/clip-table.js';
import type { ExtractSettings } from '../settings.js';

/** `splitPath` is the output from its {split} on, since the plan's own name for it has lost the slashes. */
export type FolderSettings = ExtractSettings & { splitPath?: string };

/** Trainers name their caches after a clip, and add up to 60 bytes. */
const MAX_STEM_BYTES = 180;

/** Hugging Face datasets takes the files with such a word for a split, and then passes over all others, and the table. */
const SPLIT_WORD = /(?<=^|[-._ \d])(train(ing)?|val(id(ation)?)?|dev|test(ing)?|eval(uation)?)(?=$|[-._ \d])/g;

const escape = (letter: string): string => `%${letter.charCodeAt(0).toString(16).toUpperCase().padStart(2, '0')}`;

/** A key as the stem of a file that lies directly in the folder, since trainers do not descend. */
export function stemOfKey(key: string): string {
  // A key has its own escapes only after its last slash.
  let stem = key.replace(/^.*\//s, (folders) => folders.replace(/[%./]/g, escape)).replace(/^ |[\0-\x1f\\:]/g, escape);
  if (Buffer.byteLength(stem) > MAX_STEM_BYTES) {
    const { read } = new TextEncoder().encodeInto(stem, new Uint8Array(MAX_STEM_BYTES - 13));
    stem = `${stem.slice(0, read)}~${shortHash(key)}`;
  }
  return stem.replace(SPLIT_WORD, (word) => word[0].toUpperCase() + word.slice(1));
}

export function splitPathOf(output: string): string | undefined {
  const at = output.indexOf('{split}');
  return at < 0 ? undefined : output.slice(at);
}

export function folderOf(
  { output, settings: { splitPath } }: Pick<Plan<FolderSettings>, 'output' | 'settings'>,
  split: string | undefined,
): string {
  if (splitPath === undefined) return output;
  return output.slice(0, -flattenSplits(splitPath).length) + splitPath.replaceAll('{split}', split!);
}

export const tableOf = (plan: Plan<FolderSettings>, split: string | undefined): string =>
  below(folderOf(plan, split), TABLE_NAME);

export const stemOfFile = (path: string): string => basename(path).replace(/\.[^.]*$/, '');
