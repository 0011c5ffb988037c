// The work on one video: it finds what the folder lacks, takes that from a worker, and puts it in place.
import { createReadStream, realpathSync, rmSync } from 'node:fs';
import { FILE_CONCURRENCY, forEachLimited } from '../../io/concurrency.js';
import { attempt, RefusedError } from '../../io/errors.js';
import { badInput, faultOf } from '../../io/faults.js';
import { groupBy } from '../../io/lists.js';
import { NOT_OURS } from '../../job/run/results.js';
import { assertUnchanged } from '../../job/run/task.js';
import { shortHash } from '../../job/store/folder.js';
import type { Workspace } from '../../job/types.js';
import { escapeKey } from '../../tar/format/names.js';
import { readAnnotation } from '../captions/sidecars.js';
import { clipFacts, numberedKey } from '../outputs/layout.js';
import { clipSumsOf, sourceOfRange } from '../outputs/samples.js';
import { type Sums, Tally } from '../report.js';
import { lookAtListed } from '../sources/members.js';
import { writeCopy } from '../sources/prefetcher.js';
import type { FetchedVideo } from '../sources/stream.js';
import { type Annotation, fileOf, isGone, isUnversioned, type ListedClip, versionOfVideo } from '../sources/video.js';
import type { FramesPool } from '../workers/pool.js';
import type { VideoOutcome } from '../workers/service.js';
import type { Cutter } from './cutter.js';
import { type Built, byStem, ClipWriter, mediaOf } from './files.js';
import type { Cut, HeldClip, Holding } from './holdings.js';
import { stemOfKey } from './names.js';
import { describeRange, type FolderVideo, hashOfRequest, idOf, isLost, isTakenOnTrust } from './request.js';

/** One range that is asked for. A video that has no rows has one. */
interface Ask {
  key: string;
  cut: string;
  annotation: Annotation;
  listed?: ListedClip;
}

/** A clip's files, in the folder or under scratch names. */
type Piece = { clip: HeldClip; built?: Built; isTaken?: boolean };

const pieceId = (cut: string, window: number | null | undefined): string => `${cut} ${window ?? ''}`;

export function addSums(all: readonly Sums['clipSums'][]): Sums['clipSums'] {
  const tally = new Tally();
  const none = { ...tally.sums };
  for (const clipSums of all) tally.addItem('', { sums: { ...none, clipSums }, parts: [], kept: 0 }, true);
  return tally.sums.clipSums;
}

export class Update {
  readonly id: string;
  /** The ranges to cut, each once. */
  missing: Ask[] = [];
  waits = false;
  /** What went wrong with the video or one of its ranges, while the rest stands. */
  readonly problems: { source: string; error: unknown }[] = [];
  outcome: VideoOutcome | undefined;
  private readonly writer: ClipWriter;
  private readonly held: Holding | undefined;
  private readonly cuts: Holding['cuts'] = {};
  private readonly pieces = new Map<string, Piece>();
  private asks: Ask[] = [];
  private olds: HeldClip[] = [];
  private whole = new Map<string, HeldClip>();
  private isLost = false;
  private request = '';

  constructor(
    readonly video: FolderVideo,
    private readonly cutter: Cutter,
    private readonly workspace: Workspace,
    private readonly mayWait: boolean,
  ) {
    this.id = idOf(video);
    this.writer = new ClipWriter(cutter.run.job, video.split, cutter.holdings, workspace);
    this.held = cutter.holdings.read(this.id);
  }

  /** Whether nothing had to be cut, or written. */
  get wasDone(): boolean {
    return !this.outcome && this.held?.request === this.request;
  }

