// Checks a video against what info.json and the episode rows say of it.
import { groupBy, sumOf } from '../../io/lists.js';
import { withRanges } from '../../io/bytes/ranges.js';
import { findCuts } from '../../video/container/mp4-cuts.js';
import type { Timeline } from '../../video/container/mp4-timeline.js';
import { type Clip, isFindable, TOLERANCE_SECONDS } from '../format/dataset.js';
import type { EpisodeRow, Reading } from '../format/episode-rows.js';
import { cameraInfo } from '../format/features.js';
import type { Report } from './findings.js';
import { type Feature, isV2, keysOfType } from '../format/info.js';
import { readVideoFile } from '../format/video-file.js';

const CODECS: Record<string, string | undefined> = {
  av01: 'av1',
  avc1: 'h264',
  avc3: 'h264',
  hvc1: 'hevc',
  hev1: 'hevc',
};

/** The cameras whose first video has been looked at. */
const seen = new WeakSet<Feature>();

/** A camera's shape may have the channels first or last, depending on its writer. */
function checkShape({ width, height }: Timeline, feature: Feature, report: Report): void {
  const { shape } = feature;
  const at = shape[0] <= 4 ? 1 : 0;
  if (shape.length !== 3 || (shape[at] === height && shape[at + 1] === width)) return;
  report('warning', `it is ${width}x${height}, and info.json gives it the shape [${shape.join(', ')}]`);
  feature.shape = shape.toSpliced(at, 2, height, width);
}

/** The first video fills in what info.json leaves out, so that all other videos, and all other inputs, must match it. */
function checkStream(timeline: Timeline, fps: number, feature: Feature, report: Report): void {
  const { width, height, format, hasSound } = timeline;
  const declared = cameraInfo(feature);
  const real = { 'video.width': width, 'video.height': height, 'video.codec': CODECS[format] };
  const mend = (name: string, value: unknown): void => void (feature.info = { ...feature.info, [name]: value });
  const differs = (name: string, value: unknown): string =>
    `its ${name} is ${String(value)}, and info.json says ${String(declared[name])}`;
  for (const [name, value] of Object.entries(real)) {
    const stated = declared[name];
    if (value === undefined || value === stated) continue;
    const isComparable = typeof stated === 'number' || Object.values(CODECS).includes(stated as string);
    const isMendable = name === 'video.codec' && !seen.has(feature);
    if (isComparable) report(isMendable ? 'warning' : 'error', differs(name, value));
    if (!isComparable || isMendable) mend(name, value);
  }
  if (seen.has(feature)) return;
  seen.add(feature);
  checkShape(timeline, feature, report);
  for (const [name, value] of Object.entries({ 'video.fps': fps, has_audio: hasSound })) {
    if (!(Math.abs(Number(declared[name]) - Number(value)) >= 1)) continue;
    report('warning', differs(name, value));
    mend(name, value);
  }
}

/**
 * A kept episode must not have the frames of an unwanted one. That one's times count only if they fit its length, since
 * otherwise they are the damage.
 */
export function checkApart(
  rows: readonly EpisodeRow[],
  unwanted: ReadonlySet<number>,
  { info, findings }: Reading,
): void {
  for (const camera of keysOfType(info, 'video')) {
    const spans = rows.flatMap(
      ({
        index,
        length,
        clips: {
          [camera]: { path, fromSeconds, toSeconds },
        },
      }) => {
        const [from, to] = [fromSeconds, toSeconds].map((seconds) => Math.round(seconds * info.fps));
        return unwanted.has(index) && to - from !== length ? [] : [{ index, path, from, to: from + length }];
      },
    );
    for (const [path, own] of groupBy(spans, (span) => span.path)) {
      let [last, ...later] = own.sort((a, b) => a.from - b.from);
      for (const span of later) {
        if (span.from < last.to && unwanted.has(span.index) !== unwanted.has(last.index))
          findings.add('error', path, `episodes ${last.index} and ${span.index} claim the same frames`);
        if (span.to > last.to) last = span;
      }
    }
  }
}

/** `episodes` are those that name the file for this camera. Gives the clip of each. */
export async function checkVideoFile(
  path: string,
  camera: string,
  episodes: readonly EpisodeRow[],
  { info, findings }: Reading,
  isSelected: boolean,
): Promise<Clip[]> {
  const report: Report = (severity, message) => findings.add(severity, path, message);
  const { fps, features } = info;
  const { file, timeline } = await readVideoFile(path, fps);
  checkStream(timeline, fps, features[camera], report);
  if (timeline.hasOpenGop)
    findings.add(
      'note',
      path,
      'it has open GOPs, in which torchcodec can give wrong frames under shuffled reads; use video_backend="pyav"',
      { code: 'passed-on' },
    );
  const spans = episodes.map(({ clips, length }): [number, number] => {
    const first = Math.round(clips[camera].fromSeconds * fps);
    return [first, first + length];
  });
  const startOf = ({ clips }: EpisodeRow): number => clips[camera].fromSeconds;
  let end = 0;
  for (const { index, length, clips } of episodes.toSorted((a, b) => startOf(a) - startOf(b))) {
    const { fromSeconds, toSeconds } = clips[camera];
    const first = Math.round(fromSeconds * fps);
    const span = Math.round((toSeconds - fromSeconds) * fps);
    if (!(first >= 0 && Math.abs(fromSeconds - first / fps) < TOLERANCE_SECONDS))
      report('error', `episode ${index} starts at ${fromSeconds} s, where there is no frame`);
    else if (first + length > file.frames)
      report('error', `it is too short: it has ${file.frames} frames, and episode ${index} needs ${first + length}`);
    else if (first < end) report('error', `episode ${index} starts at frame ${first}, inside the episode before it`);
    else if (span !== length)
      report('warning', `episode ${index} has ${length} rows, and its timestamps span ${span} frames`);
    else if (!isFindable(first, length, fps))
      report('warning', `episode ${index} is so far in that the loader's float32 times miss some of its frames`);
    end = first + length;
  }
  const used = sumOf(episodes, ({ length }) => length);
  if (used < file.frames)
    findings.add('note', path, `${file.frames - used} of its frames belong to no episode`, {
      code: isV2(info) ? 'passed-on' : undefined,
    });
  const needsCuts = isSelected || spans.some(([first, after]) => !isFindable(first, after - first, fps));
  const cuts = needsCuts && file.joinKey !== undefined ? withRanges({ path }, (bytes) => findCuts(bytes, spans)) : [];
  return episodes.map(({ clips }, i) => ({ file, fromSeconds: clips[camera].fromSeconds, cut: cuts[i] }));
}
