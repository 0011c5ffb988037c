// A manifest's outputs in their folder.
import type { Control } from '../io/control.js';
import { ifExists } from '../io/errors.js';
import { Folder } from '../io/fs/folders.js';
import { CAPTION_PATTERN, Captions, isClipFolder } from './captions.js';
import { checkEntries, type OnVerdict } from './check/checker.js';
import { type Causes, type Entries, entriesBelow, entriesWhere } from './manifest/entries.js';
import { lineHashOf, type ManifestIndex, type ManifestSettings, readManifest } from './manifest/read.js';
import { MISSING_IDS_FILE, Naming } from './manifest/naming.js';
import { type CheckSettings, isNumpyName } from './check/output-check.js';

/** `audit` keeps its lists in the job folder that `fanout` has for the same output. */
export const FANOUT_JOB = { name: 'fanout', writesFolder: true };

/** Names a manifest's outputs as plain data, so that a plan can hold it and any process can open them. */
export interface OutputsSpec {
  manifest: ManifestSettings;
  folder: string;
  pattern: string;
  check: CheckSettings;
}

/** Why an output that passes its check does not count, or undefined. `mayBeCut` says that nothing shows it to be whole. */
export type Doubt = (entry: number, mayBeCut: boolean) => string | undefined;

export class Outputs {
  private everyEntry: Entries | undefined;

  constructor(
    readonly manifest: ManifestIndex,
    readonly naming: Naming,
    readonly folder: string,
    readonly settings: CheckSettings,
    /** Set in a folder of clips, with `captions` if the outputs are those. */
    readonly clips?: { captions?: Captions },
  ) {}

  readonly nameOf = (entry: number): string => this.naming.nameOf(this.manifest.ids.at(entry));
  readonly pathOf = (entry: number): string => `${this.folder}/${this.nameOf(entry)}`;

  /** What a record says of the line that an output was made from. */
  stampOf(entry: number): string {
    return this.clips?.captions?.stampOf(entry, this.pathOf(entry)) ?? lineHashOf(this.manifest, entry);
  }

  isPlaceholder(entry: number): boolean {
    return this.clips?.captions?.isPlaceholder(entry, this.pathOf(entry)) ?? false;
  }

  /** Whether every output's check can prove it whole, so that a crash puts none in doubt. */
  get areAllChecked(): boolean {
    return this.settings.check !== undefined || isNumpyName(this.naming.pattern);
  }

  /** Whether every output lies directly in the folder. */
  get isFlat(): boolean {
    return !this.manifest.hasNestedIds && !this.naming.pattern.includes('/');
  }

  entryNamed(name: string): number | undefined {
    return this.manifest.ids.find(this.naming.idOf(name) ?? '');
  }

  /** Every entry, in order. */
  get all(): Entries {
    return (this.everyEntry ??= entriesBelow(this.manifest.ids.length));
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

  check(entries: Entries, control: Control, doubt: Doubt | undefined, onVerdict: OnVerdict): Promise<void> {
    return checkEntries(entries, this.pathOf, this.settings, control, (entry, verdict) => {
      const cause = verdict.state === 'valid' ? doubt?.(entry, verdict.mayBeCut ?? false) : undefined;
      onVerdict(entry, cause === undefined ? verdict : { state: 'damaged', cause });
    });
  }

  /** Those of `entries` whose file is not known to be missing. For many, one listing is cheaper than asking for each. */
  candidates(entries: Entries): Entries {
    if (entries.length <= Math.max(10_000, this.manifest.ids.length / 100)) return entries;
    const isThere = this.list();
    return entriesWhere(entries, (entry) => isThere[entry] === 1);
  }

  /** Those of `entries` that have no valid output. `causes` gets why each damaged one does not count. */
  async findUndone(entries: Entries, control: Control, doubt?: Doubt, causes?: Pick<Causes, 'set'>): Promise<Entries> {
    const candidates = this.candidates(entries);
    const found = new Uint32Array(candidates.length);
    let count = 0;
    await this.check(candidates, control, doubt, (entry, verdict) => {
      if (verdict.state === 'damaged') causes?.set(entry, verdict.cause);
      if (verdict.state === 'valid') found[count++] = entry;
    });
    const done = found.subarray(0, count).sort();
    let next = 0;
    return entriesWhere(entries, (entry) => entry !== done[next] || !++next);
  }
}

export async function openOutputs(spec: OutputsSpec, signal?: AbortSignal): Promise<Outputs> {
  const naming = new Naming(spec.pattern);
  const hasClips = isClipFolder(spec.folder);
  const captions = hasClips && spec.pattern === CAPTION_PATTERN ? new Captions() : undefined;
  const manifest = await readManifest(spec.manifest, naming, signal, captions?.add.bind(captions));
  const clips = hasClips ? { captions: captions?.areRows ? captions : undefined } : undefined;
  return new Outputs(manifest, naming, spec.folder, spec.check, clips);
}
