// A strip for each row of a table. It is a clip of that row, so it is read and numbered as `clips` would.
import { existsSync, readFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { basename, join } from 'node:path';
import { TABLE_NAME } from '../../table/clip-table.js';
import { unsigned } from '../../extract/manifest/keys.js';
import { rootOf } from '../../extract/manifest/read.js';
import { refuseMissingColumns, RowReader } from '../../extract/manifest/rows.js';
import { type Extracted, extractInOrder } from '../../extract/outputs/samples.js';
import { clipSettingsOf } from '../../extract/settings.js';
import { lookAtListed } from '../../extract/sources/members.js';
import type { ListedClip } from '../../extract/sources/video.js';
import { startFramesPool } from '../../extract/workers/pool.js';
import { FILE_CONCURRENCY, mapLimited } from '../../io/concurrency.js';
import { countOf, formatCount } from '../../io/counts.js';
import { describeError, RefusedError } from '../../io/errors.js';
import { concerning, faultOf } from '../../io/faults.js';
import { compareText } from '../../io/fs/folders.js';
import { TempFolder } from '../../io/fs/temp-folder.js';
import { groupBy, sumOf } from '../../io/lists.js';
import { locate } from '../../io/locations/index.js';
import { CLIPS, ROLES } from '../../options/commands/clips.js';
import { DEFAULT_ROWS } from '../../options/commands/preview.js';
import { checkOptions } from '../../options/table.js';
import { findColumn, type Row } from '../../table/row.js';
import type { PreviewRequest } from './index.js';
import { COLUMNS, type PreviewCell, type PreviewRow, type Sheet, thumbnail, THUMBNAIL_SIDE } from './sheet.js';
import { errorOf, factsOf, outlineOf } from './table-facts.js';
import { type Picked, pickRows } from './table-rows.js';

/** A row whose pictures are yet to be made. */
interface Wanted {
  strip: PreviewRow;
  name: string;
  clip: ListedClip;
  outline: PreviewCell['outline'];
}

const secondsOf = (seconds: number): string => String(Number(seconds.toFixed(3)));

function describeRange({ start, end, startFrame, endFrame }: ListedClip): string[] {
  return [
    (start > 0 || end !== undefined) &&
      `${secondsOf(start)} s to ${end === undefined ? 'the end' : `${secondsOf(end)} s`}`,
    (startFrame ?? endFrame) !== undefined &&
      `frames ${startFrame ?? 0} to ${endFrame === undefined ? 'the end' : endFrame - 1}`,
  ].filter((words) => words !== false);
}

/** Heads the strip, and says what it is to show, unless the row has a fault. */
function readRow(row: Row, strip: PreviewRow, reader: RowReader): Wanted[] {
  try {
    const { id, name, clips } = reader.read(row);
    const clip = { ...clips[0], meta: undefined };
    const more = clips.length > 1 ? [`the first of ${countOf(clips.length, 'ranges')}`] : [];
    strip.heading = [id, ...describeRange(clip), ...more, strip.heading].join(' · ');
    strip.error = errorOf(row.cells);
    return strip.error === undefined ? [{ strip, name, clip, outline: outlineOf(row.cells) }] : [];
  } catch (error) {
    strip.error = describeError(error);
    return [];
  }
}

async function fillStrips(wanted: readonly Wanted[], { video, spool, outcome, error }: Extracted): Promise<void> {
  if (!outcome) {
    if (faultOf(error).blame !== 'input') throw concerning(video.source, error);
    for (const { strip } of wanted) strip.error = describeError(error);
    return;
  }
  const { frames: taken, timestamps, sizes = [], clips = [] } = outcome;
  const images = Buffer.concat(spool.map((path) => readFileSync(path)));
  for (const { range, frames, problem } of clips) {
    const { strip, outline } = wanted[range];
    strip.error = problem;
    strip.cells = await mapLimited([...new Set(frames)], COLUMNS, async (frame) => {
      const place = taken.indexOf(frame);
      const offset = sumOf(sizes.slice(0, place), (size) => size);
      const image = await thumbnail(images.subarray(offset, offset + sizes[place]));
      return { image, label: `frame ${frame} · ${timestamps[place].toFixed(2)} s`, outline };
    });
  }
}

async function drawStrips(wanted: readonly Wanted[], options: PreviewRequest): Promise<void> {
  const { deinterlace, squarePixels, decoder, ffmpeg, workers, allowDamaged } = options;
  const clip = { count: COLUMNS, short: 'pad', format: 'png', shortSide: THUMBNAIL_SIDE } as const;
  const settings = clipSettingsOf(checkOptions(CLIPS, { output: '-', ...clip, deinterlace, squarePixels }));
  // In the order of their names, the members of an archive are neighbours.
  const groups = [...groupBy(wanted, ({ name }) => unsigned(name))].sort(([a], [b]) => compareText(a, b));
  const videos = await mapLimited(groups, FILE_CONCURRENCY, async ([id, own]) => ({
    ...(await lookAtListed(id, own[0].name)),
    clips: own.map(({ clip }) => clip),
  }));
  const pool = await startFramesPool(settings, { decoder, ffmpeg, workers, allowDamaged }, videos.length, options);
  const temp = new TempFolder(tmpdir());
  try {
    let done = 0;
    for await (const extracted of extractInOrder(videos, { pool, temp, settings, onAnnotation: () => undefined })) {
      options.signal?.throwIfAborted();
      await fillStrips(groups[done++][1], extracted);
      options.onProgress?.({ unit: 'videos', done, failed: 0, total: videos.length });
    }
  } finally {
    await pool.close();
    await temp.remove();
  }
}

function summarize({ rows, ranked, total }: Picked, sort: string | undefined): string {
  const all = countOf(ranked, 'rows');
  const which = rows.length < ranked ? `${rows.length} of ${all}, evenly spread` : all;
  const leftOut = ranked < total ? ` (${formatCount(total - ranked)} more with no ${sort})` : '';
  return sort === undefined ? which : `${which}, from the lowest ${sort} to the highest${leftOut}`;
}

export async function previewTable(name: string, options: PreviewRequest): Promise<Sheet> {
  const { sort, rows: count = DEFAULT_ROWS, columns, header, videoRoot, videoTemplate, clampEnd } = options;
  const table = locate(name);
  // Nothing is made of these, so a cell that `clips` would refuse there does not matter.
  const roles = { ...columns, caption: '', label: '', key: '' };
  const request = { manifest: name, cwd: process.cwd(), columns: roles, header, videoRoot, videoTemplate, clampEnd };
  const reader = new RowReader(request, rootOf(request, table));
  const isKnownColumn = (column: string): boolean => findColumn(reader.needed, column) !== undefined;
  const picked = await pickRows(table, count, sort, { ...options, hasHeader: header, isKnownColumn });
  if (picked.total === 0) throw new RefusedError(`the table ${table.label} has no rows`);
  if (sort !== undefined && picked.ranked === 0)
    throw new RefusedError(
      findColumn(picked.columns, sort) === undefined
        ? `${table.label} has no column "${sort}" to sort by, only ${picked.columns.slice(0, 30).join(', ')}`
        : `no row of ${table.label} has a value in "${sort}"`,
    );
  await reader.prepare(picked.rows.map(({ row }) => row));
  const rows = picked.rows.map(({ row: { number, cells }, rank }): PreviewRow => {
    const facts = factsOf(cells, sort && findColumn(Object.keys(cells), sort));
    if (sort !== undefined) facts[0] += ` (${Math.floor((100 * rank) / picked.ranked)}% come before)`;
    return { heading: `row ${number}`, facts, cells: [] };
  });
  const wanted = picked.rows.flatMap(({ row }, i) => readRow(row, rows[i], reader));
  refuseMissingColumns(reader, picked.columns, table.label);
  if (wanted.length > 0) await drawStrips(wanted, options);
  return { summary: summarize(picked, sort), rows };
}

/** `path` is the folder, or its table. The ranges in that are those of the sources, so each file is shown whole. */
export function previewClipFolder(path: string, options: PreviewRequest): Promise<Sheet> {
  const table = basename(path) === TABLE_NAME ? path : join(path, TABLE_NAME);
  if (!existsSync(table))
    throw new RefusedError(`${path} has no ${TABLE_NAME}, so its job is not complete; run its command again`);
  const none = Object.fromEntries(ROLES.map((role) => [role, '']));
  return previewTable(table, { ...options, columns: { ...none, video: 'file_name', ...options.columns } });
}
