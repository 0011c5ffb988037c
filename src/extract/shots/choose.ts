// From what was found in the videos to the shots that become clips.
import { openPlainFile } from '../../io/bytes/sink.js';
import { FILE_CONCURRENCY, mapLimited } from '../../io/concurrency.js';
import { countOf } from '../../io/counts.js';
import { concerning, faultOf } from '../../io/faults.js';
import { compareText } from '../../io/fs/folders.js';
import { shortHash } from '../../job/store/folder.js';
import { type Cells, writeTable } from '../../table/writer.js';
import { fitToCell } from '../../video/shots/trail.js';
import { readAnnotation } from '../captions/sidecars.js';
import { refuseLoss } from '../outputs/earlier.js';
import type { ExtractSettings } from '../settings.js';
import { isUnversioned, type Video } from '../sources/video.js';
import type { Entry, Findings } from '../tables/findings.js';
import { publicNameOf } from '../tables/names.js';
import { filterOf } from '../tables/rows.js';
import { SHOT_TABLE, type ShotRow } from '../tables/shot-table.js';
import type { Shape } from '../tables/subject.js';
import { type Choice, type ChoiceFile, ChoiceWriter, type Row, type Summary } from './choice-file.js';
import { keyOfShot } from './names.js';
import { findOriginals, Rank, type Ranked } from './originals.js';
import { usabilityFor } from './usable.js';

const VIDEOS_AT_ONCE = 256;

/** The keys of a video's clips that are in the output. */
export type HeldKeys = [videoId: string, keys: string[]];

export interface Choosing {
  /** The videos that were looked at, by id. */
  looked: Map<string, { video: Video; entry: Entry }>;
  findings: Findings;
  settings: ExtractSettings;
  shape: Shape;
  /** The last choice, and what the output has of that. */
  earlier?: ChoiceFile;
  held?: AsyncIterable<HeldKeys>;
  signal?: AbortSignal;
}

/** A key's frames tell it from the others of its video. */
const framesIn = (key: string): string => key.slice(key.lastIndexOf('_') + 1);

class Chooser {
  readonly counts = { found: 0, belowMinSeconds: 0, duplicates: 0, chosen: 0, videosWithoutClips: 0 };
  readonly summary = { counts: this.counts, filteredRows: 0, hasBroken: false, isPassing: false };
  kept = 0;
  /** The clips in the output that no longer pass. */
  leaving = 0;
  /** By video. The keys are joined, since there may be millions. */
  private readonly held = new Map<string, string>();
  private readonly holds: ReturnType<typeof filterOf>;
  private readonly isUsable: (row: Row) => boolean;

  constructor(private readonly work: Choosing) {
    this.isUsable = usabilityFor(work.settings);
    this.holds = filterOf(SHOT_TABLE, work.shape);
  }

  /** Writes each video's choice, and gives the rows of the table: all shots, before --where. */
  async *choose(writer: ChoiceWriter): AsyncGenerator<Cells[]> {
    const { looked, shape, held = [], signal } = this.work;
    for await (const [id, keys] of held) if (keys.length > 0) this.held.set(id, keys.map(framesIn).join());
    this.refuseNewClasses();
    const videos = [...new Set([...looked.keys(), ...this.held.keys()])].sort(compareText);
    const mayHave = (id: string, rank: number): boolean =>
      looked.has(id) ? rank >= Rank.Wanted || (rank === Rank.Cut && this.held.has(id)) : rank === Rank.Kept;
    const rowsOf = (id: string, rank: number): Ranked[] => (mayHave(id, rank) ? this.lookUp(id).ranked : []);
    const complete = await findOriginals(videos, rowsOf, shape.against, signal);
    for (let from = 0; from < videos.length; from += VIDEOS_AT_ONCE) {
      signal?.throwIfAborted();
      const block = videos.slice(from, from + VIDEOS_AT_ONCE);
      const table: Cells[] = [];
      const choices = await mapLimited(
        block.map((id) => this.chooseRows(id, complete, table)),
        FILE_CONCURRENCY,
        (choice) => this.annotate(choice),
      );
      for (const choice of choices) await writer.add(choice);
      yield table;
    }
  }