  /** Finds what must be cut. */
  async review(): Promise<void> {
    const { video, held, cutter } = this;
    await this.refuseNamesake();
    this.isLost = held?.epoch === cutter.epoch && (await isLost(video, held));
    this.request = await hashOfRequest(video);
    const { clips, whole } = await this.writer.survey(held, cutter.overwrites || held?.epoch !== cutter.epoch);
    this.olds = clips;
    this.whole = byStem(whole);
    this.asks = await this.readAsks().catch((error: unknown) => (this.fail(error), []));
    const isKnown = this.isLost || !isUnversioned(video) || isTakenOnTrust(video);
    for (const clip of isKnown ? whole : []) this.pieces.set(pieceId(clip.cut, clip.window), { clip });
    for (const [cut, [ask]] of groupBy(this.asks, (each) => each.cut)) {
      const earlier = isKnown ? held?.cuts[cut] : undefined;
      const isAccepted = earlier?.damage === undefined || this.isLost || cutter.run.tuning.allowDamaged;
      if (isAccepted && earlier?.windows.every((window) => this.pieces.has(pieceId(cut, window))))
        this.cuts[cut] = earlier;
      else this.missing.push(ask);
    }
    if (!cutter.hasWindows) await this.findStrangers(this.asks.map(({ key }) => stemOfKey(key)));
    if (this.waits) this.missing = [];
  }

  /** The video with only the ranges that are missing. */
  get narrowed(): FolderVideo {
    return { ...this.video, clips: this.video.clips && this.missing.map(({ listed }) => listed!) };
  }

  async cut(fetched: FetchedVideo, pool: FramesPool, signal: AbortSignal): Promise<void> {
    const scratch = this.writer.newScratch();
    try {
      const outcome = await pool
        .extract(fetched, { scratch, makes: 'spool' }, signal)
        .finally(
          async () => fetched.copy ?? fetched.error ?? assertUnchanged(this.video, await versionOfVideo(this.video)),
        )
        .catch((error: unknown) => this.fail(error));
      if (outcome) await this.unpack((this.outcome = outcome), scratch);
    } finally {
      rmSync(scratch, { force: true });
    }
  }

  /** Puts the clips in place, and gives what the folder then holds of the video. */
  async publish(): Promise<Holding> {
    const { video, cutter, whole, writer } = this;
    const olds = byStem(this.olds);
    let wanted = this.wantedClips();
    const strangers = await this.findStrangers(wanted.map(({ clip }) => clip.stem));
    if (this.waits) wanted = wanted.filter(({ clip }) => olds.get(clip.stem)?.cut === clip.cut);
    const built = new Map<string, Built>();
    await forEachLimited(wanted, FILE_CONCURRENCY, async ({ clip, from }) => {
      const { stem, sound } = clip;
      // Files of unknown origin may be these very clips, with the user's captions.
      if (strangers.has(stem))
        this.olds.push({ ...clip, shows: undefined, fingerprint: (await writer.fingerprintOf(stem)) ?? '' });
      else if (sound && sound.extension !== olds.get(stem)?.sound?.extension && !cutter.overwrites)
        if (await writer.info(stem, sound.extension)) throw this.inTheWay(stem, sound.extension);
      const there = whole.get(stem);
      if (there?.fingerprint === clip.fingerprint && JSON.stringify(there.sound) === JSON.stringify(sound)) return;
      built.set(stem, await this.filesFor(from));
    });
    const kept = this.keptBeside(wanted.map(({ clip }) => clip));
    for (const { cut } of kept) this.cuts[cut] ??= this.held!.cuts[cut];
    const made = [...this.asks.map(({ cut }) => cut), ...new Set(kept.map(({ cut }) => cut))];
    const holding: Holding = {
      source: video.source,
      listedAs: video.listedAs,
      split: video.split,
      version: this.version,
      epoch: cutter.epoch,
      request: this.request,
      cuts: this.cuts,
      clips: [...wanted.map(({ clip }) => clip), ...kept],
      sums: addSums(made.map((cut) => this.cuts[cut]?.sums)),
      hasKept: kept.length > 0 || undefined,
      lacks: this.waits ? 'names' : this.problems.length > 0 ? 'failed' : undefined,
    };
    const rival = cutter.holdings.read(this.id);
    if (rival && rival.source !== (this.held ?? video).source) throw this.clashWith(rival.source);
    await writer.exchange(this.id, this.olds, holding, built);
    return holding;
  }

