// The files of the clips in one folder: looking at them, and changing them so that a kill at any point is safe.
//
// A clip's text is the user's as soon as it is not the caption that we wrote. It then stays while the pictures do, and
// otherwise moves to the job folder, from which it comes back if they do.
import { constants, copyFileSync, existsSync, mkdirSync, readFileSync, rmSync, writeFileSync } from 'node:fs';
import { dirname, join } from 'node:path';
import { crc32 } from 'node:zlib';
import { chunksOf } from '../../io/bytes/chunks.js';
import { FILE_CONCURRENCY, forEachLimited, mapLimited } from '../../io/concurrency.js';
import { ignoreMissing } from '../../io/errors.js';
import { flushToDisk, statIfExists, writeDurably } from '../../io/fs/files.js';
import { flushEntries, flushInGroup } from '../../io/fs/flush.js';
import { below, placeAt } from '../../io/locations/index.js';
import type { Location, LocationInfo, Place } from '../../io/locations/location.js';
import type { Job, Workspace } from '../../job/types.js';
import { collect } from '../captions/sidecars.js';
import { writeCopy } from '../sources/prefetcher.js';
import type { HeldClip, Holding, Holdings } from './holdings.js';
import { folderOf, type FolderSettings } from './names.js';

/** By extension, a clip's new files under their scratch names. */
export type Built = Record<string, string>;

export const asideFolder = ({ folder }: Job): string => join(folder, 'set-aside');
export const asideName = ({ stem, fingerprint }: HeldClip): string => `${stem}.${fingerprint}.txt`;
export const fingerprintIn = (aside: string): string | undefined => /\.(\d+-\d+)\.txt$/.exec(aside)?.[1];

/** The MP4 is last, since it shows that the others are those that go with it. */
export const mediaOf = ({ sound }: Pick<HeldClip, 'sound'>): string[] => (sound ? [sound.extension, 'mp4'] : ['mp4']);

const isOwnText = ({ caption = '', otherCaptions = [] }: HeldClip, text: Buffer): boolean =>
  [caption, ...otherCaptions].some((own) => text.equals(Buffer.from(own)));

const showTheSame = (a: HeldClip, b: HeldClip): boolean =>
  a.fingerprint === b.fingerprint || (a.shows !== undefined && a.shows === b.shows);

export const byStem = (clips: readonly HeldClip[]): Map<string, HeldClip> =>
  new Map(clips.map((clip) => [clip.stem, clip]));

/** The size and checksum of a file, as `writeCopy` gives them. */
export async function fingerprintOf(file: Location): Promise<string> {
  let [size, crc] = [0, 0];
  for await (const chunk of chunksOf(await file.open())) [size, crc] = [size + chunk.length, crc32(chunk, crc)];
  return `${size}-${crc}`;
}

export class ClipFiles {
  readonly folder: string;

  constructor(
    protected readonly job: Job<FolderSettings>,
    split: string | undefined,
  ) {
    this.folder = folderOf(job.plan, split);
  }

  place(stem: string, extension: string): Place {
    return placeAt(below(this.folder, `${stem}.${extension}`));
  }

  async info(stem: string, extension: string): Promise<LocationInfo | undefined> {
    const place = this.place(stem, extension);
    return place
      .info()
      .then((info) => info ?? Promise.reject(new Error(`${place.label} is in the way, and is no file`)), ignoreMissing);
  }

  async text(stem: string): Promise<Buffer | undefined> {
    const info = await this.info(stem, 'txt');
    if (!info?.size) return info && Buffer.alloc(0);
    const place = this.place(stem, 'txt');
    return place.path === undefined ? collect(chunksOf(await place.open())) : readFileSync(place.path);
  }

  /** An MP4 of another size is someone's work. An empty one is no one's. */
  async look({ stem, bytes, sound }: HeldClip): Promise<'whole' | 'missing' | 'changed'> {
    const size = (await this.info(stem, 'mp4'))?.size;
    if (size !== bytes) return size ? 'changed' : 'missing';
    return !sound || (await this.info(stem, sound.extension))?.size === sound.bytes ? 'whole' : 'missing';
  }

