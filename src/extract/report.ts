// Adds up what was extracted.
import { withoutRepeatedPath } from '../io/errors.js';
import { loadAddon } from '../image/addon.js';
import type { Control } from '../io/control.js';
import { sortedBySource } from '../job/run/report.js';
import type { Failure, JobReport, Warning } from '../job/types.js';
import type { WrittenShard } from '../tar/output/written.js';
import type { VideoOutcome } from './workers/service.js';

interface ClipTotals {
  /** The clips in the output, whichever run wrote them, and those of them that repeat their last frame. */
  clips: number;
  padded: number;
  /** Clips that were left out as too short. */
  dropped: number;
  /** Of all that were left out. */
  droppedExamples: string[];
  /** Clips whose `txt` is empty. */
  emptyCaptions: number;
  /** Frames that are the one before them again, padding included. */
  repeatedFrames: number;
  /** MP4 clips that were left out, besides `dropped`: smaller than their bucket, or with too few frames a second. */
  tooSmall: number;
  tooSlow: number;
  /** Clips whose video has no sound, where that was wanted. */
  withoutSound: number;
  /** Frames of the MP4 clips of this run that were not encoded again. */
  copiedFrames: number;
  /** With `buckets` or `frameCounts`, the number of clips of each size and length, such as `832x480x81`. */
  buckets: Record<string, number>;
}

/** The samples that have a `txt`, and those that have none. */
export interface TextSums {
  withText: number;
  withoutText: number;
}

/** A result that a release stored lacks some counts. */
const CLIP_COUNTS = [
  'clips',
  'padded',
  'dropped',
  'emptyCaptions',
  'repeatedFrames',
  'tooSmall',
  'tooSlow',
  'withoutSound',
] as const;

interface FrameTotals {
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

export interface FramesReport extends JobReport, FrameTotals {
  encoder: 'native' | 'sharp';
  /** Null for a submission, since each node chooses its own. */
  decoder: 'libav' | 'ffmpeg' | null;
  /** Null without a shuffle. */
  seed: number | null;
  /** With `shuffle` or `maxSize`, the numbered shards once all are written. `items` then counts groups of videos. */
  shards?: WrittenShard[];
}

/** Of the videos that are there now, whichever run looked at them. */
export interface ShotCounts {
  found: number;
  /** Those that `minSeconds` left out. The rest are `chosen`, or among the report's `filteredRows`. */
  belowMinSeconds: number;
  /** Those that repeat another, whether they are chosen or not. */
  duplicates: number;
  chosen: number;
  /** The sound videos of which no shot was chosen. */
  videosWithoutClips: number;
}

export interface ClipsReport extends FramesReport, ClipTotals {
  /** The names that labels stand for, if we did the numbering. */
  classes: string[] | null;
  /** The rows that `skipBadLines` left out. Each names its `manifest` if there are several. */
  badLines: { line: number; cause: string; manifest?: string }[];
  /** The flags that `for` stood for. */
  presetFlags: string | null;
  /** The rows of a manifest, or the shots, that `where` left out. */
  filteredRows: number;
  /** Null without `shots`, or while their table is not made. `table` has them all, unless the output is a single archive. */
  shots: (ShotCounts & { table: string | null }) | null;
}

/** `isTransient` is set if its cause may pass, so that the next run tries it again. */
type Skip = Failure & { isTransient?: boolean };

export type Sums = Omit<FrameTotals, 'skipped'> & { skipped: Skip[]; clipSums?: ClipTotals; textSums?: TextSums };

/** What one item of a job has made: a video's folder, a shard, or all those of a stream. */
export interface ItemResult {
  sums: Sums;
  /** The names of its folders, or the numbers of its shards. */
  parts: string[];
  /** How many of the parts an earlier run had made. */
  kept: number;
  /** The version in its shard's record, if that does not follow from the item's. */
  version?: string;
  /** How many items the report counts in its place. Default: one for each part. */
  count?: number;
  /** For people who read the journal: the frames that each video of a shard of frames gave. */
  videos?: { source: string; result: VideoOutcome }[];
}

/** What went into the output from one video. */
export type Written = VideoOutcome & Pick<Sums, 'clipSums' | 'textSums'>;

const MAX_EXAMPLES = 10;
/** A warning that many videos share is shown for the first few. The report has them all. */
const NOTICES_PER_WARNING = 3;

export const encoderFor = (format: string): FramesReport['encoder'] =>
  format === 'jpg' && loadAddon().addon ? 'native' : 'sharp';

export const noClips = (): ClipTotals => ({
  clips: 0,
  padded: 0,
  dropped: 0,
  droppedExamples: [],
  emptyCaptions: 0,
  repeatedFrames: 0,
  tooSmall: 0,
  tooSlow: 0,
  withoutSound: 0,
  copiedFrames: 0,
  buckets: {},
});

/** For a message that stands in for the report. It is empty if the clips were only too short. */
export function whyDropped({ clipSums: { dropped, tooSmall, tooSlow } = noClips() }: Sums): string {
  const causes = [
    tooSmall > 0 && `${tooSmall} smaller than their bucket, which --enlarge keeps`,
    tooSlow > 0 && `${tooSlow} with too few frames a second for --fps`,
  ].filter(Boolean);
  return causes.length === 0 ? '' : `: ${[...causes, ...(dropped > 0 ? [`${dropped} too short`] : [])].join('; ')}`;
}

const noSums = (): Sums => ({
  frames: 0,
  bytes: 0,
  sourceFrames: 0,
  decodedFrames: 0,
  adopted: 0,
  damaged: [],
  skipped: [],
  warnings: [],
});

export function sumsOfVideo(source: string, video: Written): Sums {
  const { bytes, sourceFrames, decodedFrames, damage, clipSums, textSums } = video;
  const damaged = damage ? [{ source, cause: damage }] : [];
  if (video.adopted) return { ...noSums(), adopted: 1, damaged };
  const warnings = video.warnings.map((message) => ({ source, message }));
  const frames = video.frames.length;
  return { ...noSums(), frames, bytes, sourceFrames, decodedFrames, damaged, warnings, clipSums, textSums };
}

export class Tally {
  readonly sums = noSums();
  /** How many videos, or shards of them, are in the output, from whichever run. */
  made = 0;
  private readonly warned = new Map<string, number>();
  /** What to add to the job's counts, so that the report counts each item's parts in its place. */
  private readonly more = { total: 0, done: 0, alreadyDone: 0, failed: 0 };
  /** By the source of a failed item, the failures of its parts. */
  private readonly failedParts = new Map<string, Failure[]>();

