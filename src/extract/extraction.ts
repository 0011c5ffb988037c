// One call of `frames` or `clips`, from checked settings to the report.
import { tmpdir } from 'node:os';
import { basename, resolve } from 'node:path';
import { refuseValue } from '../options/checks.js';
import { DEFAULT_VIDEOS_PER_SHARD } from '../options/commands/frames.js';
import { RefusedError } from '../io/errors.js';
import { removeIfEmpty, removeTree } from '../io/fs/files.js';
import { locate } from '../io/locations/index.js';
import { looksLikeUrl } from '../io/redact.js';
import { TempFolder } from '../io/fs/temp-folder.js';
import { chooseExecutor, type Executor, refuseCluster } from '../job/run/executor.js';
import { chooseJobFolder, flattenSplits, paths } from '../job/store/folder.js';
import { openJob } from '../job/store/open.js';
import { drawSeed } from '../job/store/plan.js';
import { isFinalReport, runJob, tasksFor } from '../job/run/run.js';
import { announceSeed, seedSetting } from '../job/run/seed.js';
import type { Failure, Item, Job, JobReport, JobSpec } from '../job/types.js';
import { isShardName } from '../tar/format/names.js';
import {
  checkArchiveOutput,
  checkBucketOutput,
  defaultTempParent,
  isPattern,
  type Output,
  refuseOutputAmongInputs,
  refuseUnfilled,
} from '../tar/output/names.js';
import { ownShardFilter } from '../tar/output/own-shards.js';
import { chooseDecoder } from '../video/choose.js';
import { refuseMissingEncoder } from '../video/encode/available.js';
import { type Extracted, extractInOrder, gather } from './outputs/samples.js';
import { frameFoldersKind, planFolders } from './outputs/folders.js';
import { withEarlierPlan } from './outputs/earlier.js';
import { type Classes, numberNames } from './captions/classes.js';
import { clipFolderKind, ownClipFilter, planClipFolder, storedTableClasses } from './clip-folder/kind.js';
import { type FolderSettings, splitPathOf } from './clip-folder/names.js';
import { markUncaptioned } from './captions/empty-captions.js';
import { checkOutputOfSplits, hasSplits } from './manifest/splits.js';
import { checkMixing, type Mixing } from './mix/options.js';
import { forShelf, isLastStep } from './mix/view.js';
import { type Group, planShards, storedFolderClasses } from './outputs/grouping.js';
import { VideoProgress } from './progress.js';
import { findVideos, videoRequestOf } from './sources/inputs.js';
import type { ExtractKind } from './kind-types.js';
import { encoderFor, type FramesReport, type ItemResult, Tally, whyDropped } from './report.js';
import {
  type ExtractRequest,
  type ExtractSettings,
  type ExtractTuning,
  type Product,
  productOf,
  settingsForJob,
  tuningOf,
} from './settings.js';
import { clipShardsKind, frameShardsKind } from './outputs/shards.js';
import type { ShotSearch } from './shots/plan.js';
import { isCut } from './shots/view.js';
import { fileOf, type Video } from './sources/video.js';
import { reportOnce } from '../job/run/report.js';
import { startFramesPool } from './workers/pool.js';
import { watchMetaTypes } from './captions/sidecars.js';
import { ArchiveWriters, type Gathered } from './workers/archive-writers.js';
import { writeIndex, type WrittenShard } from '../tar/output/written.js';

const SHARD_KINDS = { frames: frameShardsKind, clips: clipShardsKind };

/** Undefined for a folder of frames or of clips. */
function archiveOutput(options: ExtractRequest, product: Product): Output | undefined {
  const { output, adopt, videosPerShard, carry, index } = options;
  const { isBucket, canRename } = locate(output);
  const isFolder = (isBucket || (canRename && !looksLikeUrl(output))) && !isShardName(output);
  if (isFolder) {
    const needsArchive = "an archive or shards, such as 'x-%06d.tar'";
    if (product.kind === 'clips' && !product.encoding)
      refuseValue('--output', `${needsArchive}, or a folder with --format mp4`, output);
    if (carry || index) refuseValue('--output', `${needsArchive}, for --carry and --index`, output);
    if (isPattern(basename(output)))
      refuseValue('--output', `a folder (${product.kind} are numbered for you) or shards such as 'x-%06d.tar'`, output);
    refuseUnfilled(product.kind === 'clips' ? output.replaceAll('{split}', 'split') : output);
  }
  const archive = isFolder
    ? undefined
    : product.kind === 'clips' && hasSplits(output)
      ? checkOutputOfSplits(output, index)
      : checkArchiveOutput(output);
  if (adopt && (archive ?? isBucket))
    throw new RefusedError('--adopt is for folders of frames on a disk, not archives or buckets');
  if (!archive?.isPattern && videosPerShard !== undefined)
    throw new RefusedError("--videos-per-shard needs a number in the output's name, such as -o 'frames-%06d.tar'");
  if (index && !locate(archive!.name).isPlace())
    throw new RefusedError('--index needs an output that is a file or in a bucket');
  return archive;
}

