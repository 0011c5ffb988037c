// One call of `frames` or `clips`, from checked settings to the report.
import { tmpdir } from 'node:os';
import { basename, resolve } from 'node:path';
import { refuseValue, wholeNumber } from '../options/checks.js';
import { RefusedError } from '../io/errors.js';
import { removeIfEmpty, removeTree } from '../io/fs/files.js';
import { isBucketName, isPlaceName, locate } from '../io/locations/index.js';
import { looksLikeUrl } from '../io/redact.js';
import { TempFolder } from '../io/fs/temp-folder.js';
import { chooseExecutor, type Executor, refuseCluster } from '../job/run/executor.js';
import { chooseJobFolder, paths } from '../job/store/folder.js';
import { openJob } from '../job/store/plan.js';
import { isFinalReport, runJob } from '../job/run/run.js';
import type { Failure, Item, JobKind, JobReport, JobSpec } from '../job/types.js';
import { isShardName } from '../tar/format/names.js';
import {
  checkArchiveOutput,
  checkBucketOutput,
  defaultTempParent,
  isPattern,
  type Output,
  refuseOutputAmongInputs,
} from '../tar/output/names.js';
import { ownShardFilter } from '../tar/output/own-shards.js';
import { chooseDecoder } from '../video/choose.js';
import { framesToArchive, type VideoGroups } from './outputs/samples.js';
import { frameFoldersKind, planFolders } from './outputs/folders.js';
import { isIndexItem } from './outputs/indexed-kind.js';
import { findVideos, videoRequestOf } from './sources/inputs.js';
import type { FramesTypes } from './kind-types.js';
import { type FramesReport, FramesTally, type GroupResult, type StreamResult } from './report.js';
import type { VideoOutcome } from './workers/service.js';
import { checkTuning, type FramesOptions, type FramesSettings, type FramesTuning, makesClips } from './settings.js';
import { clipShardsKind, frameShardsKind, planShards } from './outputs/shards.js';
import { fileOf } from './sources/video.js';

const DEFAULT_VIDEOS_PER_SHARD = 50;

type Types = FramesTypes<unknown, VideoOutcome | GroupResult | StreamResult, unknown>;

/** Undefined for a folder of frames. */
function archiveOutput(
  { output, adopt, videosPerShard, carry, index }: FramesOptions,
  isForClips: boolean,
): Output | undefined {
  if (!output) refuseValue('--output', isForClips ? 'an archive' : 'a folder, or an archive', output);
  const isFolder = isBucketName(output) || (locate(output).path !== undefined && !looksLikeUrl(output));
  const isArchive = !isFolder || isShardName(output);
  if (!isArchive && (isForClips || carry || index))
    refuseValue(
      '--output',
      `an archive or shards, such as 'x-%06d.tar'${isForClips ? '' : ', for --carry and --index'}`,
      output,
    );
  if (!isArchive && isPattern(basename(output)))
    refuseValue('--output', "a folder (frames are numbered for you) or shards such as 'x-%06d.tar'", output);
  const checked = isArchive ? checkArchiveOutput(output) : undefined;
  if (adopt && (checked ?? isBucketName(output)))
    throw new RefusedError('--adopt is for folders of frames on a disk, not archives or buckets');
  if (!checked?.isPattern && videosPerShard !== undefined)
    throw new RefusedError("--videos-per-shard needs a number in the output's name, such as -o 'frames-%06d.tar'");
  if (index && !isPlaceName(checked!.name))
    throw new RefusedError('--index needs an output that is a file or in a bucket');
  return checked;
}

export class Extraction {
  readonly settings: FramesSettings;
  readonly archive: Output | undefined;
  /** Undefined for one archive, which is no job. */
  readonly folder: string | undefined;
  readonly temp: TempFolder;
  readonly tally: FramesTally;
  /** Whether planning has put files in the job folder, which a refusal must not leave there. */
  hasStored = false;
  private videoCount = Infinity;
  private readonly output: string;
  private readonly tuning: FramesTuning;
  private readonly executor: Executor;

  constructor(
    private readonly options: FramesOptions,
    settings: FramesSettings,
  ) {
    const archive = (this.archive = archiveOutput(options, makesClips(settings)));
    const videosPerShard = archive?.isPattern
      ? (wholeNumber('--videos-per-shard', options.videosPerShard, 1) ?? DEFAULT_VIDEOS_PER_SHARD)
      : undefined;
    this.settings = { ...settings, videosPerShard, index: options.index || undefined };
    this.tuning = checkTuning(options);
    this.executor = chooseExecutor(options, { cpusPerTask: 4 });
    if (archive?.isPattern === false) refuseCluster(this.executor);
    this.output = archive?.label ?? (isBucketName(options.output) ? checkBucketOutput : resolve)(options.output);
    this.folder = archive?.isPattern === false ? undefined : chooseJobFolder(this.kind, this.output, options);
    this.tally = new FramesTally(settings.format, options);
    this.temp = new TempFolder(this.tuning.tmpDir ?? (archive ? defaultTempParent(archive) : tmpdir()));
  }

