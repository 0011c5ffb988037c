// The last step: one task removes the clips that nothing asks for, and writes each folder's table from what is there.
import { createHash } from 'node:crypto';
import { existsSync } from 'node:fs';
import { dirname } from 'node:path';
import { BufferedWriter } from '../../io/bytes/buffered-writer.js';
import { openPlainFile } from '../../io/bytes/sink.js';
import { decodeUtf8 } from '../../io/bytes/text.js';
import { FILE_CONCURRENCY, forEachLimited, mapLimited } from '../../io/concurrency.js';
import { countOf } from '../../io/counts.js';
import { describeError, listSome } from '../../io/errors.js';
import { listFolder, removeIfEmpty } from '../../io/fs/files.js';
import { flushEntries } from '../../io/fs/flush.js';
import { TempFolder } from '../../io/fs/temp-folder.js';
import { below, placeAt } from '../../io/locations/index.js';
import { forgetListings } from '../../io/locations/store.js';
import { groupBy } from '../../io/lists.js';
import { RecordSorter } from '../../io/sort/sorter.js';
import { surveyTask } from '../../job/run/survey.js';
import { paths, recordsOf, shortHash } from '../../job/store/folder.js';
import { ranksOf } from '../../job/store/plan.js';
import { ResultRecords } from '../../job/store/result-records.js';
import type { Item, Job, JobKind, Run, Warning, Workspace } from '../../job/types.js';
import { addTo } from '../manifest/sorting.js';
import type { Sums } from '../report.js';
import { lookAtListed } from '../sources/members.js';
import { isGone } from '../sources/video.js';
import { TableFile } from '../tables/table-file.js';
import type { Cutter, VideosResult } from './cutter.js';
import { asideFolder, asideName, ClipFiles, ClipWriter, fingerprintIn } from './files.js';
import { type HeldClip, type Holding, Holdings } from './holdings.js';
import type { FolderTypes } from './kind.js';
import { folderOf, type FolderSettings, stemOfFile, tableOf } from './names.js';
import { type Row, RowWriter } from './rows.js';
import { addSums } from './update.js';

const SORT_BYTES = 48 << 20;
const VIDEOS_AT_ONCE = 256;
/** The split of an output that has none. */
const WHOLE = '';

export interface TableData {
  kind: 'clip-table';
  classes?: string[];
  /** Those that the manifest has now. */
  splits?: string[];
  isListed?: true;
}

export interface TableResult {
  /** A hash of all that the tables were made from. */
  stamp: string;
  /** Each table's split and checksum. */
  tables: [string, string][];
  clipSums: Sums['clipSums'];
  damaged: Sums['damaged'];
  warnings: Warning[];
}

const tableFile = (job: Job<FolderSettings>, split: string): TableFile =>
  new TableFile(job, tableOf(job.plan, split), `table-${shortHash(split)}`);

const splitRecords = (job: Job): ResultRecords<string[]> => new ResultRecords(recordsOf(job));

/** The tables that the job has written, or would write. */
export function tablesOf(job: Job<FolderSettings>, { splits = [WHOLE] }: TableData): TableFile[] {
  const earlier = job.plan.settings.splitPath === undefined ? [] : (splitRecords(job).find('splits') ?? []);
  return [...new Set([...earlier, ...splits])].map((split) => tableFile(job, split));
}

/** Takes the tables away before any clip is touched, so that one which is there is of a complete run. */
export async function withdrawTables(job: Job<FolderSettings>, data: TableData, workspace: Workspace): Promise<void> {
  for (const table of tablesOf(job, data)) {
    const slot = await table.slot();
    const { place, present } = slot;
    if (present === undefined) continue;
    if (slot.conflict()) throw new Error(`${place.label}: ${slot.conflict()}`);
    workspace.assertClaim();
    await placeAt(place.label).remove();
    if (workspace.fsync && place.canRename) await flushEntries(dirname(place.label));
  }
}

