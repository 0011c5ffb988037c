// Progress in videos, for a job whose items are shards. One shard may take many minutes.
import type { Control } from '../io/control.js';
import { sumOf } from '../io/lists.js';
import type { Item } from '../job/types.js';
import type { ExtractKind } from './kind-types.js';

export class VideoProgress {
  private done = 0;
  private failed = 0;
  private readonly total: number | undefined;
  /** False if the videos are not known beforehand, or are done on other machines. */
  private readonly isCounting: boolean;

  constructor(
    private readonly kind: Pick<ExtractKind, 'countVideos'>,
    items: readonly Item[],
    executor: { at: string },
    private readonly control: Control,
  ) {
    const total = sumOf(items, (item) => kind.countVideos?.(item) ?? NaN);
    this.isCounting = !Number.isNaN(total) && executor.at !== 'slurm';
    this.total = executor.at === 'here' ? total : undefined;
  }

  /** Takes the place of the job's own count. */
  readonly onProgress: NonNullable<Control['onProgress']> = (progress) =>
    this.isCounting ? this.report() : this.control.onProgress?.(progress);

  private readonly addVideo = (isFailed: boolean): void => {
    this[isFailed ? 'failed' : 'done']++;
    if (this.isCounting) this.report();
  };

  readonly cache = { onVideo: this.addVideo };

  addEarlier(item: Item): void {
    this.done += this.kind.countVideos?.(item) ?? 0;
  }

  private report(): void {
    const { done, failed, total } = this;
    this.control.onProgress?.({ unit: 'videos', done, failed, total });
  }
}
