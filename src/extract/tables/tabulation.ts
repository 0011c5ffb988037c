// One call of `probe` or `shots`, from checked options to the report.
import { tmpdir } from 'node:os';
import { Readable } from 'node:stream';
import pLimit from 'p-limit';
import { mapAhead } from '../../io/concurrency.js';
import { describeError, errorCode, RefusedError } from '../../io/errors.js';
import { removeIfEmpty, removeTree, statIfExists } from '../../io/fs/files.js';
import { explainFull, TempFolder } from '../../io/fs/temp-folder.js';
import { locate } from '../../io/locations/index.js';
import { looksLikeUrl, shownName } from '../../io/redact.js';
import { chooseExecutor, type Executor, isSplit } from '../../job/run/executor.js';
import { reportWithoutJob } from '../../job/run/report.js';
import { runJob } from '../../job/run/run.js';
import { assertUnchanged } from '../../job/run/task.js';
import { chooseJobFolder, paths } from '../../job/store/folder.js';
import { openJob } from '../../job/store/open.js';
import type { Failure, JobReport } from '../../job/types.js';
import { refuseValue } from '../../options/checks.js';
import { type PROBE, type SHOTS, TABLE_TUNING } from '../../options/commands/tables.js';
import { checkLiteralPath } from '../../options/kinds.js';
import type { CheckedOf } from '../../options/table.js';
import { type Cells, formatNamedBy, writeTable } from '../../table/writer.js';
import { checkBucketOutput } from '../../tar/output/names.js';
import { chooseDecoder } from '../../video/choose.js';
import { checkDecoder } from '../../video/decoder-options.js';
import { ignoreInputFault } from '../../io/faults.js';
import type { ExtractRequest } from '../settings.js';
import { findVideos, type VideoRequest, videoRequestOf } from '../sources/inputs.js';
import { isStream, versionOfVideo, type Video } from '../sources/video.js';
import { checkAgainst } from './against.js';
import { Examiner } from './examiner.js';
import { type Entry, Findings } from './findings.js';
import { brokenIn, NO_ROWS, probeKind, SEARCH_SETTINGS, shotsKind, tableItem, watch, WRITTEN_BUT } from './kind.js';
import { asItems } from './names.js';
import { type Counts, filterOf, TableRows } from './rows.js';
import { lastWritten } from './table-phase.js';
import type { Shape, Subject, TableSettings, TableTuning } from './subject.js';

export interface TableReport<Row = Cells, Summary = object> extends JobReport {
  /** Of the table. Null if it was not made: after a dry run, a submission, a failure, or a share that is not the last. */
  summary: (Counts & Summary) | null;
  /** The broken videos, under `onError: 'skip'`. Otherwise they are among the `failures`. */
  skipped: Failure[];
  /** Only if there is no `output`. */
  rows?: Row[];
}

type TableRequest = CheckedOf<typeof PROBE> & Partial<CheckedOf<typeof SHOTS>>;
type Outcome = JobReport & Pick<TableReport, 'summary' | 'rows'>;

/** Inputs are done out of turn, so that a long video holds up no worker. What waits for it is small. */
const INPUTS_AHEAD = 4096;

const isSubmitted = ({ slurm }: JobReport): boolean => slurm !== undefined && !slurm.hasEnded;

/** The table's name from any working folder, or undefined if it is no file. */
function checkOutput(given: string | undefined): string | undefined {
  const location = given === undefined ? undefined : locate(given, process.cwd());
  if (!location || location.isStdio) return undefined;
  if (!formatNamedBy(given!) || !location.isPlace() || (looksLikeUrl(given!) && !location.isBucket))
    refuseValue('--output', 'a .parquet, .csv or .jsonl file, on a disk or at s3://', shownName(given!));
  if (location.isBucket) return checkBucketOutput(location.name);
  if (statIfExists(location.name)?.isFile() === false) refuseValue('--output', 'a regular file', given);
  return checkLiteralPath(location.name, '--output');
}

