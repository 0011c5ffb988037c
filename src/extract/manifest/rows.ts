// From a row of a manifest to the clips that it asks for.
import { resolve } from 'node:path';
import { parseClock } from '../../options/checks.js';
import { COLUMN_PLACEHOLDER, type Columns, type MANIFEST, type Role, ROLES } from '../../options/commands/clips.js';
import type { Checked } from '../../options/table.js';
import { countOf } from '../../io/counts.js';
import { RefusedError } from '../../io/errors.js';
import { below } from '../../io/locations/index.js';
import { looksLikeUrl, shownName } from '../../io/redact.js';
import { listIn } from '../../table/python-list.js';
import { findColumn, type Row, textOf } from '../../table/row.js';
import { escapeKey, numberedKey } from '../outputs/layout.js';
import type { ListedClip, ListedVideo } from '../sources/video.js';

export type ManifestOptions = Omit<Checked<typeof MANIFEST>, 'manifest'>;

interface ListedRow extends Omit<ListedVideo, 'clips'> {
  clips: (Omit<ListedClip, 'meta'> & { meta: Record<string, unknown> })[];
}

const isEmpty = (cell: unknown): boolean =>
  cell === undefined || cell === null || Number.isNaN(cell) || (typeof cell === 'string' && cell.trim() === '');

function single(cell: unknown, role: string): string {
  const text = isEmpty(cell) ? '' : textOf(cell);
  if (text === undefined) throw new Error(`its ${role} is a list or an object, where one value is needed`);
  return text;
}

/** Some spreadsheets, and subtitles, write a comma before the fraction. */
function secondsIn(cell: unknown, role: string): number | undefined {
  const text = single(cell, role).trim();
  if (text === '') return undefined;
  if (/^[1-9]\d{0,2},\d{3}$/.test(text))
    throw new Error(
      `its ${role} "${text}" may be thousands or a fraction; write a point before a fraction, and no comma`,
    );
  const seconds = parseClock(text.replace(',', '.'));
  if (seconds === undefined) throw new Error(`its ${role} "${text}" is neither seconds nor [HH:]MM:SS`);
  return seconds;
}

function checkKey(text: string): string {
  if (text === '') throw new Error('it has no key');
  if (/[\0-\x1f]/.test(text) || text.split('/').some((part) => /^\.{0,2}$/.test(part)))
    throw new Error(`its key ${JSON.stringify(text)} cannot be a file's name`);
  return escapeKey(text);
}