/** An archive that is no job, and its videos. */
export interface ArchiveWork {
  output: Output;
  split?: string;
  groups: AsyncIterable<Video[]> | Iterable<Video[]>;
}

type JobWork = Pick<JobSpec, 'inputs' | 'needsStdin' | 'phases'>;

export class Extraction {
  readonly settings: FolderSettings;
  readonly archive: Output | undefined;
  /** The job folder. A single archive is no job, and has none. */
  readonly folder: string | undefined;
  readonly temp: TempFolder;
  readonly tally: Tally;
  /** Whether planning has put files in the job folder, which a refusal must not leave there. */
  hasStored = false;
  private videoCount = Infinity;
  readonly output: string;
  /** Set if the output is a folder of clips. */
  readonly folderKind: ExtractKind | undefined;
  readonly tuning: ExtractTuning;
  private readonly executor: Executor;
  /** The kind of job that makes this output from named videos. */
  private readonly kind: ExtractKind;
  private readonly mixing: Mixing | undefined;
  private readonly mixed: Pick<FramesReport, 'seed' | 'shards'> = { seed: null };

  constructor(
    private readonly options: ExtractRequest,
    settings: ExtractSettings,
  ) {
    const product = productOf(settings);
    const archive = (this.archive = archiveOutput(options, product));
    this.mixing = checkMixing(options, archive);
    const videosPerShard = archive?.isPattern ? (options.videosPerShard ?? DEFAULT_VIDEOS_PER_SHARD) : undefined;
    this.tuning = tuningOf(options);
    this.executor = chooseExecutor(options, { cpusPerTask: 4 });
    if (archive?.isPattern === false) refuseCluster(this.executor);
    const output = archive?.label ?? (locate(options.output).isBucket ? checkBucketOutput : resolve)(options.output);
    this.folderKind = !archive && product.kind === 'clips' ? clipFolderKind : undefined;
    const splitPath = this.folderKind && hasSplits(options.output) ? splitPathOf(output) : undefined;
    this.output = splitPath === undefined ? output : flattenSplits(output);
    this.kind = archive ? SHARD_KINDS[product.kind] : (this.folderKind ?? frameFoldersKind);
    // Among the splits' folders, a job folder is hidden.
    const naming = splitPath === undefined ? this.kind : { name: this.kind.name };
    this.folder = archive?.isPattern === false ? undefined : chooseJobFolder(naming, this.output, options);
    const all = { ...settingsForJob(settings, options, this.folder), videosPerShard, splitPath };
    this.settings = this.mixing && archive?.isPattern ? forShelf(all) : all;
    this.tally = new Tally(options);
    this.temp = new TempFolder(this.tuning.tmpDir ?? (archive ? defaultTempParent(archive) : tmpdir()));
  }

  /** `plan` finds the work, and gives the function that does it. */
  async run(plan: () => Promise<() => Promise<JobReport>>): Promise<FramesReport> {
    const { executor, folder, tally } = this;
    try {
      // Compute nodes may have a decoder that the login node lacks.
      const choosing = executor.at === 'slurm' ? undefined : chooseDecoder(this.options);
      const planning = plan();
      await Promise.allSettled([choosing, planning]); // planning must be over before its files are removed
      const decoder = await choosing;
      const product = productOf(this.settings);
      if (decoder && product.kind === 'clips' && product.encoding)
        await refuseMissingEncoder(decoder, product.encoding);
      const report = await (await planning)();

      const { skipped } = tally.sums;
      const isEmpty =
        report.ok && tally.made === 0 && (isFinalReport(report, executor) || skipped.length >= this.videoCount);
      if (isEmpty && skipped.length === 0)
        throw new Error(
          tally.sums.clipSums
            ? `every clip was dropped${whyDropped(tally.sums)}`
            : 'no videos found in any of the archives',
        );
      const encoder = encoderFor(this.settings.format);
      return {
        ...tally.report(report),
        ok: report.ok && !isEmpty,
        encoder,
        decoder: decoder?.name ?? null,
        ...this.mixed,
      };
    } finally {
      await this.temp.remove();
      if (folder && !this.options.dryRun && this.hasStored && !openJob(folder)) {
        for (const path of [paths.copies(folder), paths.listings(folder)]) await removeTree(path);
        removeIfEmpty(folder);
      }
    }
  }

