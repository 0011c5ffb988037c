// The job kinds that write clips as files in a folder. One phase cuts the videos, and the last writes the table.
import { chmodSync, mkdirSync, realpathSync, statSync } from 'node:fs';
import { dirname, isAbsolute } from 'node:path';
import { FILE_CONCURRENCY, mapLimited, usableCores } from '../../io/concurrency.js';
import { attempt, RefusedError } from '../../io/errors.js';
import type { TempFolder } from '../../io/fs/temp-folder.js';
import { placeAt } from '../../io/locations/index.js';
import type { Found } from '../../io/locations/location.js';
import type { ResultSlot } from '../../job/run/results.js';
import { paths } from '../../job/store/folder.js';
import { openJob } from '../../job/store/open.js';
import { readPhase } from '../../job/store/plan.js';
import type { Item, Job, KeptResult, Run, Runner } from '../../job/types.js';
import { type Classes, type EarlierClasses, numberNames } from '../captions/classes.js';
import { type ExtractKind, type ExtractTypes, gapsIn, retune } from '../kind-types.js';
import { mayFillGaps } from '../outputs/one-shard.js';
import { VideoProgress } from '../progress.js';
import { findVideosAgain, type VideoRequest } from '../sources/inputs.js';
import { SMALL_AHEAD } from '../sources/scratch-room.js';
import { fileOf, isStream, isUnversioned, type ListedClip, versionOfVideo, type Video } from '../sources/video.js';
import { STEP_LABELS } from '../step-labels.js';
import { Cutter, type VideosResult } from './cutter.js';
import { ClipFiles } from './files.js';
import { Holdings } from './holdings.js';
import { type FolderSettings, stemOfFile } from './names.js';
import { type FolderVideo, hashOfRequest, idOf, isLost, isTakenOnTrust } from './request.js';
import {
  isTableCurrent,
  readVideoResults,
  type TableData,
  type TableResult,
  tablesOf,
  TableStep,
  unplannedIds,
  withdrawTables,
} from './table.js';

/** How many more videos are in flight, since a finished one waits for the disk or its upload. */
const PUBLISHING = 8;

export interface FolderTypes extends ExtractTypes<unknown, VideosResult | TableResult, unknown> {
  settings: FolderSettings;
}

/** Where a kind's videos come from. */
export interface VideoSupply {
  /** An item's videos as they are now. What is cut, and what counts as done, follow from this alone. */
  videosOf(item: Item, run: Run<FolderTypes>): Promise<FolderVideo[]> | FolderVideo[];
  /** The ranges to cut from a video that comes out of a stream. Default: all of it. */
  clipsOf?(video: Video, run: Run<FolderTypes>): ListedClip[] | undefined;
  /** Undefined for a stream. */
  countVideos(item: Item): number | undefined;
  /** It gets the table's item too. */
  versionOf(item: Item, run: Run<FolderTypes>): Promise<string | undefined>;
  replan(planned: Item[][], inputs: unknown, run: Run<FolderTypes>, dryRunTemp?: TempFolder): Promise<Item[][]>;
  /** Throws to refuse a plan, unless --overwrite was given. */
  check?(items: readonly Item[], run: Run<FolderTypes>): Promise<void>;
  onPlanned?: ExtractKind<FolderTypes>['onPlanned'];
}

export const isTableItem = (item: Item): item is Item<TableData> => (item.data as TableData).kind === 'clip-table';

/** The table's version is fixed: `isIntact` sets it against all that it is made from. No video's id holds a NUL. */
export function folderPhases(items: Item[], data: Omit<TableData, 'kind'> = {}): Item[][] {
  return [
    items,
    [{ id: '\0table', source: STEP_LABELS.table, version: 'any', cost: 1, data: { ...data, kind: 'clip-table' } }],
  ];
}

const tableItemOf = (job: Job): Item => readPhase(job, job.plan.phases.length - 1)[0];

/** What the job in `folder` keeps even under --overwrite. Undefined if it writes no folder of clips. */
export function storedTable<Data extends TableData>(folder: string): Data | undefined {
  for (let job; (job = openJob(folder));) {
    const item = attempt(() => tableItemOf(job));
    if (item) return isTableItem(item) ? (item.data as Data) : undefined;
    // Another --task may have stored its plan meanwhile.
    if (openJob(folder)?.plan.generation === job.plan.generation) break;
  }
  return undefined;
}

export function storedTableClasses(folder: string): EarlierClasses | undefined {
  const list = storedTable(folder)?.classes;
  return list && { list };
}