/** A cell as a URL or a path, and never as a command. */
function locateVideo(given: string, root: string): string {
  const name = given.replace(/^file:\/\//i, '');
  if (/^(https?|s3|hf):\/\//i.test(name)) return name;
  if (looksLikeUrl(name) || name.includes('\0')) throw new Error(`its video is no path, and no http, s3 or hf URL`);
  if (!looksLikeUrl(root) || name.startsWith('/')) return resolve(root, name);
  const path = name.replace(/^(\.\/)+/, '');
  return below(root, /^http/i.test(root) ? path.split('/').map(encodeURIComponent).join('/') : path);
}

/** Reads the rows of one manifest. It throws for a bad row. */
export class RowReader {
  /** The roles that any row so far has a column for, even an empty one. */
  readonly roles = new Set<string>();
  private readonly templateColumns: string[];
  private names = '';
  private columns: Columns = {};

  constructor(
    private readonly options: ManifestOptions,
    private readonly root: string,
  ) {
    this.templateColumns = [...(options.videoTemplate ?? '').matchAll(COLUMN_PLACEHOLDER)].map(([, name]) => name);
  }

  /** The columns that the rows cannot do without. */
  get needed(): string[] {
    const { columns = {}, videoTemplate } = this.options;
    const named = Object.values({ ...(videoTemplate === undefined && { video: 'video' }), ...columns });
    return [...this.templateColumns, ...named.filter(Boolean)];
  }

  /** The keys are empty if the row has none. */
  read({ number: row, cells }: Row): ListedRow {
    const columns = this.columnsOf(cells);
    const cell = (role: Role): unknown => (columns[role] === undefined ? undefined : cells[columns[role]]);
    const given = this.options.videoTemplate === undefined ? single(cell('video'), 'video').trim() : this.fill(cells);
    if (given === '') throw new Error('it has no video');
    const key = columns.key === undefined ? '' : checkKey(single(cell('key'), 'key').trim());
    const ranges = this.rangesOf(cell);
    const taken = new Set(Object.values(columns));
    const others = Object.keys(cells).filter((name) => !taken.has(name));
    const spread = (value: unknown, role?: Role): unknown[] => {
      const list = ranges && listIn(value);
      if (list && list.length === ranges.length) return list;
      if (list && role)
        throw new Error(`it has ${countOf(ranges.length, 'ranges')}, and ${list.length} in its ${role} list`);
      if (ranges && role && typeof value === 'string' && /^\[['"]/.test(value))
        throw new Error(`its ${role} list is malformed`);
      return Array<unknown>(ranges?.length ?? 1).fill(value);
    };
    const captions = spread(cell('caption'), 'caption');
    const labels = spread(cell('label'), 'label');
    const metas = others.map((name) => spread(cells[name]));
    const clips = (ranges ?? [[cell('start'), cell('end')]]).map(([from, to], i) => {
      const start = secondsIn(from, 'start') ?? 0;
      const end = secondsIn(to, 'end');
      if (end !== undefined && end <= start) throw new Error(`its end, ${end} s, is not after its start, ${start} s`);
      return {
        key: ranges && key ? numberedKey(key, i) : key,
        row,
        start,
        end,
        caption: columns.caption === undefined ? undefined : single(captions[i], 'caption'),
        label: single(labels[i], 'label').trim() || undefined,
        meta: Object.fromEntries(others.map((name, column) => [name, metas[column][i]])),
      };
    });
    return { id: shownName(given), name: locateVideo(given, this.root), clips };
  }

  /** The rows of JSON Lines may each have their own columns. */
  private columnsOf(cells: Row['cells']): Columns {
    const names = Object.keys(cells);
    if (names.join('\0') === this.names) return this.columns;
    const named: Columns = { ...(this.options.videoTemplate !== undefined && { video: '' }), ...this.options.columns };
    const mapped = Object.values(named).map((name) => findColumn(names, name));
    const free = names.filter((name) => !mapped.includes(name));
    const columns: Columns = {};
    for (const role of ROLES)
      columns[role] = named[role] === '' ? undefined : findColumn(named[role] ? names : free, named[role] ?? role);
    // Panda-70M calls its column of ranges `timestamp`.
    const timestamp = findColumn(free, 'timestamp');
    if (
      (columns.ranges ?? columns.start ?? named.ranges) === undefined &&
      timestamp &&
      Array.isArray(listIn(cells[timestamp])?.[0])
    )
      columns.ranges = timestamp;
    const isSettled = !timestamp || columns.ranges !== undefined || columns.start !== undefined;
    if (!isSettled && named.ranges === undefined && /^\[[[(\]]/.test(String(textOf(cells[timestamp]))))
      throw new Error(`its ${timestamp} is no list of ranges`);
    for (const role of ROLES) if (columns[role] !== undefined) this.roles.add(role);
    this.names = isSettled ? names.join('\0') : '';
    this.columns = columns;
    return columns;
  }

  private fill(cells: Row['cells']): string {
    return this.options.videoTemplate!.replace(COLUMN_PLACEHOLDER, (_, name: string, width?: string) => {
      const text = single(cells[findColumn(Object.keys(cells), name) ?? ''], name).trim();
      if (text === '') throw new Error(`it has no ${name}`);
      if (width === undefined) return text;
      if (!/^\d+(\.0*)?$/.test(text)) throw new Error(`its ${name} "${text}" is no whole number`);
      return String(BigInt(text.split('.')[0])).padStart(Number(width), '0');
    });
  }

  /** Undefined for a row that is one clip. */
  private rangesOf(cell: (role: Role) => unknown): unknown[][] | undefined {
    const starts = listIn(cell('start'));
    const ends = listIn(cell('end'));
    if (starts && starts.length !== ends?.length)
      throw new Error('its starts and its ends are not lists of one length');
    if (!starts && this.columns.ranges === undefined) return undefined;
    const list = starts?.map((start, i) => [start, ends![i]]) ?? listIn(cell('ranges'));
    const ranges = list?.length === 2 && !list.some(Array.isArray) ? [list] : list;
    if (!ranges?.length || !ranges.every((range) => Array.isArray(range) && range.length === 2))
      throw new Error('its ranges are no list of [start, end] pairs');
    return ranges as unknown[][];
  }
}

/** Refuses a manifest that lacks a column, once all its columns are known. */
export function refuseMissingColumns(reader: RowReader, names: readonly string[], label: string): void {
  const missing = reader.needed.find((name) => findColumn(names, name) === undefined);
  if (missing === undefined) return;
  const advice = missing === 'video' ? '; name one with --column video=NAME, or use --video-template' : '';
  throw new RefusedError(`${label} has no column "${missing}", only ${names.slice(0, 30).join(', ')}${advice}`);
}