/** The results of the phase before the table's. Undefined while one is lacking. With no `kind`, records are taken at their word. */
export async function readVideoResults(
  kind: JobKind | undefined,
  run: Run,
): Promise<Map<Item, VideosResult> | undefined> {
  if (!existsSync(paths.generation(run.job))) return undefined; // a dry run's plan is not stored
  const results = new Map<Item, VideosResult>();
  for (const rank of ranksOf(run.job.plan.phases.at(-2)!)) {
    const { items, done } = await surveyTask(kind, run, rank);
    if (done.size < items.length) return undefined;
    for (const [item, { result }] of done) results.set(item, result as VideosResult);
  }
  return results;
}

/** The holdings of the videos that have left the plan, or the streams that they came in. */
export function unplannedIds(holdings: Holdings, results: Map<Item, VideosResult>): string[] {
  const planned = new Set([...results.values()].flatMap(({ parts }) => parts));
  return holdings.ids().filter((id) => !planned.has(id));
}

/** A video that has left the plan keeps its clips, unless its rows were deleted and it could give them again. */
async function mustGo({ epoch, listedAs }: Holding, now: string, { isListed }: TableData): Promise<boolean> {
  if (epoch !== now) return true;
  return isListed === true && listedAs !== undefined && !(await isGone(await lookAtListed('', listedAs)));
}

/** Gives a hash of all that the tables follow from. `visit` gets each clip, with its text. */
async function readClips(
  { job, signal }: Run<FolderTypes>,
  data: TableData,
  visit?: (holding: Holding, texts: Buffer[]) => Promise<void>,
): Promise<string> {
  const holdings = new Holdings(job);
  const hash = createHash('sha256').update(JSON.stringify(data.classes ?? null));
  const ids = holdings.ids().sort();
  for (let at = 0; at < ids.length; at += VIDEOS_AT_ONCE) {
    signal?.throwIfAborted();
    const some = ids.slice(at, at + VIDEOS_AT_ONCE).flatMap((id) => holdings.read(id) ?? []);
    const clips = some.flatMap(({ clips: own, split }) => own.map((clip) => ({ clip, split })));
    const found = await mapLimited(clips, FILE_CONCURRENCY, async ({ clip, split }) => {
      const files = new ClipFiles(job, split);
      // A bucket's version is a checksum, and saves a request.
      const version = placeAt(files.folder).isBucket ? (await files.info(clip.stem, 'txt'))?.version : undefined;
      const text = visit || !version ? await files.text(clip.stem) : undefined;
      if (visit && (!text || (await files.look(clip)) !== 'whole'))
        throw new Error(`${files.place(clip.stem, 'mp4').label} or its text has gone meanwhile; run the command again`);
      return { text, version: version ?? text?.toString('latin1') };
    });
    hash.update(JSON.stringify([some, found.map(({ version }) => version)]));
    let next = 0;
    for (const holding of visit ? some : [])
      await visit!(
        holding,
        holding.clips.map(() => found[next++].text!),
      );
  }
  return hash.digest('hex');
}

/** The MP4 files in the job's folders, each as its split and its name. */
async function listVideos(job: Job<FolderSettings>, splits: Iterable<string>): Promise<[string, string][]> {
  const lists = await mapLimited([...new Set(splits)], FILE_CONCURRENCY, async (split) => {
    const names = await placeAt(folderOf(job.plan, split)).children();
    return names.filter((name) => /^[^.].*\.mp4$/s.test(name)).map((name): [string, string] => [split, name]);
  });
  return lists.flat();
}

/** Trainers take every video in a folder, such as the clips that a job whose records are lost has left there. */
async function assertNoStrays(job: Job<FolderSettings>, splits: Iterable<string>, clips: number): Promise<void> {
  const videos = await listVideos(job, splits);
  if (videos.length <= clips) return;
  const owners = new Holdings(job).owners();
  const strays = videos
    .filter(([split, name]) => !owners.has(`${split}/${stemOfFile(name)}`))
    .map(([split, name]) => placeAt(below(folderOf(job.plan, split), name)).label);
  if (strays.length > 0)
    throw new Error(
      `trainers would take these for clips, and this job did not write them; move them somewhere else:${listSome(strays.sort())}`,
    );
}

