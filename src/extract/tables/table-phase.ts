// The last phase of a job: one task writes the table from the videos' records.
import { createHash } from 'node:crypto';
import { existsSync, rmSync } from 'node:fs';
import { join } from 'node:path';
import { openPlainFile } from '../../io/bytes/sink.js';
import { compareText } from '../../io/fs/folders.js';
import { FileLocation } from '../../io/locations/file.js';
import { surveyTask } from '../../job/run/survey.js';
import { liveClaims } from '../../job/store/claim.js';
import { paths, recordsOf } from '../../job/store/folder.js';
import { type JournalRecord, readAllJournals, readRecords } from '../../job/store/journal.js';
import { ranksOf } from '../../job/store/plan.js';
import { ResultRecords } from '../../job/store/result-records.js';
import type { Job, JobKind, Run, Workspace } from '../../job/types.js';
import { formatNamedBy, writeTable } from '../../table/writer.js';
import { versionsOfAgainst } from './against.js';
import { type Entry, Findings } from './findings.js';
import { type Counts, TableRows } from './rows.js';
import type { Shape, Subject } from './subject.js';
import { TableFile } from './table-file.js';

/** The result of one input. */
export interface InputResult {
  entries: Entry[];
  /** What earlier runs found in videos that it no longer gives. */
  gone?: Entry[];
}

export interface TableResult {
  /** A hash of all that the table was made from. */
  stamp: string;
  checksum: string;
  brokenVideos: number;
  /** The first of them, with its cause. */
  firstBroken?: string;
  /** Whether it depends on what has no version here: a table of --against, or the captions that --for looks for. */
  isUnversioned: boolean;
}

/** What reports say of the table that was last written. */
interface Written {
  summary: Counts;
  /** The videos whose rows are in the file of kept rows. */
  kept: string[];
}

const writtenRecords = (job: Job): ResultRecords<Written> => new ResultRecords(recordsOf(job));
export const lastWritten = (job: Job): Written | undefined => writtenRecords(job).find('written');
export const findingsOf = (job: Job): Findings => new Findings(join(job.folder, 'findings'));
export const keptFileOf = (job: Job): string => join(job.folder, 'kept.jsonl');

/** The sound videos in a record. */
export function foundIn(record: JournalRecord | undefined): Entry[] {
  const { entries = [], gone = [] } = ((record && 'result' in record && record.result) || {}) as Partial<InputResult>;
  return [...gone, ...entries].filter(({ finding }) => finding);
}

const byVideo = (a: Entry, b: Entry): number => compareText(a.video, b.video);

interface Contents {
  present: Entry[];
  gone: Entry[];
  stamp: string;
  isUnversioned: boolean;
}

/** Undefined while an input is still to be done. With no `kind`, the records are taken at their word. */
async function readContents(kind: JobKind | undefined, run: Run, shape: Shape): Promise<Contents | undefined> {
  const { job } = run;
  const present: Entry[] = [];
  const others = new Map<string, Entry>();
  for (const record of readRecords(paths.unplanned(paths.generation(job))))
    for (const entry of foundIn(record)) others.set(entry.video, entry);
  for (const rank of ranksOf(job.plan.phases[0])) {
    const { items, done } = await surveyTask(kind, run, rank);
    if (done.size < items.length) return undefined;
    for (const { result } of done.values()) {
      for (const entry of (result as InputResult).entries) present.push(entry);
      for (const entry of (result as InputResult).gone ?? []) others.set(entry.video, entry);
    }
  }
  for (const { video, finding } of present) if (finding) others.delete(video);
  const findings = findingsOf(job);
  const gone = [...others.values()].filter((entry) => findings.holds(entry)).sort(byVideo);
  const versions = await versionsOfAgainst(shape.against);
  const hash = createHash('sha256').update(JSON.stringify([shape, versions, present.length]));
  for (const { video, finding, error, bytes } of [...present.sort(byVideo), ...gone])
    hash.update(JSON.stringify([video, finding?.slice(2), error, bytes]));
  return {
    present,
    gone,
    stamp: hash.digest('hex'),
    isUnversioned: versions.includes(undefined) || shape.for !== undefined,
  };
}

export async function isTableCurrent(kind: JobKind, run: Run, shape: Shape, result: TableResult): Promise<boolean> {
  if (!existsSync(paths.generation(run.job))) return false; // a dry run's plan is not stored
  const written = lastWritten(run.job);
  if (!written || (written.kept.length > 0 && !existsSync(keptFileOf(run.job)))) return false;
  if ((await new TableFile(run.job).look()) !== result.checksum) return false;
  return (await readContents(kind, run, shape))?.stamp === result.stamp;
}

/** A task that is at work may have findings that are not on record yet, so the files are listed before the claims. */
export async function pruneFindings(job: Job, workspace: Workspace): Promise<void> {
  const findings = findingsOf(job);
  const files = findings.files();
  if (files.length < 2 || (await liveClaims(job.folder)).length > 1) return;
  const used = [...readAllJournals(paths.generation(job)).values()].flatMap(({ owner }) => foundIn(owner));
  workspace.assertClaim();
  findings.prune(files, used);
}

export async function makeTable(subject: Subject, run: Run, shape: Shape, workspace: Workspace): Promise<TableResult> {
  const { job } = run;
  await pruneFindings(job, workspace);
  const contents = await readContents(undefined, run, shape);
  if (!contents) throw new Error('some videos, which the table depends on, are not done');
  const { present, gone, stamp, isUnversioned } = contents;
  const findings = findingsOf(job);
  const rows = new TableRows(subject, findings, shape, run);
  const format = formatNamedBy(job.plan.output)!;
  await writeTable(rows.from([present]), subject.columns, format, await openPlainFile(workspace.scratch));
  workspace.assertClaim();
  if (gone.length === 0) rmSync(keptFileOf(job), { force: true });
  else {
    const kept = new TableRows({ ...subject, relate: undefined }, findings, {}, run).from([gone]);
    const sink = await new FileLocation(keptFileOf(job)).create(workspace.fsync, () => workspace.assertClaim());
    await writeTable(kept, subject.columns, 'jsonl', sink);
  }
  const checksum = await new TableFile(job).publish(workspace.scratch, workspace);
  const result = { summary: rows.summary(), kept: gone.map(({ video }) => video) };
  await writtenRecords(job).store('written', { result }, workspace);
  const broken = present.filter(({ finding }) => !finding);
  const firstBroken = broken[0] && `${broken[0].video}: ${broken[0].error}`;
  return { stamp, checksum, brokenVideos: broken.length, firstBroken, isUnversioned };
}
