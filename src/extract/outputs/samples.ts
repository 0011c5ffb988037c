// Frames or clips as WebDataset samples, in the order of their videos.
import { mapAhead } from '../../io/concurrency.js';
import { RefusedError } from '../../io/errors.js';
import { badInput, concerning, faultOf } from '../../io/faults.js';
import { explainFull, type TempFolder } from '../../io/fs/temp-folder.js';
import { groupBy, sumOf } from '../../io/lists.js';
import { assertUnchanged } from '../../job/run/task.js';
import { countRepeats, type PlannedClip } from '../../video/select/clips.js';
import type { Held } from './contents.js';
import { bytesOfClips, type Spooled } from './layout.js';
import { describeClash, TakenNames } from '../sources/naming.js';
import type { Gathered } from '../workers/archive-writers.js';
import type { FramesPool } from '../workers/pool.js';
import type { Tally, Written } from '../report.js';
import type { VideoOutcome } from '../workers/service.js';
import { type ExtractSettings, productOf } from '../settings.js';
import { markStreamed } from '../captions/empty-captions.js';
import { readAnnotation, watchMetaTypes } from '../captions/sidecars.js';
import { removeSpools } from '../workers/spool.js';
import type { FetchedVideo } from '../sources/stream.js';
import { type Annotation, describeRow, isStream, versionOfVideo, type Video } from '../sources/video.js';

/** One video's images in a spool, or why there are none. */
export interface Extracted extends Pick<FetchedVideo, 'error' | 'isStreamFailure'> {
  video: Video;
  /** The files that hold the images, end to end. */
  spool: string[];
  /** The files to remove when the next video is asked for. Whoever needs them longer takes them out of this list. */
  leftovers: string[];
  outcome?: VideoOutcome;
  annotation?: Annotation;
  /** Set if the images come from an older shard. */
  copied?: Held;
}

export interface Extracting {
  pool: FramesPool;
  temp: TempFolder;
  settings: ExtractSettings;
  onAnnotation: ReturnType<typeof watchMetaTypes>;
  /** Whether to extract the video that has this place in the order. Default: all. */
  isWanted?: (place: number) => boolean;
}

/** Each video is extracted whole first, so a failed one puts nothing in the archive. Its spool lasts until the next is asked for. */
export async function* extractInOrder(videos: readonly Video[], run: Extracting): AsyncGenerator<Extracted> {
  const { pool, temp, settings } = run;
  const prefetcher = pool.openPrefetcher(temp.newFile());
  const names = videos.some(isStream) ? new TakenNames() : undefined;
  let place = 0;
  const extract = async (fetched: FetchedVideo): Promise<Extracted> => {
    const { video, isStreamFailure } = fetched;
    const scratch = temp.newFile();
    const extracted = { video, isStreamFailure, spool: [scratch], leftovers: [scratch] };
    const clash = fetched.error ? undefined : names?.take(video);
    try {
      if (run.isWanted?.(place++) === false && !isStreamFailure) return extracted;
      if (clash) throw badInput(describeClash(clash, settings.keepTree));
      // The job's own check comes only once a shard is published, and a single archive is no job.
      const { laterSpools = [], ...outcome } = await pool
        .extract(fetched, { scratch, makes: 'spool' }, prefetcher.signal)
        .finally(async () => fetched.copy ?? fetched.error ?? assertUnchanged(video, await versionOfVideo(video)));
      for (const files of [extracted.spool, extracted.leftovers]) files.push(...laterSpools);
      return { ...extracted, outcome, annotation: await readAnnotation(video) };
    } catch (error) {
      return { ...extracted, error: explainFull(error, temp.parent) };
    } finally {
      fetched.copy?.release();
    }
  };
  const fetching = prefetcher.fetchInOrder(videos, temp.parent);
  const all = mapAhead(fetching, 3 * pool.workers, extract, prefetcher.stop);
  try {
    for await (const extracted of names && productOf(settings).takesSidecars ? markStreamed(all, videos) : all) {
      if (extracted.annotation) run.onAnnotation(extracted.video, extracted.annotation);
      yield extracted;
      // The writer has read any large member by now, since it finishes a batch before it asks for the next.
      removeSpools(extracted.leftovers);
    }
  } finally {
    await prefetcher.close();
  }
}

export interface Gathering extends Pick<Extracting, 'settings'> {
  skipsFailures: boolean;
  signal: AbortSignal | undefined;
  tally: Tally;
  /** Called once for each video, with nothing if it failed. */
  onCounted?: (written?: { from: Extracted; result: Written }) => void;
  /** With this, an input's failure goes here, and the other videos are still tried. */
  failures?: Error[];
}