  /** Finds the videos that the options name. `labels.file` is the value of --classes. */
  async planVideos(
    labels?: { file?: string; onClasses(names: string[]): void },
    shots?: ShotSearch,
  ): Promise<() => Promise<JobReport>> {
    const { options, settings, archive, folder, executor, folderKind } = this;
    const inputs = { ...videoRequestOf(options), classes: labels?.file, namesFrom: shots?.namesFrom };
    let copies: string | undefined;
    let classes: Classes | undefined;
    const videos = await findVideos(inputs, {
      settings,
      copiesStreams: executor.at !== 'here' && !shots,
      isOutput:
        archive && folder !== undefined
          ? ownShardFilter(folder, archive, inputs)
          : this.folderKind && ownClipFilter(folder!, this.output),
      folder: (input) => {
        if (executor.at === 'share')
          throw new RefusedError(`with --task, every task would have to copy ${input}; store it as a plain file first`);
        this.hasStored = true;
        return (copies ??= folder && !options.dryRun ? paths.copies(folder) : this.temp.newFile());
      },
      async numberClasses(names) {
        const { dryRun, signal } = options;
        const earlier = (): ReturnType<typeof storedFolderClasses> =>
          folderKind ? storedTableClasses(folder!) : storedFolderClasses(folder);
        classes = await numberNames(names, { classes: inputs.classes, earlier, dryRun, signal });
        labels?.onClasses(classes.names);
        return classes.names;
      },
      signal: options.signal,
      onNotice: options.onNotice,
    });
    this.videoCount = videos.length;
    if (archive) await refuseOutputAmongInputs(archive, videos.map(fileOf));
    const streams = videos.flatMap(({ data }) => (data.kind === 'stream' ? data : []));
    if (folder === undefined) {
      markUncaptioned([videos]);
      return () =>
        this.toArchives(
          [{ output: archive!, groups: shots?.search(videos) ?? [videos] }],
          streams.length > 0 ? undefined : videos.length,
        );
    }
    const needsStdin = streams.some(({ name }) => locate(name).isStdio) || undefined;
    const { overwrite, onNotice } = options;
    const phases = archive
      ? await withEarlierPlan<Group, Item<Group>[][]>({ folder, kind: this.kind.name, overwrite }, (earlier) =>
          planShards(videos, { settings, output: archive, request: inputs, classes, onNotice }, earlier),
        )
      : this.folderKind
        ? planClipFolder(videos, this.output, classes)
        : planFolders(videos, this.output);
    const searching = await shots?.plan(phases);
    if (searching) return () => this.toJob(searching.kind, { inputs, phases: searching.phases }, searching.cache);
    return () => this.toJob(this.kind, { inputs, needsStdin, phases });
  }

