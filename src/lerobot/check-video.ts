// Holds a video to what info.json and the episode rows say of it.
import { isFindable, TOLERANCE_SECONDS, type VideoFile } from './dataset.js';
import type { EpisodeRow } from './episode-rows.js';
import { cameraInfo } from './features.js';
import type { Findings, Severity } from './findings.js';
import type { Info } from './info.js';
import { readVideoFile } from './video-file.js';

const CODECS: Record<string, string | undefined> = {
  av01: 'av1',
  avc1: 'h264',
  avc3: 'h264',
  hvc1: 'hevc',
  hev1: 'hevc',
};

/** `episodes` are those that name the file for this camera. */
export async function checkVideoFile(
  path: string,
  camera: string,
  episodes: readonly EpisodeRow[],
  { fps, features }: Info,
  findings: Findings,
): Promise<VideoFile> {
  const report = (severity: Severity, message: string): void => findings.add(severity, path, message);
  const { file, timeline } = await readVideoFile(path, fps);
  const declared = cameraInfo(features[camera]);
  const real = {
    'video.width': timeline.width,
    'video.height': timeline.height,
    'video.codec': CODECS[timeline.format],
  };
  for (const [name, value] of Object.entries(real)) {
    const stated = declared[name];
    const isComparable = typeof stated === 'number' || Object.values(CODECS).includes(stated as string);
    if (isComparable && value !== undefined && value !== stated)
      report('error', `its ${name} is ${value}, and info.json says ${stated as string}`);
  }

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
  return file;
}