  /** `plan` finds the work, and gives the function that does it. */
  async run(plan: () => Promise<() => Promise<JobReport>>): Promise<FramesReport> {
    const { executor, folder, tally } = this;
    try {
      // Compute nodes may have a decoder that the login node lacks.
      const [decoder, work] = await Promise.allSettled([
        executor.at === 'slurm' ? undefined : chooseDecoder(this.options),
        plan(),
      ]).then(([chosen, planned]) => [settled(chosen), settled(planned)] as const);
      const report = await work();

      const { skipped } = tally.totals;
      const isEmpty =
        report.ok && tally.videos === 0 && (isFinalReport(report, executor) || skipped.length >= this.videoCount);
      if (isEmpty && skipped.length === 0)
        throw new Error(tally.clipSums ? 'every clip was dropped' : 'no videos found in any of the archives');
      return { ...tally.report(report), ok: report.ok && !isEmpty, decoder: decoder?.name ?? null };
    } finally {
      await this.temp.remove();
      if (folder && !this.options.dryRun && this.hasStored && !openJob(folder)) {
        for (const path of [paths.copies(folder), paths.listings(folder)]) await removeTree(path);
        removeIfEmpty(folder);
      }
    }
  }

  /** Finds the videos that the options name. */
  async planVideos(onClasses?: (classes: string[]) => void): Promise<() => Promise<JobReport>> {
    const { options, settings, archive, folder, executor } = this;
    const inputs = videoRequestOf(options);
    let copies: string | undefined;
    const videos = await findVideos(inputs, {
      settings,
      copiesStreams: executor.at !== 'here',
      isOutput: archive && folder !== undefined ? ownShardFilter(folder, archive, inputs) : undefined,
      folder: (input) => {
        if (executor.at === 'share')
          throw new RefusedError(`with --task, every task would have to copy ${input}; store it as a plain file first`);
        this.hasStored = true;
        return (copies ??= folder && !options.dryRun ? paths.copies(folder) : this.temp.newFile());
      },
      onClasses,
      signal: options.signal,
      onNotice: options.onNotice,
    });
    this.videoCount = videos.length;
    if (archive) await refuseOutputAmongInputs(archive, videos.map(fileOf));
    const streams = videos.flatMap(({ data }) => data?.stream ?? []);
    if (folder === undefined)
      return () => this.toArchive({ groups: [videos], total: streams.length > 0 ? undefined : videos.length });
    const needsStdin = streams.some(({ name }) => locate(name).scheme === 'stdio') || undefined;
    const phases = archive ? planShards(videos, settings, archive, inputs) : planFolders(videos, this.output);
    return () => this.toJob(this.kind, { inputs, needsStdin, phases });
  }

  toArchive(videos: VideoGroups): Promise<JobReport> {
    const { settings, tuning, tally } = this;
    return framesToArchive(videos, this.archive!, this.temp, { settings, tuning, tally }, this.options);
  }

  async toJob(kind: JobKind, work: Pick<JobSpec, 'inputs' | 'needsStdin' | 'phases'>): Promise<JobReport> {
    const { output, settings, executor, tuning, tally } = this;
    const onFailedStream = (source: string, result: StreamResult, failures: Failure[]): void =>
      tally.addStream(source, result, false, failures);
    const index = { total: Number(settings.index === true && executor.at !== 'share'), done: 0, alreadyDone: 0 };
    const onResult = (item: Item, result: Types['result'], isEarlier: boolean): void => {
      if (isIndexItem(item) && this.archive)
        Object.assign(index, { total: 1, done: 1, alreadyDone: Number(isEarlier) });
      else if ('sums' in result) tally.addStream(item.source, result, isEarlier);
      else if ('videos' in result) tally.addGroup(result, isEarlier);
      else tally.add(item.source, result, isEarlier);
    };
    const spec = { output, settings, ...work };
    const request = { kind: kind as JobKind<Types>, folder: this.folder!, spec, executor, tuning, onResult };
    const report = await runJob<Types>({ ...request, cache: { onFailedStream } }, this.options);
    // The index files are an item of the job, but the report counts only shards.
    const total = report.items.total - index.total;
    const less = (name: 'done' | 'alreadyDone'): number => Math.min(total, report.items[name] - index[name]);
    return { ...report, items: { ...report.items, total, done: less('done'), alreadyDone: less('alreadyDone') } };
  }

  private get kind(): JobKind {
    return !this.archive ? frameFoldersKind : makesClips(this.settings) ? clipShardsKind : frameShardsKind;
  }
}

function settled<T>(outcome: PromiseSettledResult<T>): T {
  if (outcome.status === 'rejected') throw outcome.reason;
  return outcome.value;
}
