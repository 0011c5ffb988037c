// A dataset's mp4 files: reading one as the loader needs it, and writing a merged one.
import { closeSync, openSync, statSync } from 'node:fs';
import { yieldToEventLoop } from '../../io/concurrency.js';
import { badInput } from '../../io/faults.js';
import { copyRange, fileVersion, withFile } from '../../io/fs/files.js';
import { openRanges } from '../../io/bytes/ranges.js';
import { joinMp4 } from '../../video/container/mp4-join.js';
import { readTimeline, type Timeline } from '../../video/container/mp4-timeline.js';
import { type Clip, TOLERANCE_SECONDS, type VideoFile } from './dataset.js';

/** Throws unless frame n is shown at n / fps, which the loader takes for granted. */
export async function readVideoFile(path: string, fps: number): Promise<{ file: VideoFile; timeline: Timeline }> {
  const stats = statSync(path);
  const bytes = openRanges({ path });
  try {
    const timeline = await readTimeline(bytes);
    const { ticks, ticksPerSecond } = timeline;
    const frame = ticks.findIndex((tick, n) => Math.abs(tick / ticksPerSecond - n / fps) >= TOLERANCE_SECONDS);
    if (frame >= 0) {
      throw badInput(
        `frame ${frame} is at ${(ticks[frame] / ticksPerSecond).toFixed(6)} s, and the loader wants it at ${(frame / fps).toFixed(6)} s`,
      );
    }
    // Where a frame is not a whole number of ticks, the rounding of one piece and the next could add up.
    const isExact = Number.isInteger(ticksPerSecond / fps) || 1 / ticksPerSecond < TOLERANCE_SECONDS / 2;
    const joinKey = isExact ? timeline.joinKey : undefined;
    const file = {
      path,
      version: fileVersion(stats),
      bytes: stats.size,
      frames: ticks.length,
      ticksPerSecond,
      joinKey,
      ...(timeline.hidesFrames && { hidesFrames: true }),
    };
    return { file, timeline };
  } finally {
    bytes.close();
  }
}

/** The tick of a frame. Rounding the running total keeps errors from adding up. */
export const tickOf = (frame: number, { ticksPerSecond }: VideoFile, fps: number): number =>
  Math.round((frame * ticksPerSecond) / fps);

/** A file, or with `cut` a part of one, whose `frames` and `bytes` are then those of the part. */
export type VideoPiece = VideoFile & Pick<Clip, 'cut'>;

/** For after a video has been read. */
export function assertUnchanged({ path, version }: VideoFile): void {
  if (fileVersion(statSync(path)) !== version) throw new Error(`${path} changed during the run`);
}

/** One whole source is copied byte for byte. */
export async function writeVideoFile(
  target: string,
  { sources, fps }: { sources: VideoPiece[]; fps: number },
  signal: AbortSignal,
): Promise<void> {
  let frames = 0;
  const pieces = sources.map((file) => ({
    path: file.path,
    cut: file.cut,
    endTicks: tickOf((frames += file.frames), file, fps),
  }));
  const fd = openSync(target, 'w');
  try {
    if (sources.length > 1 || sources[0].cut) await joinMp4(pieces, fd, () => yieldToEventLoop(signal));
    else withFile(sources[0].path, (source) => copyRange(source, 0, sources[0].bytes, fd));
  } finally {
    closeSync(fd);
  }
  for (const source of sources) assertUnchanged(source);
}
