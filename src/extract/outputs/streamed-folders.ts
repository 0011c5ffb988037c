// Folders of frames for the videos in a stream. The plan cannot name those, so each has a record of its own.
import { createHash } from 'node:crypto';
import { setTimeout as sleep } from 'node:timers/promises';
import { FILE_CONCURRENCY, mapAhead, mapLimited } from '../../io/concurrency.js';
import { describeError, RefusedError } from '../../io/errors.js';
import { removeTree } from '../../io/fs/files.js';
import { below, folderAt } from '../../io/locations/index.js';
import { isInside } from '../../io/names.js';
import { paths, recordsOf, shortHash } from '../../job/store/folder.js';
import { type Histories, readJournal } from '../../job/store/journal.js';
import { readPhase } from '../../job/store/plan.js';
import { ResultRecords } from '../../job/store/result-records.js';
import { recordedFiles } from '../../job/run/survey.js';
import { NOT_OURS } from '../../job/run/results.js';
import type { Failure, Job, Run, Workspace } from '../../job/types.js';
import { framesOf, hasFrames, looksLikeFrame, refuseEditedFrames } from './own-frames.js';
import { conclude, type ExtractTypes } from '../kind-types.js';
import { describeClash, TakenNames } from '../sources/naming.js';
import type { FramesPool } from '../workers/pool.js';
import { type ItemResult, Tally } from '../report.js';
import type { VideoOutcome } from '../workers/service.js';
import type { ExtractSettings } from '../settings.js';
import type { FetchedVideo } from '../sources/stream.js';
import { fileOf, isStream, type Video, type VideoSource } from '../sources/video.js';

/** The video, stream and generation of the plan that last claimed a folder. */
interface Owner {
  source: string;
  stream: string;
  generation: number;
  /** The folder's name, and the frames that the job has written there, or is about to. */
  id?: string;
  files?: string[];
}

/** How many more videos are in flight, since a finished one waits for its group's flush. */
const AWAITING_FLUSH = 32;

type Records = ResultRecords<VideoOutcome, Owner>;

const recordId = (id: string): string => `v${createHash('sha256').update(id).digest('hex').slice(0, 32)}`;

/** Every folder that a stream's video has been written to. */
export function listStreamedFolders(job: Job): { id: string; source: string; stream: string }[] {
  const records: Records = new ResultRecords(recordsOf(job));
  return records.names().flatMap((name) => {
    const notes = records.read(name)?.notes;
    return notes?.id === undefined ? [] : { ...notes, id: notes.id };
  });
}

export async function hasAllFrames(job: Job<ExtractSettings>, stream: Video, ids: readonly string[]): Promise<boolean> {
  const records: Records = new ResultRecords(recordsOf(job));
  const found = await mapLimited(ids, FILE_CONCURRENCY, async (id) => {
    const record = records.read(recordId(id));
    return record?.notes?.stream === stream.id && record.result && (await hasFrames(job, id, record.result));
  });
  return found.every(Boolean);
}

/** What was extracted for a folder that came from a stream. */
export const findStreamed = (jobFolder: string, id: string): VideoOutcome | undefined =>
  new ResultRecords<VideoOutcome>(jobFolder).find(recordId(id));

export class StreamedFolders {
  private readonly records: Records;
  private readonly planned = new TakenNames();
  /** The videos that an earlier plan named one by one. */
  private readonly earlier: Histories;
  private readonly inputsInOutput: string[];

  constructor(
    private readonly run: Run<ExtractTypes<VideoSource, unknown>>,
    private readonly pool: FramesPool,
  ) {
    this.records = new ResultRecords(run.job.folder);
    const planned = readPhase<VideoSource>(run.job, 0);
    for (const video of planned) if (!isStream(video)) this.planned.take(video);
    this.inputsInOutput = planned.map(fileOf).filter((name) => isInside(name, run.job.plan.output));
    this.earlier = readJournal(paths.unplanned(paths.generation(run.job)));
  }

