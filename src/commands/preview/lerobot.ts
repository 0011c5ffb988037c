import { mapLimited, usableCores } from '../../io/concurrency.js';
import type { Control } from '../../io/control.js';
import { countOf } from '../../io/counts.js';
import { RefusedError } from '../../io/errors.js';
import type { EpisodeRow, Reading } from '../../lerobot/format/episode-rows.js';
import { Findings } from '../../lerobot/check/findings.js';
import { isDataset, keysOfType } from '../../lerobot/format/info.js';
import { readEpisodeTable, readTaskTable, startReading } from '../../lerobot/format/metadata.js';
import { withParquet } from '../../table/parquet/reader.js';
import { type RowSpan, visitPictures } from '../../lerobot/convert/pictures.js';
import type { DecoderOptions } from '../../video/decoder-options.js';
import { type VideoTools, withVideoTools } from '../../video/tools.js';
import { COLUMNS, MAX_ROWS, type PreviewRow, type Sheet, spread, thumbnail, THUMBNAIL_SIDE } from './sheet.js';

async function tasksOf(reading: Reading, { tasks }: EpisodeRow, { file, from, to }: RowSpan): Promise<string[]> {
  if (tasks) return tasks;
  const table = await readTaskTable(reading);
  const numbers = await withParquet(file, (parquet) =>
    [...parquet.groupsIn(from, to)].flatMap(([group, start, end]) => [
      ...parquet.numbers(group, 'task_index').subarray(start, end),
    ]),
  );
  return [...new Set(numbers)].map((number) => table?.[number] ?? `task ${number}`);
}

/** Reads the episode rows, and of the rest only what it shows. */
export async function previewLerobot(root: string, options: Control & DecoderOptions): Promise<Sheet> {
  if (!isDataset(root)) throw new RefusedError(`${root} is a folder of shards; name one of them`);
  const findings = new Findings(root, options.signal);
  const reading = startReading(root, findings);
  const { info } = reading;
  const all = (await readEpisodeTable(reading))?.rows;
  if (!all) throw new Error(findings.list('error')[0].message);
  const cameras = keysOfType(info, 'video', 'image');
  const episodes = spread(all, Math.max(1, Math.floor(MAX_ROWS / cameras.length)));
  const wanted =
    cameras.length === 0 ? [] : episodes.flatMap((episode) => cameras.map((camera) => ({ episode, camera })));
  const rowsWith = (tools?: VideoTools): Promise<PreviewRow[]> =>
    mapLimited(wanted, usableCores(), async ({ episode, camera }) => {
      options.signal?.throwIfAborted();
      const from = episode.fromIndex - all.find(({ dataPath }) => dataPath === episode.dataPath)!.fromIndex;
      const span = { file: { path: episode.dataPath }, from, to: from + episode.length };
      const frames = spread([...Array(episode.length).keys()], COLUMNS);
      const clip = episode.clips[camera] as EpisodeRow['clips'][string] | undefined;
      const images: (Buffer | null)[] = [];
      if (clip) {
        const times = frames.map((frame) => clip.fromSeconds + (frame - 0.25) / info.fps);
        for (const image of await tools!.call('grab', clip.path, times, THUMBNAIL_SIDE))
          images.push(Buffer.from(image));
      } else {
        await visitPictures(span, camera, options.signal, async (picture, frame) => {
          if (frames.includes(frame)) images.push(await thumbnail(picture));
        });
      }
      const heading = `episode ${episode.index}, ${camera}: ${(await tasksOf(reading, episode, span)).join('; ')}`;
      return { heading, cells: frames.map((frame, i) => ({ image: images[i], label: `frame ${frame}` })) };
    });
  const rows = await (keysOfType(info, 'video').length > 0
    ? withVideoTools(options, usableCores(), rowsWith)
    : rowsWith());
  return { summary: `${episodes.length} of ${countOf(all.length, 'episodes')}`, rows };
}
