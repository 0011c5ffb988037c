// Sums up what was extracted.
import type { Control } from '../io/control.js';
import type { Failure, JobReport, Warning } from '../job/types.js';
import { loadAddon } from '../image/addon.js';
import type { VideoOutcome } from './workers/service.js';

interface ClipTotals {
  /** The clips in the output, whichever run wrote them, and those of them that repeat their last frame. */
  clips: number;
  padded: number;
  /** Clips that `short: 'drop'` left out. */
  dropped: number;
  droppedExamples: string[];
}

const MAX_EXAMPLES = 10;

/** What went into an archive from one video. */
export type Written = VideoOutcome & { clipSums?: ClipTotals };

/** What became of the videos of one shard. */
export interface GroupResult {
  videos: { source: string; result: VideoOutcome }[];
  skipped: Failure[];
}

interface FramesTotals {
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
  warnings: Warning[];
}

export type FramesSums = Omit<FramesTotals, 'encoder' | 'decoder'> & { clipSums?: ClipTotals };

/** What became of a stream or a shard of clips. Those have no bound, so this has sums in place of outcomes. */
export interface StreamResult {
  sums: FramesSums;
  /** The names of its folders, or the numbers of its shards. */
  parts: string[];
  /** How many of those an earlier run had made. */
  kept: number;
}

export type FramesReport = JobReport & FramesTotals;

export interface ClipsReport extends FramesReport, ClipTotals {
  /** The names that labels stand for, if we did the numbering. */
  classes: string[] | null;
  /** Rows of the manifest that `skipBadLines` left out. */
  badLines: { line: number; cause: string }[];
}

/** A warning that many videos share is shown for the first few. The report has them all. */
const NOTICES_PER_WARNING = 3;

export class FramesTally {
  readonly totals: FramesTotals;
  /** The videos that are in the output, from whichever run. */
  videos = 0;
  clipSums: ClipTotals | undefined;
  private readonly warned = new Map<string, number>();
  /** What a report gains if it counts the parts of each stream in place of the stream. */
  private readonly more = { total: 0, done: 0, alreadyDone: 0, failed: 0 };
  private readonly failedStreams = new Map<string, Failure[]>();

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

  get sums(): FramesSums {
    const { encoder: _, decoder: __, ...sums } = this.totals;
    return { ...sums, clipSums: this.clipSums };
  }

  addGroup({ videos, skipped }: GroupResult, isEarlier: boolean): void {
    for (const { source, result } of videos) this.add(source, result, isEarlier);
    for (const failure of skipped) this.skip(failure);
  }

  add(source: string, video: Written, isEarlier: boolean): void {
    const { bytes, sourceFrames, decodedFrames, damage, adopted, clipSums } = video;
    const none = { frames: 0, bytes: 0, sourceFrames: 0, decodedFrames: 0, adopted: 1, warnings: [] };
    const warnings = video.warnings.map((message) => ({ source, message }));
    const work = adopted
      ? none
      : { frames: video.frames.length, bytes, sourceFrames, decodedFrames, adopted: 0, warnings };
    this.videos++;
    this.addSums({ ...work, clipSums, damaged: damage ? [{ source, cause: damage }] : [], skipped: [] }, isEarlier);
  }

  /** With `failures`, its item has failed. */
  addStream(source: string, { sums, parts, kept }: StreamResult, isEarlier: boolean, failures: Failure[] = []): void {
    const { more } = this;
    this.videos += parts.length;
    this.addSums(sums, isEarlier);
    more.total += parts.length + failures.length - 1;
    more.done += parts.length - Number(failures.length === 0);
    more.alreadyDone += isEarlier ? parts.length - 1 : kept;
    if (failures.length === 0) return;
    more.failed += failures.length - 1;
    this.failedStreams.set(source, [...(this.failedStreams.get(source) ?? []), ...failures]);
  }

  /** The report of the command, from that of its job. */
  report(job: JobReport): FramesReport {
    const items = { ...job.items };
    for (const name of ['total', 'done', 'alreadyDone', 'failed'] as const) items[name] += this.more[name];
    const failures = job.failures.flatMap((failure) => this.failedStreams.get(failure.source)?.splice(0) ?? [failure]);
    return { ...job, items, failures, ...this.totals };
  }

  private addSums(sums: FramesSums, isEarlier: boolean): void {
    const { totals } = this;
    for (const failure of sums.skipped) this.skip(failure);
    for (const failure of sums.damaged) {
      totals.damaged.push(failure);
      this.control.onNotice?.(`damaged, kept in part: ${failure.source}: ${failure.cause}`);
    }
    if (sums.clipSums) {
      const own = (this.clipSums ??= { clips: 0, padded: 0, dropped: 0, droppedExamples: [] });
      for (const name of ['clips', 'padded', 'dropped'] as const) own[name] += sums.clipSums[name];
      own.droppedExamples.push(...sums.clipSums.droppedExamples.slice(0, MAX_EXAMPLES - own.droppedExamples.length));
    }
    if (isEarlier) return;
    for (const name of ['frames', 'bytes', 'sourceFrames', 'decodedFrames', 'adopted'] as const)
      totals[name] += sums[name];
    for (const { source, message } of sums.warnings) {
      totals.warnings.push({ source, message });
      const count = (this.warned.get(message) ?? 0) + 1;
      this.warned.set(message, count);
      const more = count === NOTICES_PER_WARNING ? ' (further videos like it are listed only by --json)' : '';
      if (count <= NOTICES_PER_WARNING) this.control.onNotice?.(`warning: ${source}: ${message}${more}`);
    }
  }
}
