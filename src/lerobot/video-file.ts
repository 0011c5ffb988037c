// A dataset's mp4 files: reading one as the loader needs it, and writing a merged one.
import { closeSync, fstatSync, openSync, statSync } from 'node:fs';
import { breathe } from '../io/concurrency.js';
import { copyRange, fileStamp, withFile } from '../io/files.js';
import { joinMp4 } from '../video/container/mp4-join.js';
import { readTimeline, type Timeline } from '../video/container/mp4-timeline.js';
import { TOLERANCE_SECONDS, type VideoFile } from './dataset.js';

/** Throws unless frame n is shown at n / fps, which the loader takes for granted. */
export async function readVideoFile(path: string, fps: number): Promise<{ file: VideoFile; timeline: Timeline }> {
  const fd = openSync(path, 'r');
  try {
    const [stats, timeline] = [fstatSync(fd), await readTimeline(fd)];
    const { ticks, ticksPerSecond, joinKey } = timeline;
    const frame = ticks.findIndex((tick, n) => Math.abs(tick / ticksPerSecond - n / fps) >= TOLERANCE_SECONDS);
    if (frame >= 0) {
      throw new Error(
        `frame ${frame} is at ${(ticks[frame] / ticksPerSecond).toFixed(6)} s, and the loader wants it at ${(frame / fps).toFixed(6)} s`,
      );
    }
    // Where a frame is not a whole number of ticks, the rounding of one piece and the next could add up.
    const isExact = Number.isInteger(ticksPerSecond / fps) || 1 / ticksPerSecond < TOLERANCE_SECONDS / 2;
    return {
      file: {
        path,
        stamp: fileStamp(stats),
        bytes: stats.size,
        frames: ticks.length,
        ticksPerSecond,
        joinKey: isExact ? joinKey : undefined,
      },
      timeline,
    };
  } finally {
    closeSync(fd);
  }
}

/** The tick of a frame. Rounding the running total keeps errors from adding up. */
export const tickOf = (frame: number, { ticksPerSecond }: VideoFile, fps: number): number =>
  Math.round((frame * ticksPerSecond) / fps);

/** One source is copied byte for byte. The result's packet times are read back and checked. */
export async function writeVideoFile(
  target: string,
  { sources, fps }: { sources: VideoFile[]; fps: number },
  signal: AbortSignal,
): Promise<void> {
  let frames = 0;
  const pieces = sources.map((file) => ({ path: file.path, endTicks: tickOf((frames += file.frames), file, fps) }));
  const fd = openSync(target, 'w');
  try {
    if (sources.length > 1) await joinMp4(pieces, fd, () => breathe(signal));
    else withFile(sources[0].path, (source) => copyRange(source, 0, sources[0].bytes, fd));
  } finally {
    closeSync(fd);
  }
  const changed = sources.find(({ path, stamp }) => fileStamp(statSync(path)) !== stamp);
  if (changed) throw new Error(`${changed.path} changed during the run`);
  const { file } = await readVideoFile(target, fps);
  if (file.frames !== frames) throw new Error(`the joined video has ${file.frames} of ${frames} frames`);
}
