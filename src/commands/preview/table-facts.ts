// What the row of a table says, in words for the head of its strip.
import { isEmpty } from '../../extract/manifest/cells.js';
import { withoutSignatures } from '../../extract/manifest/keys.js';
import { type Row, textOf } from '../../table/row.js';
import type { PreviewCell } from './sheet.js';
import { numberIn } from './table-rows.js';

const CROP = ['crop_x', 'crop_y', 'crop_width', 'crop_height'];
const SCORES = ['motion', 'brightness', 'sharpness', 'duplicate_of'];
/** In a folder of clips, the heading names the file, and the other columns are mostly of where it was cut from. */
const OF_CLIP_FILES = ['caption', 'class', 'label', 'width', 'height', 'frames', 'fps', 'has_sound', ...SCORES];
/** Columns that the heading or the pictures show, or that tell the eye nothing. */
const UNSAID = new Set([...CROP, 'video', 'start', 'end', 'start_frame', 'end_frame', 'hash', 'error']);

/** Undefined for a cell that says nothing. A flag that is set is just its name. */
function describeCell(name: string, cell: unknown, isSorted: boolean): string | undefined {
  const text = isEmpty(cell) ? undefined : textOf(withoutSignatures(cell));
  if (text === undefined) return undefined;
  if (/^(true|false)$/i.test(text) && !isSorted) return /^t/i.test(text) ? name : undefined;
  const isFraction = /^-?\d*\.\d{5,}$/.test(text) && !isSorted;
  return `${name} ${isFraction ? Number(Number(text).toPrecision(5)) : text}`;
}

/** The sorted column comes first, and then the scores. */
export function factsOf(cells: Row['cells'], sort: string | undefined): string[] {
  // An id may be long, and would push the rest out of sight.
  const others = [...SCORES, ...Object.keys(cells)].filter((name) => !UNSAID.has(name) && name !== 'id').concat('id');
  const said = 'media_path' in cells && 'fingerprint' in cells ? OF_CLIP_FILES : others;
  const names = new Set(sort === undefined ? said : [sort, ...said]);
  return [...names].flatMap((name) => describeCell(name, cells[name], name === sort) ?? []);
}

/** Undefined if the row has no crop, or that is the whole picture. In a folder of clips, the crop is of the source. */
export function outlineOf(cells: Row['cells']): PreviewCell['outline'] {
  const numbers = [...CROP, 'width', 'height'].map((name) => numberIn(cells[name]) ?? NaN);
  const [x, y, width, height, across, down] = numbers;
  if ('file_name' in cells || numbers.some(Number.isNaN) || !(width < across || height < down)) return undefined;
  return { x: x / across, y: y / down, width: width / across, height: height / down };
}

/** The cause that `probe` gave for a broken video. Another table's `error` may mean anything. */
export const errorOf = (cells: Row['cells']): string | undefined =>
  'codec' in cells && !isEmpty(cells.error) ? textOf(cells.error) : undefined;