function failOrSkip(source: string, error: unknown, run: Gathering): void {
  const { blame, message: cause, isTransient } = faultOf(error);
  if (error instanceof RefusedError) throw error;
  if (blame === 'input' && run.skipsFailures) run.tally.skip({ source, cause, ...(isTransient && { isTransient }) });
  else if (blame === 'input' && run.failures) run.failures.push(concerning(source, error));
  else throw concerning(source, error);
}

export function sourceOfRange(video: Video, range: number): string {
  const listed = video.clips?.[range];
  return listed?.row === undefined ? video.source : `${video.source} (${describeRow(listed.row, listed.manifest)})`;
}

export function clipSumsOf(
  clips: readonly PlannedClip[],
  { video, annotation, isSilent }: { video: Video; annotation: Annotation } & Pick<VideoOutcome, 'isSilent'>,
  settings: ExtractSettings,
): NonNullable<Written['clipSums']> {
  const made = clips.filter(({ frames }) => frames.length > 0);
  const dropped = clips.filter(({ frames, problem }) => frames.length === 0 && !problem);
  const captions = made.map(({ range }) => (video.clips?.[range] ?? annotation).caption);
  const countLeftOut = (why: PlannedClip['leftOut']): number => dropped.filter(({ leftOut }) => leftOut === why).length;
  const { buckets: sizes, frameCounts } = 'short' in settings ? settings : {};
  const buckets = groupBy((sizes ?? frameCounts) ? made : [], ({ file, frames }) =>
    [...(sizes ? [file!.width, file!.height] : []), ...(frameCounts ? [frames.length] : [])].join('x'),
  );
  return {
    emptyCaptions: captions.filter((caption) => caption?.trim() === '').length,
    repeatedFrames: sumOf(made, countRepeats),
    clips: made.length,
    padded: made.filter(({ isPadded }) => isPadded).length,
    dropped: countLeftOut(undefined),
    droppedExamples: dropped.slice(0, 1).map(({ range, start }) => `${sourceOfRange(video, range)} at ${start} s`),
    tooSmall: countLeftOut('small'),
    tooSlow: countLeftOut('slow'),
    withoutSound: isSilent ? made.length : 0,
    copiedFrames: sumOf(made, ({ file }) => file?.copiedFrames ?? 0),
    buckets: Object.fromEntries([...buckets].map(([name, own]) => [name, own.length])),
  };
}

/** Gives the videos that have samples, and counts all. A clip that cannot be made fails by itself, and the others stand. */
export async function* gather(videos: AsyncIterable<Extracted>, run: Gathering): AsyncGenerator<Gathered> {
  const { kind, takesSidecars } = productOf(run.settings);
  for await (const extracted of videos) {
    const { video, spool, leftovers, outcome, error, copied } = extracted;
    run.signal?.throwIfAborted();
    if (!outcome || !extracted.annotation) {
      failOrSkip(video.source, error, run);
      run.onCounted?.();
      continue;
    }
    const { sizes, clips = [], ...taken } = outcome;
    for (const { range, problem } of clips)
      if (problem) failOrSkip(sourceOfRange(video, range), badInput(problem), run);
    const made = kind === 'clips' ? clips.filter(({ frames }) => frames.length > 0) : undefined;
    const annotation = {
      ...extracted.annotation,
      caption: extracted.annotation.caption ?? (video.getsEmptyCaption && ''),
    };
    const spooled: Spooled = {
      video: { id: video.id, source: video.source, clips: video.clips },
      outcome: { ...taken, clips: made },
      annotation,
      spool,
      sizes: sizes!,
    };
    const result: Written = taken;
    const samples = (made ?? taken.frames).length;
    if (made) {
      result.frames = made.flatMap(({ frames }) => frames);
      result.bytes = bytesOfClips(spooled);
      result.clipSums = clipSumsOf(clips, { video, annotation, isSilent: taken.isSilent }, run.settings);
    }
    if (made ?? takesSidecars) {
      const hasText = (range?: number): boolean => (video.clips?.[range!] ?? annotation).caption !== undefined;
      const withText = made ? made.filter(({ range }) => hasText(range)).length : hasText() ? samples : 0;
      result.textSums = { withText, withoutText: samples - withText };
    }
    if (samples > 0) yield { spooled, leftovers, bytes: made ? result.bytes : sumOf(sizes!, (size) => size) };
    run.tally.addVideo(video.source, result, copied !== undefined);
    run.onCounted?.({ from: extracted, result });
  }
}
