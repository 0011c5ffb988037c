// Progress in videos, which are gone through twice: for their shots, and then to cut those.
import type { Control } from '../../io/control.js';
import type { Item } from '../../job/types.js';
import type { ExtractKind } from '../kind-types.js';
import { isCut, isLook } from './view.js';

export class ShotsProgress {
  private searched = 0;
  private done = 0;
  private failed = 0;

  constructor(
    private readonly videos: number,
    private readonly cutting: Pick<ExtractKind, 'countVideos'>,
    private readonly executor: { at: string },
    private readonly control: Control,
  ) {}

  readonly onProgress: NonNullable<Control['onProgress']> = (progress) =>
    this.executor.at === 'slurm' ? this.control.onProgress?.(progress) : this.report();

  readonly cache = {
    onLooked: (): void => {
      this.searched++;
      this.report();
    },
    onVideo: (isFailed: boolean): void => {
      this[isFailed ? 'failed' : 'done']++;
      this.report();
    },
  };

  addEarlier(item: Item): void {
    if (isLook(item)) this.searched++;
    else if (isCut(item)) this.done += this.cutting.countVideos?.(item) ?? 0;
  }

  private report(): void {
    const { videos, searched, done, failed } = this;
    // The videos that are gone are counted too, once their clips have been copied.
    const total = this.executor.at === 'here' ? Math.max(videos, done + failed) : undefined;
    const isSearching = searched < videos && done + failed === 0;
    this.control.onProgress?.(
      isSearching
        ? { unit: 'videos searched', done: searched, failed: 0, total }
        : { unit: 'videos', done, failed, total },
    );
  }
}