  /** Without a `control`, it gives no notices. */
  constructor(private readonly control: Control = {}) {}

  skip(failure: Skip): void {
    this.sums.skipped.push(failure);
    this.control.onNotice?.(withoutRepeatedPath(`left out: ${failure.source}: ${failure.cause}`));
  }

  addVideo(source: string, video: Written, isEarlier = false): void {
    this.made++;
    this.add(sumsOfVideo(source, video), isEarlier);
  }

  /** With `failures`, the item has failed, and `result` is what it did finish. */
  addItem(source: string, result: ItemResult, isEarlier: boolean, failures: Failure[] = []): void {
    const { sums, parts, kept, count = parts.length } = result;
    const { more } = this;
    this.made += parts.length;
    this.add(sums, isEarlier);
    more.total += count + failures.length - 1;
    more.done += count - Number(failures.length === 0);
    more.alreadyDone += isEarlier ? count - 1 : kept;
    if (failures.length === 0) return;
    more.failed += failures.length - 1;
    this.failedParts.set(source, [...(this.failedParts.get(source) ?? []), ...failures]);
  }

  /** The report of the command, from that of its job. */
  report(job: JobReport): JobReport & FrameTotals {
    const items = { ...job.items };
    for (const name of ['total', 'done', 'alreadyDone', 'failed'] as const) items[name] += this.more[name];
    const failures = job.failures.flatMap((failure) => this.failedParts.get(failure.source)?.splice(0) ?? [failure]);
    const { clipSums: _clips, textSums: _texts, ...totals } = this.sums;
    return {
      ...job,
      items,
      failures: sortedBySource(failures),
      ...totals,
      damaged: sortedBySource(totals.damaged),
      skipped: sortedBySource(totals.skipped).map(({ source, cause }) => ({ source, cause })),
      warnings: sortedBySource(totals.warnings),
    };
  }

  /** Of an earlier run's sums, only what describes the output counts, and not the work. */
  private add(sums: Sums, isEarlier: boolean): void {
    const totals = this.sums;
    for (const failure of sums.skipped) this.skip(failure);
    for (const failure of sums.damaged) {
      totals.damaged.push(failure);
      this.control.onNotice?.(`damaged, kept in part: ${failure.source}: ${failure.cause}`);
    }
    if (sums.clipSums) {
      const own = (totals.clipSums ??= noClips());
      for (const name of CLIP_COUNTS) own[name] += sums.clipSums[name] ?? 0;
      if (!isEarlier) own.copiedFrames += sums.clipSums.copiedFrames ?? 0;
      for (const [name, clips] of Object.entries(sums.clipSums.buckets ?? {}))
        own.buckets[name] = (own.buckets[name] ?? 0) + clips;
      own.droppedExamples.push(...sums.clipSums.droppedExamples.slice(0, MAX_EXAMPLES - own.droppedExamples.length));
    }
    if (sums.textSums) {
      const own = (totals.textSums ??= { withText: 0, withoutText: 0 });
      own.withText += sums.textSums.withText;
      own.withoutText += sums.textSums.withoutText;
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