  /** A video's shots that are long enough, and its clips that are in the output. */
  private lookUp(id: string): { ranked: Ranked[]; short: number; before?: Choice; cut: Row[] } {
    const { looked, findings, shape, earlier } = this.work;
    const held = new Set(this.held.get(id)?.split(','));
    const before = earlier?.read(id);
    const cut = [...(before?.rows ?? []), ...(before?.spare ?? [])]
      .filter((row) => held.has(framesIn(row.id)))
      .sort((a, b) => a.start_frame - b.start_frame);
    const { video, entry } = looked.get(id) ?? {};
    if (!video || !entry) {
      if (cut.length < held.size) throw refuseLoss([id], 'the job has lost its list of their shots');
      return { ranked: cut.map((row) => [row, Rank.Kept]), short: 0, before, cut };
    }
    // One that was cut as a duplicate keeps its place, so that a rerun gives what a first run does.
    const originals = new Set(cut.flatMap((row) => (row.duplicate_of === null ? row.id : [])));
    const name = publicNameOf(video);
    const found = SHOT_TABLE.rowsOf(entry, findings);
    const ranked = found
      .filter(({ duration }) => duration >= (shape.minSeconds ?? 0))
      .map(({ video: _video, ...row }): Ranked => {
        row.id = keyOfShot(id, row.start_frame, row.end_frame);
        if (!this.passes({ ...row, video: name })) return [row, Rank.Unwanted];
        return [row, originals.has(row.id) ? Rank.Cut : this.isUsable(row) ? Rank.Wanted : Rank.Unwanted];
      });
    return { ranked, short: found.length - ranked.length, before, cut };
  }

  private passes(row: ShotRow): boolean {
    try {
      return this.holds?.(row) ?? true;
    } catch (error) {
      throw concerning(`--where failed on a shot of ${row.video}`, error);
    }
  }

  /** A video that has moved to another class would keep its old label. Its shots tell it, whatever its name and time. */
  private refuseNewClasses(): void {
    const { looked, earlier } = this.work;
    const markOf = (row: Row): string => shortHash(`${row.start_frame} ${row.end_frame} ${row.hash}`);
    const goneByMark = new Map<string, string>();
    for (const id of this.held.keys())
      if (!looked.has(id) && earlier?.read(id)?.className !== undefined)
        goneByMark.set(markOf(this.lookUp(id).cut[0]), id);
    for (const [id, { video }] of goneByMark.size > 0 ? looked : []) {
      if (!video.folderClass || this.held.has(id)) continue;
      const marks = new Set(this.lookUp(id).ranked.map(([row]) => markOf(row)));
      for (const gone of [...marks].flatMap((mark) => goneByMark.get(mark) ?? [])) {
        const { before, cut } = this.lookUp(gone);
        if (before!.className !== video.folderClass.className && cut.every((row) => marks.has(markOf(row))))
          throw refuseLoss([gone], `${video.source} has the same shots in another class`);
      }
    }
  }

