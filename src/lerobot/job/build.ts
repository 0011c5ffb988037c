// Writes the files of a merge plan into a folder, in parallel.
import * as fs from 'node:fs';
import { join } from 'node:path';
import pLimit from 'p-limit';
import { forEachLimited, mapLimited } from '../../io/concurrency.js';
import { listSome } from '../../io/errors.js';
import { concerning } from '../../io/faults.js';
import { statIfExists } from '../../io/fs/files.js';
import { FileLocation } from '../../io/locations/file.js';
import { shortHash } from '../../job/store/folder.js';
import { ResultRecords } from '../../job/store/result-records.js';
import type { Workspace } from '../../job/types.js';
import type { Rows } from '../format/data-file.js';
import { META, SUBTASKS_PATH } from '../format/info.js';
import type { MergePlan } from '../merge/plan.js';
import { addMoments, formatStats, type Moments, type Stats, statsOf } from '../format/stats.js';
import { writeTasks } from '../format/tasks.js';
import type { FileSizes } from './publication.js';
import type { Workers } from './workers.js';

interface Building {
  workers: Workers;
  workspace: Workspace;
  /** With these records, the files that an earlier run finished in the folder are kept. */
  records?: ResultRecords<number>;
  onFile?: (done: number, total: number) => void;
}

/** How many source files a worker measures in one step. It is fixed, so the sums do not depend on the number of workers. */
const SOURCES_PER_STEP = 8;

/** How many finished files may wait for their flush while the workers go on. */
const AWAITING_FLUSH = 64;

export const versionOfFile = (name: string, planned: unknown): string => shortHash(JSON.stringify([name, planned]));

const sizeOf = (path: string): number | undefined => statIfExists(path)?.size;

export async function measureDataset(plan: MergePlan, workers: Workers): Promise<Record<string, Stats>> {
  const { data, info, carriedStats } = plan;
  const { features } = info;
  const runs: Rows[][] = [];
  let files = 0;
  for (const rows of [...data.values()].flatMap(({ sources }) => sources)) {
    if (runs.at(-1)?.at(-1)!.file !== rows.file && files++ % SOURCES_PER_STEP === 0) runs.push([]);
    runs.at(-1)!.push(rows);
  }
  const moments: Record<string, Moments> = {};
  const parts = await mapLimited(runs, workers.most, (sources) => workers.call('findMoments', { sources, features }));
  for (const part of parts) for (const [key, own] of Object.entries(part)) moments[key] = addMoments(moments[key], own);
  const bins: Record<string, Float64Array | undefined> = {};
  await forEachLimited(runs, workers.most, async (sources) => {
    for (const [key, own] of Object.entries(await workers.call('countBins', { sources, features, moments }))) {
      const sum = (bins[key] ??= new Float64Array(own.length));
      for (let bin = 0; bin < own.length; bin++) sum[bin] += own[bin];
    }
  });
  const stats: Record<string, Stats> = {};
  for (const key of Object.keys(features))
    if (bins[key]) stats[key] = statsOf(moments[key], bins[key], info.total_frames);
    else if (carriedStats[key]) stats[key] = carriedStats[key];
  return stats;
}

/** Removes what an earlier plan, or a killed run, left in the folder. */
function removeOthers(folder: string, names: ReadonlySet<string>, below = ''): void {
  for (const entry of fs.readdirSync(join(folder, below), { withFileTypes: true })) {
    const name = join(below, entry.name);
    if (entry.isDirectory()) removeOthers(folder, names, name);
    const isWanted = entry.isDirectory() ? fs.readdirSync(join(folder, name)).length > 0 : names.has(name);
    if (!isWanted) fs.rmSync(join(folder, name), { recursive: true });
  }
}

type Fill<Planned> = (target: string, planned: Planned) => Promise<void>;

const stepsFor = <Planned>(files: Map<string, Planned>, fill: Fill<Planned>): [string, unknown, Fill<void>][] =>
  [...files].map(([name, own]) => [name, own, (target) => fill(target, own)]);

/** Only the files that get a record are flushed here. `publishDataset` flushes the whole. */
export async function buildDataset(
  plan: MergePlan,
  folder: string,
  { workers, workspace, records, onFile }: Building,
): Promise<FileSizes> {
  const files: FileSizes = {};
  const filling = pLimit(workers.most);
  let count = 0;
  const write = async (
    name: string,
    fill: (target: string) => unknown,
    id?: number,
    version?: string,
  ): Promise<void> => {
    const place = new FileLocation(join(folder, name));
    const built = `${workspace.scratch}-${count++}`;
    try {
      await filling(() => fill(built));
    } catch (error) {
      throw concerning(`cannot write ${name}`, error);
    }
    files[name] = sizeOf(built)!;
    workspace.assertClaim();
    fs.rmSync(place.path, { force: true }); // the folder is ours, whatever an earlier plan recorded
    if (records && id !== undefined)
      await records.publish(id, place, built, { version, result: files[name] }, workspace);
    else await place.publish(built, () => undefined, { ...workspace, fsync: false });
  };
  const steps = [
    ...stepsFor(plan.videos, (target, own) => {
      const { encoded } = own.sources[0];
      return encoded
        ? workers.call('encodeOwnFrames', target, { ...encoded, fps: own.fps })
        : workers.call('writeVideoFile', target, own);
    }),
    ...stepsFor(plan.data, (target, own) => workers.call('writeDataFile', target, own)),
    ...stepsFor(plan.episodes, (target, own) => workers.call('writeEpisodesFile', target, own)),
  ];
  let done = 0;
  onFile?.(done, steps.length);
  await forEachLimited(
    steps,
    workers.most + (records && workspace.fsync ? AWAITING_FLUSH : 0),
    async ([name, own, fill], id) => {
      const version = records && versionOfFile(name, own);
      const bytes = records?.find(id, version);
      if (bytes !== undefined && bytes === sizeOf(join(folder, name))) files[name] = bytes;
      else await write(name, fill, id, version);
      onFile?.(++done, steps.length);
    },
  );
  const stats = await measureDataset(plan, workers);
  for (const [name, source] of plan.extras)
    await write(name, (target) => fs.writeFileSync(target, fs.readFileSync(source)));
  await write(META.stats, (target) => fs.writeFileSync(target, formatStats(stats)));
  await write(META.tasks, (target) => writeTasks(target, plan.tasks));
  if (plan.subtasks) await write(SUBTASKS_PATH, (target) => writeTasks(target, plan.subtasks!, 'subtask'));
  await write(META.info, (target) => fs.writeFileSync(target, JSON.stringify(plan.info, null, 4)));
  workspace.assertClaim();
  removeOthers(folder, new Set(Object.keys(files)));
  const { errors, warnings } = await workers.call('checkDataset', { root: folder });
  if (errors.length + warnings.length > 0)
    throw new Error(`the result would not pass verify:${listSome([...errors, ...warnings])}`);
  return files;
}