  /** Whether every file of these clips is there. */
  async holds(clips: readonly HeldClip[]): Promise<boolean> {
    const isThere = async (clip: HeldClip): Promise<unknown> =>
      (await this.look(clip)) === 'whole' && this.info(clip.stem, 'txt');
    return (await mapLimited(clips, FILE_CONCURRENCY, isThere)).every(Boolean);
  }
}

export class ClipWriter extends ClipFiles {
  private count = 0;

  constructor(
    job: Job<FolderSettings>,
    split: string | undefined,
    private readonly holdings: Holdings,
    private readonly workspace: Workspace,
  ) {
    super(job, split);
  }

  /** The names have no extension, so that no search for videos finds what a kill has left. */
  newScratch(): string {
    return `${this.workspace.scratch}-${this.count++}`;
  }

  /** A second name for a scratch file would let an edit of one clip change another, so this copies it. */
  clone(built: string): string {
    const path = this.newScratch();
    copyFileSync(built, path, constants.COPYFILE_FICLONE);
    return path;
  }

  /** Copies a file of the folder to a scratch name. */
  async copy(stem: string, extension: string): Promise<string> {
    const path = this.newScratch();
    await writeCopy(path, chunksOf(await this.place(stem, extension).open()), false);
    return path;
  }

  async fingerprintOf(stem: string): Promise<string | undefined> {
    return (await this.info(stem, 'mp4')) && fingerprintOf(this.place(stem, 'mp4'));
  }

  /** The clips of a holding, each with its state. Where a run was stopped, the MP4 tells which clip a name has. */
  async survey(holding: Holding | undefined, overwrites: boolean): Promise<{ clips: HeldClip[]; whole: HeldClip[] }> {
    const found = byStem(holding?.clips ?? []);
    await forEachLimited(holding?.next ?? [], FILE_CONCURRENCY, async (next) => {
      const old = found.get(next.stem) ?? next;
      const isNext = old.fingerprint === next.fingerprint || next.fingerprint === (await this.fingerprintOf(next.stem));
      const [clip, other] = isNext ? [next, old] : [old, next];
      const extension = other.sound?.extension;
      if (extension && extension !== clip.sound?.extension) await this.remove(clip.stem, extension);
      const otherCaptions = [other.caption ?? '', ...(old.otherCaptions ?? [])];
      found.set(clip.stem, { ...clip, otherCaptions });
    });
    const clips = [...found.values()];
    const states = await mapLimited(clips, FILE_CONCURRENCY, (clip) => this.look(clip));
    const changed = clips[states.indexOf('changed')];
    if (changed && !overwrites)
      throw new Error(
        `${this.place(changed.stem, 'mp4').label} has been changed since this job wrote it; move it away, or use --overwrite`,
      );
    return { clips, whole: clips.filter((_, i) => states[i] === 'whole') };
  }