/** Gives a test for the output's own folder, by any link to it. */
function sameFolderAs(output: string): (folder: string) => boolean {
  const realOf = (folder: string): string =>
    (isAbsolute(folder) && attempt(() => realpathSync.native(folder))) || folder;
  const real = realOf(output);
  let last = { folder: output, isSame: true };
  return (folder) => (last.folder === folder ? last : (last = { folder, isSame: realOf(folder) === real })).isSame;
}

/** Tells the job's own clips, for an output that lies in a folder of inputs. */
export function ownClipFilter(folder: string, output: string): (found: Found) => boolean {
  let owners: Map<string, string> | undefined;
  const isOutput = sameFolderAs(output);
  return ({ location, treePath }) => {
    if (!treePath.includes('/') || !isOutput(dirname(location.name))) return false;
    const job = owners ? undefined : openJob(folder);
    owners ??= job ? new Holdings(job).owners() : new Map();
    return owners.has(`/${stemOfFile(location.name)}`);
  };
}

/** Trainers take every video in the folder for a clip. */
export function refuseInputsIn(output: string, files: Iterable<string>): void {
  const isOutput = sameFolderAs(output);
  for (const file of files)
    if (isOutput(dirname(file)))
      throw new RefusedError(`${placeAt(file).label} lies where the clips would be written; choose another output`);
}

type Companions = Pick<Video, 'sidecars' | 'folderClass'>;

/** A plan stores only what every item has, so the video's sidecars and class go into its data. */
const itemOf = ({ sidecars, folderClass, ...video }: Video): Item => ({
  ...video,
  data: { ...video.data, sidecars, folderClass },
});

export function videoOfItem(item: Item): Video {
  const { sidecars, folderClass, ...data } = item.data as Video['data'] & Companions;
  return { ...item, data, sidecars, folderClass };
}

export function planClipFolder(videos: Video[], output: string, classes: Classes | undefined): Item[][] {
  refuseInputsIn(output, videos.map(fileOf));
  return folderPhases(videos.map(itemOf), { classes: classes?.stored });
}

export const namedSupply: VideoSupply = {
  videosOf: (item) => [videoOfItem(item)],
  countVideos: (item) => (isStream(item as Video) ? undefined : 1),
  versionOf: async (item) => (isTableItem(item) ? item.version : versionOfVideo(item as Video)),
  async replan(planned, inputs, run, temp) {
    const { job, signal } = run;
    const request = inputs as VideoRequest | undefined;
    const earlier = (): EarlierClasses | undefined => storedTableClasses(job.folder);
    const numbering = { classes: request?.classes, cwd: request?.cwd, earlier, isRetry: true, dryRun: !!temp, signal };
    const stored = earlier();
    let classes = stored && 'list' in stored ? { names: stored.list, stored: stored.list } : undefined;
    const number = async (names: ReadonlySet<string>): Promise<string[]> =>
      (classes = await numberNames(names, numbering)).names;
    const isOutput = ownClipFilter(job.folder, job.plan.output);
    const videos = await findVideosAgain(planned.at(-2)!.map(videoOfItem), request, run, temp, isOutput, number);
    return planClipFolder(videos, job.plan.output, classes);
  },
};

async function areHeld(supply: VideoSupply, item: Item, result: VideosResult, run: Run<FolderTypes>): Promise<boolean> {
  const holdings = new Holdings(run.job);
  const { epoch } = holdings;
  const videos = new Map((await supply.videosOf(item, run)).map((video) => [idOf(video), video]));
  const isOfStream = [...videos.values()].some(isStream);
  const gone: Video[] = [];
  const held = await mapLimited(isOfStream ? result.parts : [...videos.keys()], FILE_CONCURRENCY, async (id) => {
    const [holding, video] = [holdings.read(id), videos.get(id)];
    if (holding?.request === undefined || holding.epoch !== epoch) return false;
    if (holding.lacks && !(holding.lacks === 'names' ? result.waits : result.sums.skipped.length > 0)) return false;
    if (video) {
      if (holding.source !== video.source || holding.request !== (await hashOfRequest(video))) return false;
      // Users remove videos that they are done with.
      if (await isLost(video, holding)) gone.push({ ...video, clips: undefined });
      else if (holding.version !== video.version || holding.hasKept) return false;
      else if (isTakenOnTrust(video)) run.onUnchecked?.(video.source);
    }
    return new ClipFiles(run.job, holding.split).holds(holding.clips);
  });
  (run.cache.gone ??= new Map()).set(item.id, gone);
  return held.every(Boolean);
}