export async function isTableCurrent(
  kind: JobKind,
  run: Run<FolderTypes>,
  data: TableData,
  result: TableResult,
): Promise<boolean> {
  const { job } = run;
  for (const [split, checksum] of result.tables) if ((await tableFile(job, split).look()) !== checksum) return false;
  const splits = result.tables.map(([split]) => split);
  if ((await listVideos(job, splits)).length > result.clipSums!.clips) return false;
  const results = await readVideoResults(kind, run);
  if (!results) return false;
  const holdings = new Holdings(job);
  const stay = await mapLimited(unplannedIds(holdings, results), FILE_CONCURRENCY, async (id) => {
    const holding = holdings.read(id);
    if (!holding?.clips.length || (await mustGo(holding, holdings.epoch, data))) return false;
    return new ClipFiles(job, holding.split).holds(holding.clips);
  });
  return stay.every(Boolean) && (await readClips(run, data)) === result.stamp;
}

export class TableStep {
  private readonly job: Job<FolderSettings>;
  private readonly holdings: Holdings;
  private count = 0;

  constructor(
    private readonly cutter: Cutter,
    private readonly data: TableData,
    private readonly workspace: Workspace,
  ) {
    this.job = cutter.run.job;
    this.holdings = cutter.holdings;
  }

  async run(): Promise<TableResult> {
    const { cutter, holdings, job } = this;
    forgetListings();
    const results = await readVideoResults(undefined, cutter.run);
    if (!results) throw new Error('some videos, which it depends on, are not done');
    await forEachLimited(unplannedIds(holdings, results), FILE_CONCURRENCY, (id) => this.tidy(id));
    cutter.startOver();
    const damaged: Sums['damaged'] = [];
    const waiting = [...results].filter(
      ([, { waits, parts }]) => waits && parts.some((id) => holdings.read(id)?.lacks === 'names'),
    );
    await forEachLimited(waiting, cutter.inFlight, async ([item]) => {
      damaged.push(...(await cutter.update(item, this.newWorkspace(), true)).sums.damaged);
    });
    await cutter.close();
    await this.restoreTexts();
    const temp = new TempFolder(cutter.run.tuning.tmpDir ?? dirname(this.workspace.scratch));
    const written = await this.write(temp).finally(() => temp.remove());
    const aside = listFolder(asideFolder(job)).sort();
    const message = `it holds ${countOf(aside.length, 'captions')} that this job did not write, of clips that have gone or changed, such as ${aside[0]}; delete what you no longer need`;
    if (aside.length > 0) cutter.run.onNotice?.(`warning: ${asideFolder(job)}: ${message}`);
    return { ...written, damaged, warnings: aside.length > 0 ? [{ source: asideFolder(job), message }] : [] };
  }

  private newWorkspace(): Workspace {
    return { ...this.workspace, scratch: `${this.workspace.scratch}-t${this.count++}` };
  }

  private writerFor(split: string | undefined): ClipWriter {
    return new ClipWriter(this.job, split, this.holdings, this.newWorkspace());
  }

  /** Of a video that has left the plan, only whole clips stay, if any do. */
  private async tidy(id: string): Promise<void> {
    const { holdings, cutter } = this;
    const holding = holdings.read(id);
    if (holding) {
      const writer = this.writerFor(holding.split);
      const { clips: olds, whole } = await writer.survey(holding, holding.epoch !== cutter.epoch);
      const staying = (await mustGo(holding, cutter.epoch, this.data)) ? [] : whole;
      const clips = staying.flatMap((clip) => (clip.cut in holding.cuts ? { ...clip, otherCaptions: undefined } : []));
      await writer.exchange(id, olds, { ...holding, clips, next: undefined }, new Map());
      if (clips.length > 0) return;
      if (holding.split !== undefined) removeIfEmpty(writer.folder);
    }
    this.workspace.assertClaim();
    holdings.remove(id);
  }