export class Tabulation {
  private readonly output: string | undefined;
  private readonly executor: Executor;
  private readonly tuning: TableTuning;
  private readonly shape: Shape;
  private readonly temp: TempFolder;
  private readonly inputs: VideoRequest;
  private readonly broken: Failure[] = [];
  private brokenInputs = 0;

  constructor(
    private readonly subject: Subject,
    private readonly options: TableRequest,
    private readonly settings: TableSettings,
  ) {
    this.output = checkOutput(options.output);
    this.executor = chooseExecutor(options, { cpusPerTask: 4 });
    if (this.output === undefined && (isSplit(this.executor) || options.partition !== undefined))
      throw new RefusedError('tasks need a file to write, such as -o table.parquet');
    const given = Object.entries(options).filter(([name]) => name in TABLE_TUNING);
    this.tuning = { ...Object.fromEntries(given), ...checkDecoder(options) };
    this.shape = { minSeconds: options.minSeconds, where: options.where };
    filterOf(subject, this.shape);
    this.temp = new TempFolder(options.tmpDir ?? tmpdir());
    this.inputs = { ...videoRequestOf(options as unknown as ExtractRequest), allowsSameNames: true };
  }

  async run(): Promise<TableReport> {
    const { options, output, broken } = this;
    for (const name of new Set(options.against))
      (this.shape.against ??= []).push(await checkAgainst(name, output ?? '', options.signal));
    // Compute nodes may have a decoder that the login node lacks.
    if (this.executor.at !== 'slurm') await chooseDecoder(options);
    const report = await (output === undefined ? this.withoutJob() : this.asJob(output)).finally(() =>
      this.temp.remove(),
    );
    const skips = options.onError === 'skip';
    broken.sort((a, b) => (a.source < b.source ? -1 : 1));
    const failures = [...report.failures, ...(skips || isSubmitted(report) ? [] : broken)];
    if (report.summary?.rows === 0 && failures.length === 0) failures.push({ source: 'the table', cause: NO_ROWS });
    const { total, done, alreadyDone, failed } = report.items;
    const sound = done - this.brokenInputs;
    const items = { total, done: sound, alreadyDone: Math.min(sound, alreadyDone), failed: failed + this.brokenInputs };
    return { ...report, ok: report.ok && failures.length === 0, items, failures, skipped: skips ? broken : [] };
  }

  private noteBroken(entries: readonly Entry[]): void {
    const found = brokenIn(entries);
    for (const one of found) this.broken.push(one);
    this.brokenInputs += Number(found.length > 0);
  }

  /** `folder` is for the copies of compressed archives. */
  private async findInputs(folder: () => string): Promise<Video[]> {
    const { executor, options } = this;
    const { signal, onNotice } = options;
    const videos = await findVideos(this.inputs, {
      settings: SEARCH_SETTINGS,
      copiesStreams: executor.at !== 'here',
      folder(input) {
        if (executor.at === 'share')
          throw new RefusedError(`with --task, every task would have to copy ${input}; store it as a plain file first`);
        return folder();
      },
      signal,
      onNotice,
    });
    return asItems(videos);
  }

