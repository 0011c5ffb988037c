// Holds a video to what info.json and the episode rows say of it.
import { withRanges } from '../io/ranges.js';
import { findCuts } from '../video/container/mp4-cuts.js';
import type { Timeline } from '../video/container/mp4-timeline.js';
import { type Clip, isFindable, TOLERANCE_SECONDS } from './dataset.js';
import type { EpisodeRow, Reading } from './episode-rows.js';
import { cameraInfo } from './features.js';
import type { Severity } from './findings.js';
import type { Feature } from './info.js';
import { readVideoFile } from './video-file.js';

const CODECS: Record<string, string | undefined> = {
  av01: 'av1',
  avc1: 'h264',
  avc3: 'h264',
  hvc1: 'hevc',
  hev1: 'hevc',
};

type Report = (severity: Severity, message: string) => void;

/** The cameras whose first video has been looked at. */
const seen = new WeakSet<Feature>();

/** The first video fills in what info.json leaves out, so that all others, and all other inputs, are held to it. */
function checkStream({ width, height, format }: Timeline, feature: Feature, report: Report): void {
  const declared = cameraInfo(feature);
  const real = { 'video.width': width, 'video.height': height, 'video.codec': CODECS[format] };
  for (const [name, value] of Object.entries(real)) {
    const stated = declared[name];
    if (value === undefined || value === stated) continue;
    const isComparable = typeof stated === 'number' || Object.values(CODECS).includes(stated as string);
    const isMendable = name === 'video.codec' && !seen.has(feature);
    if (isComparable)
      report(isMendable ? 'warning' : 'error', `its ${name} is ${value}, and info.json says ${stated as string}`);
    if (!isComparable || isMendable) feature.info = { ...feature.info, [name]: value };
  }
  seen.add(feature);
}

/** `episodes` are those that name the file for this camera. Gives the clip of each. */
export async function checkVideoFile(
  path: string,
  camera: string,
  episodes: readonly EpisodeRow[],
  { info: { fps, features }, findings }: Reading,
  isSelected: boolean,
): Promise<Clip[]> {
  const report: Report = (severity, message) => findings.add(severity, path, message);
  const { file, timeline } = await readVideoFile(path, fps);
  checkStream(timeline, features[camera], report);
  let end = 0;
  let used = 0;
  for (const { index, length, clips } of episodes.toSorted(
    (a, b) => a.clips[camera].fromSeconds - b.clips[camera].fromSeconds,
  )) {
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
    used = used + length;
  }
  if (used < file.frames) report('note', `${file.frames - used} of its frames belong to no episode`);
  const spans = episodes.map(({ clips, length }): [number, number] => {
    const first = Math.round(clips[camera].fromSeconds * fps);
    return [first, first + length];
  });
  const needsCuts = isSelected || spans.some(([first, after]) => !isFindable(first, after - first, fps));
  const cuts = needsCuts && file.joinKey !== undefined ? withRanges({ path }, (bytes) => findCuts(bytes, spans)) : [];
  return episodes.map(({ clips }, i) => ({ file, fromSeconds: clips[camera].fromSeconds, cut: cuts[i] }));
}
