// Writes the files of some episodes that lie in one source file, which is opened once. These run on worker threads.
import { mkdirSync } from 'node:fs';
import { dirname, join } from 'node:path';
import { yieldToEventLoop } from '../../io/concurrency.js';
import { concerning } from '../../io/faults.js';
import { withFile } from '../../io/fs/files.js';
import { columnOf } from '../../table/parquet/schema.js';
import { openMp4Parts } from '../../video/container/mp4-join.js';
import { appendRows } from '../format/data-file.js';
import { dataFooterKeys } from '../format/footer.js';
import type { Info } from '../format/info.js';
import { readParquet, writeParquet } from '../format/parquet.js';
import { type Stats, statsWithoutQuantiles } from '../format/stats.js';
import { assertUnchanged, tickOf, writeVideoFile } from '../format/video-file.js';
import { isMeasured, measureEpisode } from '../merge/measure-rows.js';
import { type EpisodeData, type EpisodeVideo, isWholeFile } from './plan.js';

export async function writeInto(folder: string, name: string, fill: (target: string) => unknown): Promise<void> {
  const target = join(folder, name);
  try {
    mkdirSync(dirname(target), { recursive: true });
    await fill(target);
  } catch (error) {
    throw concerning(`cannot write ${name}`, error);
  }
}

/** Gives each episode's statistics of the numeric features. */
export function exportData(
  folder: string,
  { episodes, features }: { episodes: EpisodeData[]; features: Info['features'] },
  signal: AbortSignal,
): Promise<Record<string, Stats>[]> {
  return readParquet(episodes[0].rows.file, async (file) => {
    const names = [...file.columns.keys()];
    const columns = names.map((name) => columnOf(file.columns.get(name)!));
    const footerKeys = dataFooterKeys(file.footerKeys, names, features, file.hidden, 'Sequence');
    const measured = Object.keys(features).filter((key) => isMeasured(features[key]));
    const stats: Record<string, Stats>[] = [];
    for (const { name, rows } of episodes) {
      await writeInto(folder, name, (target) =>
        writeParquet(target, columns, footerKeys, (output) => appendRows(output, file, rows, names, signal)),
      );
      const measure = (key: string): Stats => measureEpisode(file, rows, key, features[key], statsWithoutQuantiles);
      stats.push(Object.fromEntries(measured.map((key) => [key, measure(key)])));
    }
    return stats;
  });
}

/** For episodes whose packets decode alone. */
export async function exportVideos(
  folder: string,
  { videos, fps }: { videos: EpisodeVideo[]; fps: number },
  signal: AbortSignal,
): Promise<void> {
  const [{ file, name: first }] = videos;
  if (isWholeFile(videos[0]))
    return writeInto(folder, first, (target) => writeVideoFile(target, { sources: [file], fps }, signal));
  const writePart = openMp4Parts(file.path);
  for (const { name, span } of videos) {
    await yieldToEventLoop(signal);
    const endTicks = tickOf(span[1] - span[0], file, fps);
    await writeInto(folder, name, (target) => withFile(target, (fd) => writePart(span, endTicks, fd), 'w'));
  }
  assertUnchanged(file);
}
