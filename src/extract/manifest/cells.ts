// What one cell of a manifest means in its role. Each function throws for a cell that makes its row a bad one.
import { parseClock } from '../../options/checks.js';
import { listIn } from '../../table/python-list.js';
import { findColumn, type Row, textOf } from '../../table/row.js';
import { escapeKey } from '../../tar/format/names.js';
import type { Rectangle } from '../../video/shots/shot.js';

export const WHOLE_VIDEOS = '--column start= says that whole videos are meant';

export const isEmpty = (cell: unknown): boolean =>
  cell === undefined || cell === null || Number.isNaN(cell) || (typeof cell === 'string' && cell.trim() === '');

export function single(cell: unknown, role: string): string {
  const text = isEmpty(cell) ? '' : textOf(cell);
  if (text === undefined) throw new Error(`its ${role} is a list or an object, where one value is needed`);
  return text;
}

/** Some spreadsheets, and subtitles, write a comma before the fraction. */
export function secondsIn(cell: unknown, role: string): number | undefined {
  if (typeof cell === 'string' && /^\d+(\.\d+)?$/.test(cell)) return Number(cell);
  const text = single(cell, role).trim();
  if (text === '') return undefined;
  if (/^[1-9]\d{0,2},\d{3}$/.test(text))
    throw new Error(
      `its ${role} "${text}" may be thousands or a fraction; write a point before a fraction, and no comma`,
    );
  const seconds = parseClock(text.replace(',', '.'));
  if (seconds !== undefined) return seconds;
  const advice = /^\d{4}-\d\d-/.test(text) ? `; ${WHOLE_VIDEOS}` : '';
  throw new Error(`its ${role} "${text}" is neither seconds nor [HH:]MM:SS${advice}`);
}

/** pandas writes `30.0` in a column that has gaps. `30.000` may be thousands. */
export function frameIn(cell: unknown, role: string): number | undefined {
  const text = single(cell, role).trim();
  if (text === '') return undefined;
  if (!/^\d{1,15}(\.00?)?$/.test(text)) throw new Error(`its ${role} "${text}" is no frame number`);
  return Number(text);
}

export const CROP_COLUMNS = ['crop_x', 'crop_y', 'crop_width', 'crop_height'];

/** Undefined for a row that leaves all four cells empty. */
export function cropIn(cells: Row['cells']): Rectangle | undefined {
  const names = Object.keys(cells);
  const texts = CROP_COLUMNS.map((name) => single(cells[findColumn(names, name) ?? name], name).trim());
  if (texts.every((text) => text === '')) return undefined;
  const [x, y, width, height] = texts.map((text, i) => {
    const least = i < 2 ? 0 : 2;
    if (/^\d{1,5}(\.0+)?$/.test(text) && Number(text) >= least) return Number(text);
    throw new Error(`its ${CROP_COLUMNS[i]} "${text}" is no whole number of pixels, from ${least} up`);
  });
  return { x, y, width, height };
}

/** A CSV spells a list of captions as text. "[Music]" and "[1]" are captions. */
export function captionIn(cell: unknown): string {
  if (Array.isArray(cell) || typeof listIn(cell)?.[0] === 'string')
    throw new Error(
      'its caption is a list, where one value is needed; give each caption a row, or --column caption= leaves them in meta',
    );
  return single(cell, 'caption');
}

export function keyIn(cell: unknown): string {
  if (typeof cell === 'string' && /^[\w-]+$/.test(cell)) return cell;
  const text = single(cell, 'key').trim();
  if (text === '') throw new Error('it has no key');
  if (/[\0-\x1f]|(^|\/)\.{0,2}(\/|$)/.test(text))
    throw new Error(`its key ${JSON.stringify(text)} cannot be a file's name`);
  return /[%.]/.test(text) ? escapeKey(text) : text;
}

const NO_LABELS = [
  // What programs write for a missing value. "None" is left out, since classes have that name.
  /^([+-]?(nan|inf|infinity)|null|<na>|#?n\/a|#[a-z/0]+[!?])$/i,
  // A fraction, or several numbers.
  /^[+-]?[.,]?\d[\d\s.,;|]*(e[+-]?\d+)?$/i,
  /^(\[.*\]|\{.*\}|\(.*,.*\))$/s,
];

/** A whole number or a name. Undefined for an empty cell. */
export function labelIn(cell: unknown): string | undefined {
  const text = typeof cell === 'number' ? String(cell) : single(cell, 'label').trim();
  if (/^[+-]?\d+(\.0+)?$/.test(text)) return text.replace('+', '');
  if (NO_LABELS.some((pattern) => pattern.test(text)) || /[\r\n]/.test(text))
    throw new Error(
      `its label ${JSON.stringify(text)} is neither a whole number nor a name; --column label= leaves labels in meta`,
    );
  return text || undefined;
}