  private async asJob(output: string): Promise<Outcome> {
    const { subject, options, executor, tuning, settings, inputs } = this;
    const kind = subject.name === 'probe' ? probeKind : shotsKind;
    const folder = chooseJobFolder(kind, output, options);
    let copies: string | undefined;
    try {
      const videos = await this.findInputs(
        () => (copies ??= options.dryRun ? this.temp.newFile() : paths.copies(folder)),
      );
      const needsStdin = videos.some((video) => isStream(video) && locate(video.data.name).isStdio) || undefined;
      const { cache, onProgress, addEarlier } = watch(videos, executor, options);
      const table = tableItem(this.shape);
      const onNotice = (message: string): void =>
        message.startsWith(`failed: ${table.source}:`) ? undefined : options.onNotice?.(message); // the report has it
      const counts = { done: 0, alreadyDone: 0 };
      let isWritten = false;
      const report = await runJob(
        {
          kind,
          folder,
          executor,
          spec: { output, settings, inputs, needsStdin, phases: [videos, [table]] },
          tuning,
          cache,
          onResult: (item, result, isEarlier) => {
            if (!('entries' in result)) return void (isWritten = true);
            if (isEarlier) addEarlier(item);
            counts.done++;
            counts.alreadyDone += Number(isEarlier);
            this.noteBroken(result.entries);
          },
        },
        { ...options, onProgress, onNotice },
      );
      // The table is an item of the job, but the report counts only inputs.
      const failed = report.items.failed - Number(report.failures.some(({ source }) => source === table.source));
      const total = executor.at === 'share' && !options.dryRun ? counts.done + failed : videos.length;
      const earlier = Math.min(total, report.items.done);
      const items = { total, ...(options.dryRun ? { done: earlier, alreadyDone: earlier } : counts), failed };
      const lack = report.failures.find(
        ({ source, cause }) => source === table.source && cause.startsWith(WRITTEN_BUT),
      );
      const summary = (isWritten || lack) && !isSubmitted(report) ? lastWritten(openJob(folder)!)!.summary : null;
      // Only a share does not list all the broken videos by name.
      const failures = report.failures.filter((one) => one !== lack || executor.at === 'share');
      return { ...report, items, failures, summary };
    } finally {
      if (copies && !options.dryRun && !openJob(folder)) {
        await removeTree(copies);
        removeIfEmpty(folder);
      }
    }
  }

  /** Rows go to a stream as they come, or into the report. */
  private async withoutJob(): Promise<Outcome> {
    const started = performance.now();
    const { subject, options, temp } = this;
    const { dryRun = false, signal } = options;
    let copies: string | undefined;
    const videos = await this.findInputs(() => (copies ??= temp.newFile()));
    const location = options.output === undefined ? undefined : locate(options.output);
    const output = location?.label ?? 'the report';
    const items = { total: videos.length, done: 0, alreadyDone: 0, failed: 0 };
    const failures: Failure[] = [];
    const rows: Cells[] = [];
    let summary: Counts | null = null;
    if (!dryRun) {
      const findings = new Findings(temp.newFile());
      const table = new TableRows(subject, findings, this.shape, options);
      const blocks = table.from(this.examineInOrder(videos, findings, items, failures));
      try {
        if (location) await writeTable(blocks, subject.columns, 'jsonl', await location.create());
        else for await (const block of blocks) for (const row of block) rows.push(row);
        summary = table.summary();
      } catch (error) {
        signal?.throwIfAborted();
        if (error instanceof RefusedError || errorCode(error) === 'EPIPE') throw error;
        failures.push({ source: 'the table', cause: describeError(error) });
      }
    }
    return { ...reportWithoutJob(output, started, { dryRun, items, failures }), summary, ...(!location && { rows }) };
  }

  private async *examineInOrder(
    videos: readonly Video[],
    findings: Findings,
    items: JobReport['items'],
    failures: Failure[],
  ): AsyncGenerator<Entry[]> {
    const { subject, settings, tuning, options, temp } = this;
    const stopping = new AbortController();
    const signal = AbortSignal.any([stopping.signal, ...(options.signal ? [options.signal] : [])]);
    const { onVideo } = watch(videos, this.executor, options).cache;
    const work = { subject, settings, tuning, findings, inputs: videos.length };
    const examiner = await Examiner.start({ ...work, signal, onNotice: options.onNotice, onVideo });
    const inFlight = pLimit(examiner.pool.inFlight);
    const examine = async (video: Video): Promise<Entry[]> => {
      try {
        signal.throwIfAborted();
        const { entries } = await examiner.examine(video, { scratch: temp.newFile(), file: 'all' });
        assertUnchanged(video, await versionOfVideo(video).catch(ignoreInputFault));
        this.noteBroken(entries);
        items.done++;
        return entries;
      } catch (error) {
        signal.throwIfAborted();
        if (error instanceof RefusedError) throw error;
        items.failed = failures.push({ source: video.source, cause: describeError(explainFull(error, temp.parent)) });
        return [];
      }
    };
    try {
      const stop = (): void => stopping.abort();
      yield* mapAhead(Readable.from(videos), INPUTS_AHEAD, (video: Video) => inFlight(examine, video), stop);
    } finally {
      await examiner.pool.close();
    }
  }
}
