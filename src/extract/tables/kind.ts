// The job kinds of `probe` and `shots`. The first phase looks at the videos, and the second writes the table.
import { dirname } from 'node:path';
import { usableCores } from '../../io/concurrency.js';
import type { Control } from '../../io/control.js';
import { countOf } from '../../io/counts.js';
import { shortHash } from '../../job/store/folder.js';
import type { Failure, Gap, Item, JobKind, KindTypes, Run, Runner } from '../../job/types.js';
import { frameSettingsOf } from '../settings.js';
import { findVideosAgain, type VideoRequest } from '../sources/inputs.js';
import { SMALL_AHEAD } from '../sources/scratch-room.js';
import { inputsOfVideo, isUnversioned, versionOfVideo, type Video, type VideoSource } from '../sources/video.js';
import { Examiner } from './examiner.js';
import type { Entry } from './findings.js';
import { asItems } from './names.js';
import { PROBE_TABLE } from './probe-table.js';
import { SHOT_TABLE } from './shot-table.js';
import type { Shape, Subject, TableSettings, TableTuning } from './subject.js';
import { TableFile } from './table-file.js';
import {
  findingsOf,
  foundIn,
  type InputResult,
  isTableCurrent,
  keptFileOf,
  lastWritten,
  makeTable,
  type TableResult,
} from './table-phase.js';

type TableItem = Item<{ kind: 'table'; shape: Shape }>;
type Data = VideoSource | TableItem['data'];

export interface TableTypes extends KindTypes {
  settings: TableSettings;
  data: Data;
  result: InputResult | TableResult;
  tuning: TableTuning;
  inputs: VideoRequest;
  cache: { onVideo: (isBroken: boolean) => void };
}

/** Videos are found as for `frames` with no options. */
export const SEARCH_SETTINGS = frameSettingsOf({} as Parameters<typeof frameSettingsOf>[0]);
/** How the cause begins if the table is in place, and yet the job is not complete. */
export const WRITTEN_BUT = 'it is written, but';
export const NO_ROWS = 'it has no rows';

const isTable = (item: Item<Data>): item is TableItem => item.data.kind === 'table';

/** Its version is fixed: `isIntact` sets the table against all that it is made from. */
export const tableItem = (shape: Shape): TableItem => ({
  id: 'table',
  source: 'the table',
  version: 'any',
  cost: 1,
  data: { kind: 'table', shape },
});

export const brokenIn = (entries: readonly Entry[]): Failure[] =>
  entries.flatMap(({ video, error }) => (error === undefined ? [] : { source: video, cause: error }));

function gapsOf(_: Item, result: TableTypes['result'], { tuning }: Run<TableTypes>): Gap[] {
  if (!('entries' in result)) return [];
  return brokenIn(result.entries).map((one) => ({ ...one, isAllowed: tuning.onError === 'skip', isTransient: true }));
}

/** A table that lacks something fails its task, so that `status` and Slurm do not call the job complete. */
function findLack({ brokenVideos, firstBroken }: TableResult, { job, tuning }: Run<TableTypes>): string | undefined {
  if (brokenVideos > 0 && tuning.onError !== 'skip')
    return `${countOf(brokenVideos, 'videos')} could not be read${firstBroken ? ` (${firstBroken})` : ''}; the command with --on-error skip accepts that`;
  return lastWritten(job)?.summary.rows === 0 ? NO_ROWS : undefined;
}

/** Counts videos, of which a stream has many, and the table is none. */
export function watch(
  items: readonly Item<Data>[],
  { at }: { at: string },
  { onProgress }: Control,
): ReturnType<NonNullable<JobKind<TableTypes>['watch']>> & { cache: TableTypes['cache'] } {
  const total = at === 'here' && items.every(({ data }) => data.kind !== 'stream') ? items.length : undefined;
  const counts = { done: 0, failed: 0 };
  const report = (): void => onProgress?.({ unit: 'videos', ...counts, total });
  return {
    cache: {
      onVideo(isBroken) {
        counts[isBroken ? 'failed' : 'done']++;
        report();
      },
    },
    onProgress: at === 'slurm' ? onProgress : report,
    addEarlier: (item) => void (counts.done += Number(!isTable(item))),
  };
}

function startRunner(subject: Subject, run: Run<TableTypes>): Runner<TableTypes> {
  const { job, tuning, cache, signal, onNotice } = run;
  const findings = findingsOf(job);
  const work = { subject, settings: job.plan.settings, tuning, findings, inputs: job.plan.itemCount - 1 };
  let examiner: Promise<Examiner> | undefined;
  const stopWorkers = async (): Promise<void> => (await examiner?.catch(() => undefined))?.pool.close();
  const flush = (): void => (tuning.fsync === false ? undefined : findings.flush());
  return {
    concurrency: (tuning.workers ?? usableCores()) + SMALL_AHEAD,
    async run(item, workspace) {
      if (isTable(item)) {
        flush();
        const { shape } = item.data;
        const [result] = await Promise.all([
          makeTable(subject.shapedBy?.(shape) ?? subject, run, shape, workspace),
          stopWorkers(),
        ]);
        const lack = findLack(result, run);
        if (lack) throw new Error(`${WRITTEN_BUT} ${lack}`);
        return { result };
      }
      examiner ??= Examiner.start({ ...work, signal, onNotice, onVideo: cache.onVideo });
      const { scratch } = workspace;
      const earlier = foundIn(workspace.earlier);
      // The scratch folder is named for the claim, so the file has one writer.
      const file = `${shortHash(dirname(scratch))}.jsonl`;
      const place = { scratch, file, earlier: workspace.earlier?.state === 'done' ? earlier : [] };
      const { entries, seconds } = await (await examiner).examine(item as Video, place);
      const sound = new Set(entries.flatMap(({ video, finding }) => (finding ? video : [])));
      const gone = earlier.filter(({ video }) => !sound.has(video));
      return { result: { entries, ...(gone.length > 0 && { gone }) }, seconds };
    },
    async close() {
      await stopWorkers();
      flush();
    },
  };
}

function tableKind(subject: Subject): JobKind<TableTypes> {
  const kind: JobKind<TableTypes> = {
    name: subject.name,
    unit: 'items',
    keepsResults: true,
    versionOf: async (item) => (isTable(item) ? item.version : versionOfVideo(item as Video)),
    inputsOf: (item) => (isTable(item) ? [] : inputsOfVideo(item as Video)),
    async replan([planned, table], request, run, temp) {
      const job = { ...run.job, plan: { ...run.job.plan, settings: SEARCH_SETTINGS } };
      return [asItems(await findVideosAgain(planned as Video[], request, { ...run, job }, temp)), table];
    },
    watch,
    listResults: async (_, { job }) => [await new TableFile(job).slot()],
    listKept: (_, { job }) => (lastWritten(job)?.kept ?? []).map((source) => ({ source, output: keptFileOf(job) })),
    isIntact(item, result, run) {
      if (isTable(item)) return isTableCurrent(kind, run, item.data.shape, result as TableResult);
      const findings = findingsOf(run.job);
      return (result as InputResult).entries.every((entry) => findings.holds(entry));
    },
    mustRepeat: (item, result, run) =>
      'entries' in result ? isUnversioned(item as Video) : result.isUnversioned || findLack(result, run) !== undefined,
    gapsOf,
    start: (run) => startRunner(subject, run),
  };
  return kind;
}

export const probeKind = tableKind(PROBE_TABLE);
export const shotsKind = tableKind(SHOT_TABLE);
