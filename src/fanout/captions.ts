// A folder that `clips` has made, as the output of a program that writes its captions.
//
// `clips` puts a text beside each clip: its row's caption, or nothing. It does so again whenever the pictures change. So
// that text is a placeholder, which the program replaces, and any other is a model's or the user's, for these pictures.
import { hash } from 'node:crypto';
import { readFileSync } from 'node:fs';
import { attempt } from '../io/errors.js';
import { parseJson } from '../io/fs/files.js';
import { hiddenName } from '../job/store/folder.js';
import { openJob } from '../job/store/open.js';
import { hasClipTable } from '../table/clip-table.js';

export const CAPTION_PATTERN = '{id}.txt';
export const PLACEHOLDER = 'it is the text that clips wrote';
const HASH_BYTES = 6;

/** While `clips` is at work there is no table, and its job folder may be anywhere. */
export function isClipFolder(folder: string): boolean {
  return hasClipTable(folder) || attempt(() => openJob(`${folder}.job`))?.plan.command === 'clips';
}

/** The name that the job folder goes by. The folder's own is that of the `clips` job. */
export const jobNameOf = (folder: string): string => (isClipFolder(folder) ? hiddenName(`${folder}.fanout`) : folder);

const hashOf = (text: string): string => hash('sha256', text).slice(0, 2 * HASH_BYTES);

/** By entry, hashes of the clip's fingerprint and of its placeholder. */
export class Captions {
  /** Whether every line so far is a row of the table. */
  areRows = true;
  private hashes = Buffer.alloc(1 << 12);

  add(entry: number, line: string): void {
    const { fingerprint, source_caption: caption } = parseJson<Record<string, unknown>>(line) ?? {};
    if (typeof fingerprint !== 'string' || typeof caption !== 'string') return void (this.areRows = false);
    const at = 2 * HASH_BYTES * entry;
    if (at + 2 * HASH_BYTES > this.hashes.length) this.hashes = Buffer.concat([this.hashes], 2 * this.hashes.length);
    this.hashes.write(hashOf(fingerprint) + hashOf(caption), at, 'hex');
  }

  isPlaceholder(entry: number, path: string): boolean {
    const text = attempt(() => readFileSync(path, 'utf8').trim());
    return text !== undefined && (text === '' || hashOf(text) === this.hashAt(2 * entry + 1));
  }

  /** Stands for the line in the records. A program may answer with the placeholder itself, and that is noted too. */
  stampOf(entry: number, path: string): string {
    return hashOf(`${this.hashAt(2 * entry)} ${this.isPlaceholder(entry, path)}`);
  }

  private hashAt(place: number): string {
    return this.hashes.toString('hex', place * HASH_BYTES, (place + 1) * HASH_BYTES);
  }
}