  /** Removes what was cut and not published. */
  clear(): void {
    for (const { built = {} } of this.pieces.values())
      for (const path of Object.values(built)) rmSync(path, { force: true });
  }

  private get version(): string {
    return this.isLost ? this.held!.version : this.video.version;
  }

  /** Unless the video may be skipped, its clips stay as they are. */
  private fail(error: unknown): void {
    if (error instanceof RefusedError || faultOf(error).blame !== 'input' || !this.cutter.skips) throw error;
    this.workspace.signal?.throwIfAborted();
    this.problems.push({ source: this.video.source, error });
  }

  private async readAsks(): Promise<Ask[]> {
    const { video } = this;
    const own = await readAnnotation(video);
    const cutOf = (listed?: ListedClip): string =>
      shortHash(JSON.stringify([this.cutter.epoch, this.version, describeRange(listed)]));
    if (!video.clips) return [{ key: escapeKey(video.id), cut: cutOf(), annotation: own }];
    return video.clips.map((listed) => {
      const { key, caption = own.caption, label = own.label, className = own.className, meta = own.meta } = listed;
      return { key, cut: cutOf(listed), annotation: { caption, label, className, meta }, listed };
    });
  }

  /** Gives each file of the spool a file of its own. */
  private async unpack(outcome: VideoOutcome, spool: string): Promise<void> {
    const { narrowed, cutter, version } = this;
    const { clips = [], sizes = [], damage, isSilent } = outcome;
    let end = 0;
    const offsets = sizes.map((size) => (end += size) - size);
    const take = async (entry: number): Promise<{ path: string; fingerprint: string; bytes: number }> => {
      const [path, start, bytes] = [this.writer.newScratch(), offsets[entry], sizes[entry]];
      // A stream that is opened before it is read would have no one to hear of its failure.
      async function* chunks(): AsyncGenerator<Buffer> {
        yield* createReadStream(spool, { start, end: start + bytes - 1, highWaterMark: 1 << 20 });
      }
      return { path, bytes, fingerprint: await writeCopy(path, chunks(), true) };
    };
    const byRange = groupBy(clips, ({ range }) => range);
    for (const [range, { cut, listed }] of this.missing.entries()) {
      const own = byRange.get(range) ?? [];
      const problem = own.find((clip) => clip.problem)?.problem;
      const made = own.filter(({ frames }) => frames.length > 0);
      if (problem) this.problems.push({ source: sourceOfRange(narrowed, range), error: badInput(problem) });
      for (const planned of made) {
        const { window, file, soundEntry, start } = planned;
        const { path, ...mp4 } = await take(file!.entry);
        const sound = soundEntry === undefined ? undefined : await take(soundEntry);
        const extension = cutter.soundExtension!;
        const clip: HeldClip = {
          key: '',
          stem: '',
          cut,
          window,
          facts: `"width":${file!.width},"height":${file!.height},${clipFacts(planned)}`,
          ...mp4,
          shows: version === '' ? undefined : shortHash(JSON.stringify([version, start, planned.end, listed?.crop])),
          sound: sound && { extension, bytes: sound.bytes },
        };
        this.pieces.set(pieceId(cut, window), {
          clip,
          built: { mp4: path, ...(sound && { [extension]: sound.path }) },
        });
      }
      const sums = clipSumsOf(own, { video: narrowed, isSilent, annotation: {} }, cutter.run.job.plan.settings);
      const result: Cut = { windows: made.map(({ window }) => window ?? null), sums, damage };
      // A range with a problem is tried again, so it is on record as one that lacks a window.
      this.cuts[cut] = problem ? { ...result, windows: [...result.windows, -1] } : result;
    }
  }

