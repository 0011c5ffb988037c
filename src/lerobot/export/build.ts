// Writes the files of an export plan into a new folder, in parallel.
import { readFileSync, statSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { forEachLimited, mapLimited } from '../../io/concurrency.js';
import type { Control } from '../../io/control.js';
import { listSome } from '../../io/errors.js';
import { withFile } from '../../io/fs/files.js';
import { flushInGroup } from '../../io/fs/flush.js';
import { META } from '../format/info.js';
import { formatStats } from '../format/stats.js';
import { measureDataset } from '../job/build.js';
import type { FileSizes } from '../job/publication.js';
import type { Workers } from '../job/workers.js';
import { writeInto } from './episode-files.js';
import { formatTables } from './metadata.js';
import type { ExportPlan } from './plan.js';

type Advance = (files: number) => void;

/** The copied videos come first, so that the disk takes them while the rest is made. `publishDataset` flushes the whole. */
export async function buildExport(
  plan: ExportPlan,
  { scratch: folder, fsync }: { scratch: string; fsync?: boolean },
  workers: Workers,
  { onProgress }: Control,
): Promise<FileSizes> {
  const { merged, data, copied, encoded } = plan;
  const names = [...data.flat(), ...copied.flat(), ...encoded].map(({ name }) => name);
  const total = names.length;
  let done = 0;
  const advance: Advance = (files) => onProgress?.({ unit: 'files', done: (done += files), failed: 0, total });
  const failures: unknown[] = [];
  const flushes: Promise<unknown>[] = [];
  try {
    await forEachLimited(copied, workers.most, async (videos) => {
      await workers.call('exportVideos', folder, { videos, fps: merged.info.fps });
      const paths = videos.map(({ name }) => join(folder, name));
      // A failed flush is reported only once, so the later flush of the whole would not tell.
      if (fsync) flushes.push(flushInGroup(paths).catch((error) => failures.push(error)));
      advance(videos.length);
    });
    names.push(...(await writeRest(plan, folder, workers, advance)));
  } finally {
    await Promise.all(flushes);
  }
  if (failures.length > 0) throw failures[0];
  return Object.fromEntries(names.map((name) => [name, statSync(join(folder, name)).size]));
}

/** Writes all but the copied videos, and checks the result. Gives the names of the files in `meta/`. */
async function writeRest(plan: ExportPlan, folder: string, workers: Workers, advance: Advance): Promise<string[]> {
  const { merged, data, encoded } = plan;
  const { features, fps } = merged.info;
  const names: string[] = [];
  const measured = await mapLimited(data, workers.most, async (episodes) => {
    const stats = await workers.call('exportData', folder, { episodes, features });
    advance(episodes.length);
    return stats;
  });
  await forEachLimited(encoded, workers.most, async (video) => {
    await writeInto(folder, video.name, (target) => workers.call('encodeOwnFrames', target, { ...video, fps }));
    advance(1);
  });

  const write = (name: string, parts: readonly (string | Buffer)[]): Promise<void> => {
    names.push(name);
    const fill = (fd: number): void => parts.forEach((part) => writeFileSync(fd, part));
    return writeInto(folder, name, (target) => withFile(target, fill, 'w'));
  };
  for (const [name, source] of merged.extras) await write(name, [readFileSync(source)]);
  for (const [name, lines] of Object.entries(await formatTables(plan, measured.flat())))
    await write(
      name,
      lines.map((line) => `${line}\n`),
    );
  // lerobot ignores this file in v2.1, and GR00T normalizes by it.
  await write(META.stats, [formatStats(await measureDataset(merged, workers))]);
  await write(META.info, [JSON.stringify(plan.info, null, 4)]);
  const { errors, warnings } = await workers.call('checkDataset', { root: folder });
  if (errors.length + warnings.length > 0)
    throw new Error(`the result would not pass verify:${listSome([...errors, ...warnings])}`);
  return names;
}
