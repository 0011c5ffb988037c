// The ranges of a video that a row of a manifest asks for.
import type { Columns } from '../../options/commands/clips.js';
import { listIn } from '../../table/python-list.js';
import { cellOf, type Row } from '../../table/row.js';
import type { Range } from '../../video/select/clips.js';
import { frameIn, isEmpty, secondsIn } from './cells.js';

/** `bounds` are the cells for the start, the end, the first frame and the frame after the last. */
function rangeFrom(bounds: readonly unknown[], columns: Columns): Range {
  const start = secondsIn(bounds[0], columns.start ?? 'start') ?? 0;
  const end = secondsIn(bounds[1], columns.end ?? 'end');
  const startFrame = frameIn(bounds[2], 'start_frame');
  const endFrame = frameIn(bounds[3], 'end_frame');
  if (startFrame === undefined && endFrame === undefined) {
    if (end !== undefined && end <= start) throw new Error(`its end, ${end} s, is not after its start, ${start} s`);
    return { start, end };
  }
  if (endFrame !== undefined && endFrame <= (startFrame ?? 0))
    throw new Error(`its end_frame, ${endFrame}, is excluded, and is not after its start_frame, ${startFrame ?? 0}`);
  return { start, end, startFrame, endFrame };
}

/** Undefined for a row that is one clip. */
function listedBounds(bounds: readonly unknown[], cells: Row['cells'], columns: Columns): unknown[][] | undefined {
  const starts = listIn(bounds[0]) ?? listIn(bounds[2]);
  if (starts) {
    const lists = bounds.map(listIn);
    const isUneven = lists.some((list, i) => (list ? list.length !== starts.length : !isEmpty(bounds[i])));
    if (isUneven || !(lists[1] ?? lists[3])) throw new Error('its starts and its ends are not lists of one length');
    return starts.map((_, i) => lists.map((list) => list?.[i]));
  }
  if (columns.ranges === undefined) return undefined;
  if (!bounds.slice(2).every(isEmpty)) throw new Error('it has both ranges and frame numbers');
  const list = listIn(cells[columns.ranges]) ?? [];
  const pairs = list.length === 2 && !list.some(Array.isArray) ? [list] : list;
  return pairs.every((pair) => Array.isArray(pair) && pair.length === 2) ? (pairs as unknown[][]) : [];
}

/** `isList` says that the row lists its ranges, even if it has only one. */
export function rangesIn(cells: Row['cells'], columns: Columns): { ranges: Range[]; isList: boolean } {
  const bounds = [columns.start, columns.end, columns.start_frame, columns.end_frame].map((name) =>
    cellOf(cells, name),
  );
  const listed = listedBounds(bounds, cells, columns);
  if (!listed) return { ranges: [rangeFrom(bounds, columns)], isList: false };
  if (listed.length === 0) throw new Error('its ranges are no list of [start, end] pairs');
  return { ranges: listed.map((each) => rangeFrom(each, columns)), isList: true };
}