  private chooseRows(id: string, complete: (one: Ranked) => boolean, table: Cells[]): Choice {
    const { counts, summary } = this;
    const { ranked, short, before, cut } = this.lookUp(id);
    const ofOtherSets = ranked.filter(complete);
    const all = ranked.map(([row]) => row);
    const { annotation, sidecars } = before ?? {};
    const { video, entry } = this.work.looked.get(id) ?? {};
    if (!video || !entry) {
      // Its clips cannot be made again, and must not stay in a set that --where is to keep apart from another.
      if (
        this.work.shape.where?.includes('duplicate_of') &&
        ofOtherSets.some(([row]) => !this.passes({ ...row, video: id }))
      )
        throw refuseLoss([id], 'they repeat shots of --against');
      this.kept += all.length;
      return { video: id, rows: all, annotation, sidecars, className: before?.className, spare: [] };
    }
    const name = publicNameOf(video);
    const rows = all.filter((row) => {
      const cells = { ...row, video: name, hash: fitToCell(row.hash) };
      table.push(cells);
      return this.passes(cells);
    });
    counts.found += all.length + short;
    counts.belowMinSeconds += short;
    counts.duplicates += all.filter((row) => row.duplicate_of !== null).length;
    counts.chosen += rows.length;
    counts.videosWithoutClips += Number(rows.length === 0 && entry.error === undefined);
    summary.filteredRows += all.length - rows.length;
    summary.isPassing ||= isUnversioned(video);
    const keys = new Set(rows.map((row) => row.id));
    const failure = entry.error === undefined ? undefined : { damage: entry.error, isTransient: entry.isTransient };
    const spare = cut.filter((row) => !keys.has(row.id));
    if (!failure) this.leaving += spare.length;
    return { video: id, rows, annotation, sidecars, className: video.folderClass?.className, failure, spare };
  }

  /** Sidecars are read here, and not when a clip is cut, since they may go with their video. */
  private async annotate(choice: Choice): Promise<Choice> {
    const video = this.work.looked.get(choice.video)?.video;
    const sidecars = shortHash(JSON.stringify([video?.sidecars, video?.folderClass !== undefined]));
    try {
      if (video && choice.rows.length > 0 && sidecars !== choice.sidecars) {
        const { caption, label, meta } = await readAnnotation(video);
        choice = { ...choice, sidecars, annotation: { caption, label: video.folderClass ? undefined : label, meta } };
      }
    } catch (error) {
      const { blame, message: damage, isTransient } = faultOf(error);
      if (blame !== 'input') throw concerning(video!.source, error);
      choice = { ...choice, failure: { damage, isTransient } };
    }
    this.summary.hasBroken ||= choice.failure !== undefined;
    this.summary.isPassing ||= choice.failure?.isTransient === true;
    return choice;
  }
}

/** Broken videos fail when they are to be cut, each by its name, so they do not count as a lack here. */
function assertSomeLeft({ counts, summary, kept, leaving }: Chooser): void {
  // New videos may only repeat the clips of gone ones. Those do not excuse a filter that takes all others away.
  if (counts.chosen > 0 || (kept > 0 && leaving === 0)) return;
  const causes = Object.entries({ '--min-seconds': counts.belowMinSeconds, '--where': summary.filteredRows })
    .filter(([, shots]) => shots > 0)
    .map(([flag, shots]) => `${flag} dropped ${countOf(shots, 'shots')}`);
  if (causes.length > 0) throw new Error(`no shot is left: ${causes.join(', and ')}`);
  if (!summary.hasBroken && kept === 0) throw new Error('no shot was found in any video');
}

/** Writes the choice to `files.choice`, and all shots to `files.table`. It fails if no shot is left. */
export async function writeChoice(
  work: Choosing,
  files: { choice: string; table?: string; fsync: boolean },
  facts: Pick<Summary, 'version' | 'runId' | 'isPassing'>,
): Promise<void> {
  const chooser = new Chooser(work);
  const writer = await ChoiceWriter.open(files.choice, files.fsync);
  try {
    const blocks = chooser.choose(writer);
    if (files.table === undefined) while (!(await blocks.next()).done);
    else await writeTable(blocks, SHOT_TABLE.columns, 'parquet', await openPlainFile(files.table, files.fsync));
    assertSomeLeft(chooser);
    await writer.commit({ ...chooser.summary, ...facts, isPassing: facts.isPassing || chooser.summary.isPassing });
  } catch (error) {
    await writer.abort();
    throw error;
  }
}
