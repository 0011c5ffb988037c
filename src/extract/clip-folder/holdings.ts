// What the folder holds of each video. Plans come and go, and these records describe the files.
import { randomUUID } from 'node:crypto';
import type { Publisher } from '../../job/run/results.js';
import { recordsOf, shortHash } from '../../job/store/folder.js';
import { ResultRecords } from '../../job/store/result-records.js';
import type { Job } from '../../job/types.js';
import type { Sums } from '../report.js';
import type { Annotation } from '../sources/video.js';

const FORMAT = '1';

export interface HeldClip extends Annotation {
  key: string;
  /** Its files' name, less their extensions. */
  stem: string;
  /** The cut that it came from, and its place among that one's windows. */
  cut: string;
  window?: number;
  /** The members of its row that describe its file and its range. */
  facts: string;
  /** The MP4's size, and that with its checksum. */
  bytes: number;
  fingerprint: string;
  /** The same for clips that show the same stretch of the same video, however they are encoded. */
  shows?: string;
  sound?: { extension: string; bytes: number };
  /** After a run was stopped, other captions of ours that its text file may hold. */
  otherCaptions?: string[];
}

/** What one range of a video gave. */
export interface Cut {
  /** Those that became clips. Null stands for a range that is not cut into windows. */
  windows: (number | null)[];
  sums: NonNullable<Sums['clipSums']>;
  damage?: string;
}

export interface Holding {
  source: string;
  /** For a manifest's video, what to open. Its clips go with its rows. */
  listedAs?: string;
  split?: string;
  /** The video's version, and the job's epoch, when its clips were cut. */
  version: string;
  epoch: string;
  /** A hash of all that was asked of the video. It is absent while the files are being changed. */
  request?: string;
  /** By a hash of the epoch, the version and the range. */
  cuts: Record<string, Cut>;
  clips: HeldClip[];
  /** While the files are being changed, the clips that will be there. Each name has its old files or its new ones. */
  next?: HeldClip[];
  sums?: Sums['clipSums'];
  /** Set if it has clips whose rows and video are gone. */
  hasKept?: true;
  /** Set if it lacks clips that failed, or ones whose names another video has yet to give up. */
  lacks?: 'failed' | 'names';
}

export const holdingId = (identity: string, split?: string): string =>
  `v${shortHash(JSON.stringify([identity, split]))}${shortHash(identity)}`;

export class Holdings {
  private readonly records: ResultRecords<Holding>;
  private readonly epochs: ResultRecords<string>;

  constructor(job: Job) {
    this.records = new ResultRecords(recordsOf(job));
    this.epochs = new ResultRecords(recordsOf(job));
  }

  /** Each --overwrite starts an epoch. The clips of earlier ones are still the job's own, and do not count. */
  get epoch(): string {
    return this.epochs.find('epoch') ?? '';
  }

  startEpoch(): void {
    this.epochs.write('epoch', { result: randomUUID() }, true);
  }

  ids(): string[] {
    return this.records.names().filter((name) => /^v[\da-f]{24}$/.test(name));
  }

  read(id: string): Holding | undefined {
    return this.records.find(id, FORMAT);
  }

  store(id: string, result: Holding, publisher: Publisher): Promise<void> {
    return this.records.store(id, { version: FORMAT, result }, publisher);
  }

  remove(id: string): void {
    this.records.remove(id);
  }

  /** By split and stem, the video whose clip has that name. */
  owners(): Map<string, string> {
    const owners = new Map<string, string>();
    for (const id of this.ids()) {
      const { clips = [], next = [], split = '' } = this.read(id) ?? {};
      for (const { stem } of [...clips, ...next]) owners.set(`${split}/${stem}`, id);
    }
    return owners;
  }
}