  /**
   * Changes a video's files from those of `olds` to those of `wanted`. `built` has, by stem, the files that are new.
   * Both lists are on record before any file is touched, and the second alone once all are on the disk.
   */
  async exchange(id: string, olds: readonly HeldClip[], wanted: Holding, built: Map<string, Built>): Promise<void> {
    const { workspace, holdings } = this;
    const [before, after] = [byStem(olds), byStem(wanted.clips)];
    const texts = new Map<string, string>();
    await forEachLimited(wanted.clips, FILE_CONCURRENCY, async (clip) => {
      if (await this.needsText(clip, before.get(clip.stem))) texts.set(clip.stem, this.buildText(clip.caption ?? ''));
    });
    const leaving = olds.filter(({ stem }) => built.has(stem) || !after.has(stem));
    if (leaving.length + built.size + texts.size > 0) {
      const pending = { ...wanted, request: undefined, clips: [...olds], next: wanted.clips };
      await this.flush([...[...built.values()].flatMap((files) => Object.values(files)), ...texts.values()]);
      await holdings.store(id, pending, workspace);
      const heirs = new Map(wanted.clips.flatMap((clip) => (before.has(clip.stem) ? [] : [[clip.fingerprint, clip]])));
      await forEachLimited(leaving, FILE_CONCURRENCY, (old) => this.retire(old, after.get(old.stem), heirs));
      if (leaving.length > 0) await this.flushFolder();
      await forEachLimited(wanted.clips, FILE_CONCURRENCY, async (clip) => {
        const { stem } = clip;
        if (texts.has(stem)) await this.publish(texts.get(stem)!, stem, 'txt');
        for (const extension of built.has(stem) ? mediaOf(clip) : [])
          await this.publish(built.get(stem)![extension], stem, extension);
      });
      await this.flushFolder();
    }
    if (JSON.stringify(holdings.read(id)) !== JSON.stringify(wanted)) await holdings.store(id, wanted, workspace);
  }

  /** Brings back the text that was set aside for these very pictures, unless the user has written another since. */
  async restoreText(clip: HeldClip, name = asideName(clip)): Promise<void> {
    const path = join(asideFolder(this.job), name);
    const [text, aside] = [await this.text(clip.stem), readFileSync(path)];
    if (text && !isOwnText(clip, text) && !text.equals(aside)) return;
    const built = this.buildText(aside);
    await this.flush([built]);
    await this.publish(built, clip.stem, 'txt');
    await this.flushFolder();
    rmSync(path);
  }

  private async needsText(clip: HeldClip, old: HeldClip | undefined): Promise<boolean> {
    if (!old || !showTheSame(old, clip) || !(await this.info(clip.stem, 'txt'))) return true;
    if (old.caption === clip.caption && !old.otherCaptions) return false;
    const text = await this.text(clip.stem);
    return !text || (isOwnText(old, text) && !isOwnText(clip, text));
  }

  private buildText(text: string | Buffer): string {
    const path = this.newScratch();
    writeFileSync(path, text);
    return path;
  }

  /** `heirs` are the clips with new names, by fingerprint. One that only has another key takes the user's text along. */
  private async retire(old: HeldClip, next: HeldClip | undefined, heirs: Map<string, HeldClip>): Promise<void> {
    if (!next || !showTheSame(old, next)) {
      const text = await this.text(old.stem);
      if (text?.length && !isOwnText(old, text)) {
        this.setAside(text, asideName(heirs.get(old.fingerprint) ?? old));
        heirs.delete(old.fingerprint);
      }
      if (text) await this.remove(old.stem, 'txt');
    }
    for (const extension of mediaOf(old)) await this.remove(old.stem, extension);
  }

  /** An older text of that name gets a number. */
  private setAside(text: Buffer, name: string): void {
    const path = join(asideFolder(this.job), name);
    mkdirSync(dirname(path), { recursive: true });
    if (existsSync(path) && !readFileSync(path).equals(text)) {
      let number = 1;
      while (existsSync(`${path}.~${number}~`)) number++;
      writeDurably(`${path}.~${number}~`, readFileSync(path));
    }
    writeDurably(path, text);
    flushToDisk(this.job.folder);
  }

  private remove(stem: string, extension: string): Promise<void> {
    this.workspace.assertClaim();
    return this.place(stem, extension).remove();
  }

  private publish(built: string, stem: string, extension: string): Promise<void> {
    this.workspace.assertClaim();
    return this.place(stem, extension).publish(built, () => undefined, { signal: this.workspace.signal });
  }

  private get flushes(): boolean {
    return this.workspace.fsync === true && placeAt(this.folder).canRename;
  }

  private async flush(paths: readonly string[]): Promise<void> {
    if (this.flushes && paths.length > 0) await flushInGroup(paths, true);
  }

  private async flushFolder(): Promise<void> {
    if (this.flushes && statIfExists(this.folder)) await flushEntries(this.folder);
  }
}
