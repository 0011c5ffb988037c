// Sums up what was extracted.
import type { Control } from '../io/control.js';
import type { Failure, JobReport } from '../job/types.js';
import { loadAddon } from '../video/addon.js';
import type { VideoOutcome } from './service.js';

/** What became of the videos of one shard. */
export interface GroupResult {
  videos: { source: string; result: VideoOutcome }[];
  skipped: Failure[];
}

export interface FramesTotals {
  encoder: 'native' | 'sharp';
  /** Null for a submission, since each node chooses its own. */
  decoder: 'libav' | 'ffmpeg' | null;
  /** Images that this run wrote, and their bytes. */
  frames: number;
  bytes: number;
  /** The frames of the videos that this run extracted, and how many of those had to be decoded. */
  sourceFrames: number;
  decodedFrames: number;
  /** Existing folders that this run kept. */
  adopted: number;
  /** Videos of which only a part is in the output, whichever run wrote them. */
  damaged: Failure[];
  /** Videos that `onError: 'skip'` left out of an archive. */
  skipped: Failure[];
  warnings: { source: string; message: string }[];
}

export type FramesReport = JobReport & FramesTotals;

/** A warning that many videos share is shown for the first few. The report has them all. */
const NOTICES_PER_WARNING = 3;

export class FramesTally {
  readonly totals: FramesTotals;
  private readonly warned = new Map<string, number>();

  constructor(
    format: string,
    private readonly control: Control,
  ) {
    const encoder = format === 'jpg' && loadAddon().addon ? 'native' : 'sharp';
    this.totals = {
      encoder,
      decoder: null,
      frames: 0,
      bytes: 0,
      sourceFrames: 0,
      decodedFrames: 0,
      adopted: 0,
      damaged: [],
      skipped: [],
      warnings: [],
    };
  }

  skip(failure: Failure): void {
    this.totals.skipped.push(failure);
    this.control.onNotice?.(`left out: ${failure.source}: ${failure.cause}`);
  }

  addGroup({ videos, skipped }: GroupResult, isEarlier: boolean): void {
    for (const { source, result } of videos) this.add(source, result, isEarlier);
    for (const failure of skipped) this.skip(failure);
  }

  add(source: string, video: VideoOutcome, isEarlier: boolean): void {
    const { totals } = this;
    if (video.damage) {
      totals.damaged.push({ source, cause: video.damage });
      this.control.onNotice?.(`damaged, kept in part: ${source}: ${video.damage}`);
    }
    if (isEarlier) return;
    if (video.adopted) {
      totals.adopted++;
      return;
    }
    totals.frames += video.frames.length;
    totals.bytes += video.bytes;
    totals.sourceFrames += video.sourceFrames;
    totals.decodedFrames += video.decodedFrames;
    for (const message of video.warnings) {
      totals.warnings.push({ source, message });
      const count = (this.warned.get(message) ?? 0) + 1;
      this.warned.set(message, count);
      const more = count === NOTICES_PER_WARNING ? ' (further videos like it are listed only by --json)' : '';
      if (count <= NOTICES_PER_WARNING) this.control.onNotice?.(`warning: ${source}: ${message}${more}`);
    }
  }
}
