// One call of `probe` or `shots`, from checked options to the report.
import { tmpdir } from 'node:os';
import { RefusedError } from '../../io/errors.js';
import { statIfExists } from '../../io/fs/files.js';
import { TempFolder } from '../../io/fs/temp-folder.js';
import { locate } from '../../io/locations/index.js';
import { looksLikeUrl, shownName } from '../../io/redact.js';
import { chooseExecutor, type Executor, isSplit } from '../../job/run/executor.js';
import { sortedBySource } from '../../job/run/report.js';
import type { Failure, JobReport } from '../../job/types.js';
import { refuseValue } from '../../options/checks.js';
import { type PROBE, type SHOTS, TABLE_TUNING } from '../../options/commands/tables.js';
import { checkLiteralPath } from '../../options/kinds.js';
import type { CheckedOf } from '../../options/table.js';
import { type Cells, formatNamedBy } from '../../table/writer.js';
import { checkBucketOutput } from '../../tar/output/names.js';
import { chooseDecoder } from '../../video/choose.js';
import { checkDecoder } from '../../video/decoder-options.js';
import type { ExtractRequest } from '../settings.js';
import { findVideos, type VideoRequest, videoRequestOf } from '../sources/inputs.js';
import type { Video } from '../sources/video.js';
import { checkAgainst } from './against.js';
import { isSubmitted, tabulateAsJob } from './as-job.js';
import type { Entry } from './findings.js';
import { brokenIn, NO_ROWS, SEARCH_SETTINGS } from './kind.js';
import { asItems } from './names.js';
import { type Counts, filterOf } from './rows.js';
import type { Shape, Subject, TableSettings, TableTuning } from './subject.js';
import { tabulateWithoutJob } from './without-job.js';

export interface TableReport<Row = Cells, Summary = object> extends JobReport {
  /** Of the table. Null if it was not made: after a dry run, a submission, a failure, or a share that is not the last. */
  summary: (Counts & Summary) | null;
  /** The broken videos, under `onError: 'skip'`. Otherwise they are among the `failures`. */
  skipped: Failure[];
  /** Only if there is no `output`. */
  rows?: Row[];
}

type TableRequest = CheckedOf<typeof PROBE> & Partial<CheckedOf<typeof SHOTS>>;
export type Outcome = JobReport & Pick<TableReport, 'summary' | 'rows'>;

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

export class TableCall {
  private readonly output: string | undefined;
  readonly subject: Subject;
  readonly executor: Executor;
  readonly tuning: TableTuning;
  readonly shape: Shape;
  readonly temp: TempFolder;
  readonly inputs: VideoRequest;
  private readonly broken: Failure[] = [];
  private brokenInputs = 0;

  constructor(
    subject: Subject,
    readonly options: TableRequest,
    readonly settings: TableSettings,
  ) {
    this.output = checkOutput(options.output);
    this.executor = chooseExecutor(options, { cpusPerTask: 4 });
    if (this.output === undefined && (isSplit(this.executor) || options.partition !== undefined))
      throw new RefusedError('tasks need a file to write, such as -o table.parquet');
    const given = Object.entries(options).filter(([name]) => name in TABLE_TUNING);
    this.tuning = { ...Object.fromEntries(given), ...checkDecoder(options) };
    this.shape = { minSeconds: options.minSeconds, where: options.where, for: options.for };
    this.subject = subject.shapedBy?.(this.shape) ?? subject;
    filterOf(this.subject, this.shape);
    this.temp = new TempFolder(options.tmpDir ?? tmpdir());
    this.inputs = { ...videoRequestOf(options as unknown as ExtractRequest), allowsSameNames: true };
  }

  async run(): Promise<TableReport> {
    const { options, output, broken } = this;
    for (const name of new Set(options.against))
      (this.shape.against ??= []).push(await checkAgainst(name, output ?? '', options));
    // Compute nodes may have a decoder that the login node lacks.
    if (this.executor.at !== 'slurm') await chooseDecoder(options);
    const report = await (output === undefined ? tabulateWithoutJob(this) : tabulateAsJob(this, output)).finally(() =>
      this.temp.remove(),
    );
    const skips = options.onError === 'skip';
    const failures = sortedBySource([...report.failures, ...(skips || isSubmitted(report) ? [] : broken)]);
    if (report.summary?.rows === 0 && failures.length === 0) failures.push({ source: 'the table', cause: NO_ROWS });
    const { total, done, alreadyDone, failed } = report.items;
    const sound = done - this.brokenInputs;
    const items = { total, done: sound, alreadyDone: Math.min(sound, alreadyDone), failed: failed + this.brokenInputs };
    const skipped = skips ? sortedBySource(broken) : [];
    return { ...report, ok: report.ok && failures.length === 0, items, failures, skipped };
  }

  noteBroken(entries: readonly Entry[]): void {
    const found = brokenIn(entries);
    for (const one of found) this.broken.push(one);
    // An archive is done once all of it that may be skipped has been.
    const isAccepted = this.options.onError === 'skip' && found.length < entries.length;
    this.brokenInputs += Number(found.length > 0 && !isAccepted);
  }

  /** `folder` is for the copies of compressed archives. */
  async findInputs(folder: () => string): Promise<Video[]> {
    const { executor, options } = this;
    const { signal, onNotice } = options;
    const videos = await findVideos(this.inputs, {
      settings: SEARCH_SETTINGS,
      makesSamples: false,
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
}
