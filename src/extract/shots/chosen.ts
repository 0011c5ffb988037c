// Gives videos their chosen shots, as clips like those that a manifest lists.
import { join } from 'node:path';
import { readItems } from '../../job/store/plan.js';
import type { Job, Run } from '../../job/types.js';
import { floatJson } from '../../table/json-types.js';
import { isGone, type ListedClip, type Video } from '../sources/video.js';
import { SHOT_TABLE } from '../tables/shot-table.js';
import { type Choice, ChoiceFile, type Row } from './choice-file.js';
import { cuttingOf } from './view.js';

export const choicePathOf = ({ folder }: Pick<Job, 'folder'>): string => join(folder, 'chosen-shots');
export const tablePathOf = ({ folder }: Pick<Job, 'folder'>): string => join(folder, 'shots.parquet');

/** `tableVersion` is that of the table's item. It is given for a plan that may not be stored. */
export type ShotsCache = { tableVersion?: string };

export const trimsBars = (settings: object): boolean => 'trimBars' in settings && settings.trimBars === true;

const META_COLUMNS = Object.entries(SHOT_TABLE.columns).filter(([name]) => name !== 'video' && name !== 'hash');

/** A video's own JSON is a member of its own, since it often has an `id` and a `duration` too. */
function metaOf(row: Row, sidecar: string | undefined): string {
  const members = META_COLUMNS.map(([name, type]) => {
    const cell = row[name as keyof Row];
    return `"${name}":${type === 'DOUBLE' && cell !== null ? floatJson(cell as number) : JSON.stringify(cell)}`;
  });
  return `{${members.join()}${sidecar === undefined ? '' : `,"sidecar":${sidecar}`}}`;
}

function clipsOf(video: Video, rows: readonly Row[], { annotation = {} }: Choice, settings: object): ListedClip[] {
  return rows.map((row) => ({
    key: row.id,
    start: row.start,
    end: row.end,
    startFrame: row.start_frame,
    endFrame: row.end_frame,
    crop: trimsBars(settings)
      ? { x: row.crop_x, y: row.crop_y, width: row.crop_width, height: row.crop_height }
      : undefined,
    caption: annotation.caption ?? (video.getsEmptyCaption && ''),
    label: annotation.label,
    ...video.folderClass,
    meta: metaOf(row, annotation.meta),
  }));
}

/** A video that the search found broken fails with that cause when its turn comes, as it would without --shots. */
export async function withShots(video: Video, file: ChoiceFile, settings: object): Promise<Video> {
  const choice = file.read(video.id);
  if (!choice && video.isGone) return { ...video, clips: [] };
  if (!choice) throw new Error(`the shots of ${video.source} are lost; remove chosen-shots from the job folder`);
  const { rows, spare, failure } = choice;
  if (!failure) return { ...video, clips: clipsOf(video, rows, choice, settings) };
  if (spare.length > 0 && (await isGone(video)))
    return { ...video, isGone: true, clips: clipsOf(video, spare, choice, settings) };
  return { ...video, version: 'broken', data: { kind: 'unreadable', ...failure } };
}

/** Whether there is anything to do for a video that has its shots. */
export const hasWork = ({ clips }: Video): boolean => clips?.length !== 0;

/** The choice that the job's plan asks for. Undefined while that is still to be made. The caller must close it. */
function openChoice({ job, cache }: Run): ChoiceFile | undefined {
  const own = cache as ShotsCache;
  own.tableVersion ??= readItems(job, cuttingOf(job).plan.phases[0].firstRank - 1)[0].version;
  const file = ChoiceFile.open(choicePathOf(job));
  if (file?.summary.version === own.tableVersion) return file;
  file?.close();
  return undefined;
}

/** Throws while the choice is still to be made. */
export async function withChoice<T>(run: Run, action: (file: ChoiceFile) => Promise<T> | T): Promise<T> {
  const file = openChoice(run);
  if (!file) throw new Error('the table of shots, which this depends on, is not done');
  try {
    return await action(file);
  } finally {
    file.close();
  }
}

export function summaryOf(run: Run): ChoiceFile['summary'] | undefined {
  const file = openChoice(run);
  file?.close();
  return file?.summary;
}
