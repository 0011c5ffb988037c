// A manifest's outputs in their folder.
import * as fs from 'node:fs';
import { dirname } from 'node:path';
import type { Control } from '../io/control.js';
import { errorCode, ifExists } from '../io/errors.js';
import { Folder } from '../io/folders.js';
import { checkEntries } from './checker.js';
import type { Manifest } from './manifest.js';
import { MISSING_IDS_FILE, type Naming } from './naming.js';
import type { CheckSettings, Verdict } from './output-check.js';

export class Outputs {
  constructor(
    readonly manifest: Manifest,
    readonly naming: Naming,
    readonly folder: string,
    private readonly settings: CheckSettings,
  ) {}

  readonly pathOf = (entry: number): string => `${this.folder}/${this.naming.nameOf(this.manifest.ids.at(entry))}`;

  entryNamed(name: string): number | undefined {
    return this.manifest.ids.find(this.naming.idOf(name) ?? '');
  }

  /** Every entry, in order. */
  get all(): number[] {
    return Array.from({ length: this.manifest.ids.length }, (_, entry) => entry);
  }

  /** Lists the folder once. Gives, by entry, whether something has its name. Dot files are not unexpected. */
  list(onUnexpected?: (name: string) => void): Uint8Array {
    const isThere = new Uint8Array(this.manifest.ids.length);
    const visit = (folder: Folder | undefined): void => {
      if (!folder) return;
      for (const found of folder.entries()) {
        const name = folder.prefix + found.name;
        const entry = this.entryNamed(name);
        if (entry !== undefined) isThere[entry] = 1;
        else if (found.type === 'folder') visit(ifExists(() => folder.enter(found.name)));
        else if (name !== MISSING_IDS_FILE && !/(^|\/)\./.test(name)) onUnexpected?.(name);
      }
    };
    visit(ifExists(() => new Folder(this.folder)));
    return isThere;
  }

  check(
    entries: readonly number[],
    control: Control,
    onVerdict: (entry: number, verdict: Verdict) => void,
  ): Promise<void> {
    return checkEntries(entries, this.pathOf, this.settings, control, onVerdict);
  }

  /** Those of `entries` that have no valid output, in order. */
  async findUndone(
    entries: readonly number[],
    control: Control,
    onDamaged?: (entry: number, cause: string) => void,
  ): Promise<number[]> {
    const isDone = new Uint8Array(this.manifest.ids.length);
    // For many entries, one listing is cheaper than asking for each file that is not there.
    const isThere =
      entries.length > 10_000 && entries.length > this.manifest.ids.length / 100 ? this.list() : undefined;
    await this.check(isThere ? entries.filter((entry) => isThere[entry]) : entries, control, (entry, verdict) => {
      if (verdict.state === 'damaged') onDamaged?.(entry, verdict.cause);
      if (verdict.state === 'valid') isDone[entry] = 1;
    });
    return isDone.includes(1) ? entries.filter((entry) => !isDone[entry]) : entries.slice();
  }
}

/** Moves an output to `target`, so that the program makes it again and the old file is kept. */
export function moveAside(path: string, target: string): void {
  fs.mkdirSync(dirname(target), { recursive: true });
  try {
    ifExists(() => fs.renameSync(path, target));
  } catch (error) {
    if (errorCode(error) !== 'EXDEV') throw error;
    fs.cpSync(path, target, { recursive: true });
    fs.rmSync(path, { recursive: true });
  }
}