  private wantedClips(): { clip: HeldClip; from: Piece }[] {
    const wanted = this.asks.flatMap(({ key: own, cut, annotation }) =>
      (this.cuts[cut]?.windows ?? []).flatMap((window) => {
        const from = this.pieces.get(pieceId(cut, window));
        if (!from) return [];
        const key = window === null ? own : numberedKey(own, window);
        const { facts, bytes, fingerprint, shows, sound } = from.clip;
        const media = { cut, window: window ?? undefined, facts, bytes, fingerprint, shows, sound };
        return { clip: { key, stem: stemOfKey(key), ...media, ...annotation }, from };
      }),
    );
    const twins = [...groupBy(wanted, ({ clip }) => clip.stem).values()].find(({ length }) => length > 1);
    if (twins)
      throw new Error(`the keys "${twins[0].clip.key}" and "${twins[1].clip.key}" would share a file; change one`);
    return wanted;
  }

  /** A gone video keeps the clips whose rows have gone too. */
  private keptBeside(wanted: readonly HeldClip[]): HeldClip[] {
    if (!this.isLost) return [];
    const [stems, cuts] = [byStem(wanted), new Set(wanted.map(({ cut }) => cut))];
    const kept = [...this.whole.values()].filter(({ cut }) => !cuts.has(cut) && cut in this.held!.cuts);
    const taken = kept.find(({ stem }) => stems.has(stem));
    if (taken) throw new Error(`it is gone, and another row takes the key "${taken.key}"; give that row another key`);
    return kept;
  }

  /** Rows with one range share a cut, and a clip whose key has changed is copied, so each gets files of its own. */
  private async filesFor(from: Piece): Promise<Built> {
    if (from.built && !from.isTaken) return Object.assign(from, { isTaken: true }).built!;
    const files: Built = {};
    for (const extension of mediaOf(from.clip))
      files[extension] = from.built
        ? this.writer.clone(from.built[extension])
        : await this.writer.copy(from.clip.stem, extension);
    return files;
  }

  /** Those of the new stems that have files which --overwrite takes over. It throws if other files are in the way. */
  private async findStrangers(stems: readonly string[]): Promise<Set<string>> {
    const { writer, cutter, video } = this;
    const olds = byStem(this.olds);
    const strangers = new Set<string>();
    const added = stems.filter((stem) => !olds.has(stem));
    await forEachLimited(added, FILE_CONCURRENCY, async (stem) => {
      const extension = (await writer.info(stem, 'mp4')) ? 'mp4' : (await writer.info(stem, 'txt')) && 'txt';
      if (!extension) return;
      const owner = cutter.ownerOf(video.split, stem);
      if (!owner && this.isSource(stem))
        throw new Error(
          `it is a link to ${writer.place(stem, 'mp4').label}, which its clip would replace; choose another output`,
        );
      if (!owner && !cutter.overwrites) throw this.inTheWay(stem, extension);
      if (!owner) strangers.add(stem);
      else if (this.mayWait && !this.isLost) this.waits = true;
      else
        throw new Error(
          `${writer.place(stem, 'mp4').label} is a clip of ${owner.source}; give this one another key or name, or delete that file`,
        );
    });
    return strangers;
  }

  private isSource(stem: string): boolean {
    const [own, there] = [fileOf(this.video), this.writer.place(stem, 'mp4').path];
    return there !== undefined && attempt(() => realpathSync(own) === realpathSync(there)) === true;
  }

  private inTheWay(stem: string, extension: string): Error {
    const { label } = this.writer.place(stem, extension);
    return new Error(`${label} is in the way, and ${NOT_OURS}; move it somewhere else, or use --overwrite`);
  }

  private clashWith(source: string): Error {
    return new Error(
      `the clips of its name were made from ${source}; rename it, or use --overwrite to make everything anew`,
    );
  }

  /** Another video may have the same name, or the same path from its manifest. */
  private async refuseNamesake(): Promise<void> {
    const { video, held } = this;
    if (held?.epoch !== this.cutter.epoch || held.source === video.source || held.version === video.version) return;
    if (held.clips.length === 0 || (await isGone(video))) return;
    if (held.listedAs === undefined || (await isGone(await lookAtListed('', held.listedAs))))
      throw this.clashWith(held.source);
  }
}