  /** Writes the one archive, or that of each split. `total` is unknown if there is a stream among the videos. */
  async toArchives(archives: readonly ArchiveWork[], total: number | undefined): Promise<JobReport> {
    const { settings, tuning, tally, temp, options } = this;
    const { signal, fsync } = options;
    const { skipped } = tally.sums;
    const advance = (): void =>
      options.onProgress?.({ unit: 'videos', done: tally.made, failed: skipped.length, total });
    const seed = this.mixing && this.noteSeed(this.mixing.seed ?? drawSeed());
    const report = await reportOnce(this.output, options, async () => {
      const pool = await startFramesPool(settings, tuning, total ?? Infinity, options);
      const writers = new ArchiveWriters(settings, pool.workers, options);
      advance();
      const onAnnotation = watchMetaTypes(options);
      async function* extracted({ groups }: ArchiveWork): AsyncGenerator<Extracted> {
        for await (const videos of groups) yield* extractInOrder(videos, { pool, temp, settings, onAnnotation });
      }
      async function* gathered(work: ArchiveWork): AsyncGenerator<Gathered> {
        const skipsFailures = tuning.onError === 'skip';
        const [made, frames] = [tally.made, tally.sums.frames];
        const scope = archives.length > 1 ? ` for ${work.output.label}` : '';
        yield* gather(extracted(work), { settings, skipsFailures, signal, tally, onCounted: advance });
        if (tally.made === made) throw new Error(skipped.length > 0 ? `every video${scope} failed` : 'no videos found');
        if (tally.sums.frames === frames)
          throw new Error(`every clip${scope} was dropped or left out${whyDropped(tally.sums)}`);
      }
      const shards = [];
      try {
        for (const work of archives) {
          const order = { output: work.output, fsync, isForIndex: settings.index };
          const inOrder = (own: typeof order): ReturnType<typeof writers.writeSingle> =>
            writers.writeSingle(gathered(work), own);
          const written =
            seed === undefined
              ? inOrder(order)
              : (await import('./mix/to-archive.js')).writeShuffled(inOrder, order, seed, temp, options);
          shards.push({ ...(await written), split: work.split });
        }
      } finally {
        await Promise.all([pool.close(), writers.close()]);
      }
      if (settings.index) await writeIndex(shards, options);
    });
    const failed = report.failures.length + skipped.length;
    const items = {
      total: total ?? (tally.made + failed || 1),
      done: report.ok ? tally.made : 0,
      alreadyDone: 0,
      failed,
    };
    return { ...report, items };
  }

  private noteSeed(seed: number): number {
    return (this.mixed.seed = announceSeed(seed, this.options));
  }

  async toJob(kind: ExtractKind, work: JobWork, cache?: object): Promise<JobReport> {
    const { mixing, options, executor } = this;
    if (!mixing) return this.runAsJob(kind, { ...work, settings: this.settings }, cache);
    const { planMix, withMix } = await import('./mix/kind.js');
    const seed = seedSetting(mixing.seed, this.folder!, options.overwrite);
    const settings = { ...this.settings, ...mixing, seed, index: options.index };
    const phases = planMix(work.phases, tasksFor(this.folder!, executor));
    const drawsSeed = mixing.shuffle && seed === undefined;
    return this.runAsJob(withMix(kind), { ...work, phases, settings, drawsSeed }, cache);
  }

  private async runAsJob(kind: ExtractKind, work: Omit<JobSpec, 'output'>, cache?: object): Promise<JobReport> {
    const { output, executor, tuning, tally } = this;
    const onFailedParts = (source: string, result: ItemResult, failures: Failure[]): void =>
      tally.addItem(source, result, false, failures);
    // The search for shots, the index files, a folder's table and the steps of `cat` are items of the job, but the report counts only those that cut.
    const [isShare, cutting] = [executor.at === 'share', work.phases.findIndex((items) => items.some(isCut))];
    const before = work.phases.slice(0, cutting).flat().length;
    const early = this.options.dryRun ? before : 0;
    const after = work.phases.slice(cutting + 1).flat().length;
    const others = { total: isShare ? early : before + after, done: early, alreadyDone: early };
    const progress =
      kind.watch?.(work.phases[0], executor, this.options) ??
      new VideoProgress(kind, work.phases[0], executor, this.options);
    const onResult = (item: Item, stored: unknown, isEarlier: boolean): void => {
      if (isEarlier) progress.addEarlier(item);
      const result = kind.summarize(item, stored);
      if (result) tally.addItem(item.source, result, isEarlier);
      else {
        others.total += Number(isShare);
        others.done++;
        others.alreadyDone += Number(isEarlier);
        if (isCut(item)) kind.finishSums?.(tally.sums, stored);
        if (isLastStep(item)) this.mixed.shards = (stored as { shards: WrittenShard[] }).shards;
      }
    };
    const onStart = ({ plan }: Job): unknown => this.mixing?.shuffle && this.noteSeed(this.mixing.seed ?? plan.seed!);
    const request = { kind, folder: this.folder!, spec: { output, ...work }, executor, tuning, onStart, onResult };
    const report = await runJob(
      { ...request, cache: { onFailedParts, ...progress.cache, ...cache } },
      { ...this.options, onProgress: progress.onProgress },
    );
    const total = report.items.total - others.total;
    const less = (name: 'done' | 'alreadyDone'): number =>
      Math.max(0, Math.min(total, report.items[name] - others[name]));
    return { ...report, items: { ...report.items, total, done: less('done'), alreadyDone: less('alreadyDone') } };
  }
}
