// Which videos each shard holds, so that a shard can be rewritten from itself. Plans come and go, and these notes
// describe the file: `contents/<shard>.json` in the job folder.
import { mkdirSync, rmSync, writeFileSync } from 'node:fs';
import { dirname, join } from 'node:path';
import { ignoreMissing } from '../../io/errors.js';
import { listFolder, readJson, rename } from '../../io/fs/files.js';
import { flushEntries, flushInGroup } from '../../io/fs/flush.js';
import { ownTemporary } from '../../io/fs/temp-folder.js';
import { locate } from '../../io/locations/index.js';
import { shortHash } from '../../job/store/folder.js';
import { PRIVATE_MODE } from '../../job/store/format.js';
import { ResultRecords } from '../../job/store/result-records.js';
import type { Run } from '../../job/types.js';
import { type Output, shardPlace } from '../../tar/output/names.js';
import { ShardStore } from '../../tar/output/store.js';
import type { PlannedClip } from '../../video/select/clips.js';
import { identityOf, rangeOf, type Video } from '../sources/video.js';

export const VERSION_LETTERS = 8;

export const versionLetters = ({ version }: Video): string => shortHash(version).slice(0, VERSION_LETTERS);

/** A video that a shard was made from. */
export interface Held {
  identity: string;
  /** As `versionLetters` gives it. */
  version: string;
  damage?: string;
  /** The clips that a manifest asked for. */
  clips?: [key: string, range: string][];
  /** What samples do not show: the clips that were padded, dropped or failed. Absent if that is not known. */
  oddClips?: Omit<PlannedClip, 'frames'>[];
  /** Set if it gave no sample. */
  isEmpty?: true;
}

export const heldOf = (video: Video, facts: Partial<Held>): Held => ({
  identity: identityOf(video),
  version: versionLetters(video),
  clips: video.clips?.map((clip) => [clip.key, rangeOf(clip)]),
  ...facts,
});

interface Edition {
  /** The version in the shard's record. */
  version: string;
  videos: Held[];
}

interface Notes {
  /** A hash of the settings. */
  madeWith: string;
  now: Edition;
  /** The shard that `now` replaces, which may still be there. `stored` is its file's version. */
  before?: Edition & { stored?: string };
}

export interface OldShard extends Edition {
  label: string;
  /** What to open. Undefined if it went to a command, or has been changed since. */
  name?: string;
}

export class ShardContents {
  readonly store: ShardStore;
  readonly canRead: boolean;
  private readonly folder: string;
  private readonly madeWith: string;

  constructor(
    private readonly run: Run,
    output: Output,
  ) {
    const { folder, plan } = run.job;
    this.store = new ShardStore(run, output);
    this.canRead = locate(this.store.output.name).isPlace();
    this.folder = join(folder, 'contents');
    this.madeWith = shortHash(JSON.stringify([plan.settings, plan.revision]));
  }

  labelOf(shard: number): string {
    return shardPlace(this.store.output, shard).label;
  }

  /** Undefined if the shard is not there, or nothing is known of it. */
  async find(shard: number): Promise<OldShard | undefined> {
    const notes = readJson<Notes>(this.pathOf(shard));
    if (notes?.madeWith !== this.madeWith) return undefined;
    const { now, before } = notes;
    const place = shardPlace(this.store.output, shard);
    const { label, name } = place;
    for (const edition of before ? [now, before] : [now])
      if (await this.store.find(shard, edition.version)) return { ...edition, label, ...(this.canRead && { name }) };
    const info = this.canRead ? await place.info().catch(ignoreMissing) : undefined;
    if (before && info && info.version === before.stored) return { ...before, label, name };
    // The output may have samples of a shard that has left its shelf.
    const { shelf, plan } = this.run.job;
    const wasShelved = shelf && new ResultRecords(shelf.records).find(shard) !== undefined;
    if (this.canRead ? !info && !wasShelved : !before) return undefined;
    return { ...now, videos: [...(before?.videos ?? []), ...now.videos], label: shelf ? plan.output : label };
  }

  /** Comes before the shard is published, and is on the disk first: without it, gone videos would not be known to be there. */
  async note(shard: number, now: Edition, old?: OldShard): Promise<void> {
    mkdirSync(this.folder, { recursive: true });
    const stored = old?.name === undefined ? undefined : (await locate(old.name).info())?.version;
    const before = old && { version: old.version, videos: old.videos, stored };
    const notes: Notes = { madeWith: this.madeWith, now, before };
    const path = this.pathOf(shard);
    // Not among the notes, which would all be listed for each shard.
    const building = ownTemporary(dirname(this.folder), 'notes');
    const fsync = this.run.tuning.fsync !== false;
    writeFileSync(building, JSON.stringify(notes), { mode: PRIVATE_MODE });
    if (fsync) await flushInGroup([building]);
    rename(building, path);
    if (fsync) await flushEntries(this.folder);
  }

  remove(shard: number): void {
    rmSync(this.pathOf(shard), { force: true });
  }

  shards(): number[] {
    return listFolder(this.folder).flatMap((name) => (/^\d+\.json$/.test(name) ? [parseInt(name, 10)] : []));
  }

  private pathOf(shard: number): string {
    return join(this.folder, `${shard}.json`);
  }
}