  /** Throws if any video failed, once the others are done. */
  async extract(stream: Video, workspace: Workspace): Promise<ItemResult> {
    const { run, pool } = this;
    const { job } = run;
    const tally = new Tally();
    const ids: string[] = [];
    const failures: Failure[] = [];
    const names = new TakenNames();
    const prefetcher = pool.openPrefetcher(workspace.scratch);
    let count = 0;
    let kept = 0;
    const attempt = async (fetched: FetchedVideo): Promise<void> => {
      const { video } = fetched;
      const scratch = `${workspace.scratch}-${count++}`;
      try {
        if (fetched.error) throw fetched.error;
        const clash = this.planned.clashOf(video) ?? names.take(video);
        if (clash) throw new Error(describeClash(clash, job.plan.settings.keepTree));
        const own = { ...workspace, scratch };
        const { result, isEarlier } = await this.extractOne(stream, fetched, own, prefetcher.signal);
        tally.addVideo(video.source, result, isEarlier);
        ids.push(video.id);
        if (isEarlier) kept++;
      } catch (error) {
        prefetcher.signal.throwIfAborted();
        workspace.assertClaim();
        if (error instanceof RefusedError) throw error;
        await removeTree(scratch);
        failures.push({ source: video.source, cause: describeError(error) });
      } finally {
        fetched.copy?.release();
      }
      if (job.plan.itemCount === 1) run.onProgress?.({ unit: 'videos', done: ids.length, failed: failures.length });
    };
    try {
      for await (const _ of mapAhead(
        prefetcher.fetchInOrder([stream]),
        pool.inFlight + AWAITING_FLUSH,
        attempt,
        prefetcher.stop,
      ));
    } finally {
      await prefetcher.close();
    }
    return conclude(stream, { sums: tally.sums, parts: ids.sort(), kept }, failures, run);
  }

  private async extractOne(
    stream: Video,
    fetched: FetchedVideo,
    workspace: Workspace,
    signal: AbortSignal,
  ): Promise<{ result: VideoOutcome; isEarlier: boolean }> {
    const { records } = this;
    const { job, tuning } = this.run;
    const { video } = fetched;
    const { adopt, overwrite } = tuning;
    const id = recordId(video.id);
    const older = records.read(id);
    const files =
      older?.notes?.files ??
      (older?.result
        ? framesOf(older.result, job)
        : recordedFiles({ filesOf: framesOf }, job, this.earlier.get(video.id)?.owner));
    const own = files && new Set(files);
    const place = folderAt(below(job.plan.output, video.id), (name) => own?.has(name) ?? looksLikeFrame(name, job));
    const covered = this.inputsInOutput.find((name) => name === place.name || isInside(name, place.name));
    if (covered) throw new Error(`${covered} lies where frames would be written; choose another output`);
    const version = shortHash(JSON.stringify([job.plan.settings, video.version]));
    const notes = { source: video.source, stream: stream.id, generation: job.plan.generation, id: video.id, files };
    const isCurrent = older?.version === version && (!overwrite || older.notes?.generation === notes.generation);
    const kept = isCurrent && older.result && (await hasFrames(job, video.id, older.result)) ? older.result : undefined;
    if (!kept && !overwrite && older?.result) await refuseEditedFrames(job, video.id, older.result, Infinity);
    const isOurs = older ? !older.isForeign : this.earlier.get(video.id)?.owner?.source === video.source;
    const isForeign = !isOurs && (await place.exists());
    const isOther =
      older?.notes !== undefined && older.notes.source !== video.source && (!kept || older.notes.stream !== stream.id);
    const refuseClash = (owner: Owner | undefined): void => {
      if (owner?.generation === notes.generation && owner.stream !== stream.id)
        throw new Error(
          describeClash(`${owner.source} and ${video.source} are both "${video.id}"`, job.plan.settings.keepTree),
        );
    };
    refuseClash(records.read(id)?.notes);
    if (!overwrite && (isForeign ? !adopt : isOther))
      throw new Error(
        `${place.label} is in the way: ${isForeign ? NOT_OURS : `it was made from ${older!.notes!.source}`}. Use --overwrite to replace it`,
      );
    workspace.assertClaim();
    // Another task may have a video of this name.
    if (!older && !records.create(id, { notes, isForeign })) {
      await sleep(100);
      refuseClash(records.read(id)?.notes);
    }
    // Nothing is awaited between the look for a clash and this, so that another stream sees it.
    records.write(id, kept ? { version, result: kept, notes } : { notes, isForeign }, workspace.fsync);
    if (kept) return { result: kept, isEarlier: true };
    const task = { scratch: workspace.scratch, adopt: adopt && isForeign ? place.name : undefined };
    const result = await this.pool.extract(fetched, { ...task, makes: 'folder' }, signal);
    workspace.assertClaim();
    const written = framesOf(result, job);
    const record = { version, result, notes: { ...notes, files: written } };
    const reserved = { ...notes, files: [...new Set([...(files ?? []), ...written])] };
    if (result.adopted) await records.store(id, record, workspace);
    else await records.publish(id, place, workspace.scratch, record, workspace, reserved);
    return { result, isEarlier: false };
  }
}