  private async restoreTexts(): Promise<void> {
    const aside = new Set(listFolder(asideFolder(this.job)));
    for (const id of aside.size > 0 ? this.holdings.ids() : []) {
      const { clips, split } = this.holdings.read(id)!;
      const own = clips.filter((clip) => aside.delete(asideName(clip)));
      const writer = this.writerFor(split);
      await forEachLimited(own, FILE_CONCURRENCY, (clip) => writer.restoreText(clip));
    }
    // A renamed video's clips are the same files under new keys. One with a caption may be another row of the same range.
    const orphans = groupBy([...aside], fingerprintIn);
    for (const id of aside.size > 0 ? this.holdings.ids().sort() : []) {
      const { clips, split } = this.holdings.read(id)!;
      const writer = this.writerFor(split);
      for (const clip of clips) {
        const names = orphans.get(clip.fingerprint);
        if (names?.length !== 1 || clip.caption || (await writer.text(clip.stem))?.length !== 0) continue;
        orphans.delete(clip.fingerprint);
        await writer.restoreText(clip, names[0]);
      }
    }
    removeIfEmpty(asideFolder(this.job));
  }

  private captionOf(text: Buffer, clip: HeldClip, split: string | undefined): string {
    try {
      return decodeUtf8(text, new ClipFiles(this.job, split).place(clip.stem, 'txt').label);
    } catch (error) {
      throw new Error(describeError(error)); // it is no refusal, since work has been done
    }
  }

  private async write(temp: TempFolder): Promise<Pick<TableResult, 'stamp' | 'tables' | 'clipSums'>> {
    const { job, data, workspace } = this;
    const rows = new RowWriter(data.classes);
    const sorter = new RecordSorter(SORT_BYTES, temp.newFile);
    const splits = new Set<string>();
    let sums: Sums['clipSums'];
    let emptyCaptions = 0;
    const stamp = await readClips(this.cutter.run, data, async (holding, texts) => {
      const { split = WHOLE, source } = holding;
      sums = addSums([sums, holding.sums]);
      for (const [i, clip] of holding.clips.entries()) {
        const caption = this.captionOf(texts[i], clip, split);
        emptyCaptions += Number(caption.trim() === '');
        splits.add(split);
        await addTo(sorter, `${split}\0${clip.stem}`, 0, [split, rows.add(clip, source, caption)]);
      }
    });
    if (sorter.count === 0) throw new Error('it would have no rows, since every clip was dropped or left out');
    await assertNoStrays(job, splits, sorter.count);
    const clipSums = { ...sums!, clips: sorter.count, emptyCaptions };
    const built = new Map<string, string>();
    let writer: BufferedWriter | undefined;
    try {
      for (const record of await sorter.sorted()) {
        const [split, row] = JSON.parse(record.text()) as [string, Row];
        if (!built.has(split)) {
          await writer?.commit();
          built.set(split, this.newWorkspace().scratch);
          writer = new BufferedWriter(await openPlainFile(built.get(split)!), workspace.signal);
        }
        await writer!.write(Buffer.from(rows.write(row)));
      }
      await writer!.commit();
    } catch (error) {
      await writer?.abort();
      throw error;
    }
    await splitRecords(job).store('splits', { result: [...splits] }, workspace);
    const tables: TableResult['tables'] = [];
    for (const [split, path] of built) {
      tables.push([split, await tableFile(job, split).publish(path, workspace)]);
      // The folder itself may be new.
      const folder = folderOf(job.plan, split);
      if (workspace.fsync && placeAt(folder).canRename) await flushEntries(dirname(folder)).catch(() => undefined);
    }
    return { stamp, tables, clipSums };
  }
}