/** The clips of videos that are gone, or no longer named. That is known only once all videos are done. */
async function listKept(supply: VideoSupply, run: Run<FolderTypes>): Promise<KeptResult[]> {
  const results = await readVideoResults(undefined, run);
  if (!results) return [];
  const holdings = new Holdings(run.job);
  const gone = await mapLimited([...results], FILE_CONCURRENCY, async ([item, result]) => {
    // A task looks only at its own videos.
    if (!run.cache.gone?.has(item.id)) await areHeld(supply, item, result, run).catch(() => undefined);
    return run.cache.gone?.get(item.id)?.map(idOf) ?? [];
  });
  return [...unplannedIds(holdings, results), ...gone.flat()]
    .flatMap((id) => holdings.read(id) ?? [])
    .flatMap(({ source, split, clips }) =>
      clips.map(({ stem }) => ({ source, output: new ClipFiles(run.job, split).place(stem, 'mp4').label })),
    )
    .sort((a, b) => (a.output < b.output ? -1 : 1));
}

function startRunner(supply: VideoSupply, run: Run<FolderTypes>): Runner<FolderTypes> {
  const { job, tuning } = run;
  const concurrency = (tuning.workers ?? usableCores()) + SMALL_AHEAD + PUBLISHING;
  const cutter = new Cutter(run, supply, concurrency);
  const table = tableItemOf(job).data as TableData;
  if (table.isListed) {
    // The records hold the manifest's rows.
    const records = paths.resultRecords(job.folder);
    mkdirSync(records, { recursive: true });
    attempt(() => chmodSync(records, statSync(records).mode & ~0o007));
  }
  let withdrawn: Promise<void> | undefined;
  return {
    concurrency,
    async run(item, workspace) {
      await (withdrawn ??= withdrawTables(job, table, workspace));
      run.cache.gone?.delete(item.id);
      return {
        result: await (isTableItem(item)
          ? new TableStep(cutter, table, workspace).run()
          : cutter.update(item, workspace)),
      };
    },
    close: () => cutter.close(),
  };
}

export function folderKind(name: string, supply: VideoSupply): ExtractKind<FolderTypes> {
  const countVideos = (item: Item): number | undefined => (isTableItem(item) ? 0 : supply.countVideos(item));
  const kind: ExtractKind<FolderTypes> = {
    name,
    command: 'clips',
    unit: 'items',
    writesFolder: true,
    keepsResults: true,
    retune,
    countVideos,
    versionOf: (item, run) => supply.versionOf(item, run),
    replan: (...given) => supply.replan(...given),
    onPlanned: (...given) => supply.onPlanned?.(...given),
    watch: (items, executor, control) => new VideoProgress({ countVideos }, items, executor, control),
    async listResults(items, run) {
      const { job, tuning } = run;
      if (!tuning.overwrite) await supply.check?.(items, run);
      const tables = tablesOf(job, items.find(isTableItem)!.data);
      const clips: ResultSlot = {
        place: placeAt(job.plan.output),
        conflict: () => undefined,
        takeOver: () => new Holdings(job).startEpoch(),
      };
      return [clips, ...(await Promise.all(tables.map((table) => table.slot())))];
    },
    listKept: (_, run) => listKept(supply, run),
    isIntact: (item, result, run) =>
      isTableItem(item)
        ? isTableCurrent(kind, run, item.data, result as TableResult)
        : areHeld(supply, item, result as VideosResult, run),
    mustRepeat: (item, result, { tuning }) =>
      'parts' in result &&
      (isUnversioned(item as Video) ||
        mayFillGaps(result.sums, tuning) ||
        (supply.clipsOf !== undefined && isStream(item as Video))),
    gapsOf: (_, result, { tuning }) => gapsIn('parts' in result ? result.sums : { ...result, skipped: [] }, tuning),
    summarize: (_, result) => ('parts' in result ? result : undefined),
    finishSums(sums, result) {
      const { clipSums, damaged, warnings } = result as TableResult;
      sums.clipSums = { ...clipSums!, copiedFrames: sums.clipSums?.copiedFrames ?? 0 };
      sums.damaged.push(...damaged);
      sums.warnings.push(...warnings);
    },
    start: (run) => startRunner(supply, run),
  };
  return kind;
}

export const clipFolderKind = folderKind('clip-folder', namedSupply);
