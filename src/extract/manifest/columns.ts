// Gives each role its column, and says where that would be a guess.
import { type Columns, type Role, ROLES } from '../../options/commands/clips.js';
import { listIn } from '../../table/python-list.js';
import { findColumn, type Row, textOf } from '../../table/row.js';
import { isEmpty, WHOLE_VIDEOS } from './cells.js';
import {
  holdsRanges,
  holdsTime,
  isNamedLikeRange,
  isPlainly,
  mayBe,
  mayBeLength,
  plainName,
  type Side,
  unitOf,
} from './time-columns.js';

const RANGE_ROLES = ['start', 'end', 'start_frame', 'end_frame', 'ranges'] as const;
/** Lists are slow to parse, and this many of a column's cells show what it holds. */
const CELLS_TO_SEARCH = 1000;

const flagFor = (role: string, name: string): string =>
  `--column ${/^[\w.-]+$/.test(name) ? `${role}=${name}` : `'${role}=${name.replaceAll("'", "'\\''")}'`}`;

/** What one empty name says of the other roles. */
function withImplied(named: Columns): Columns {
  const none: Role[] = [];
  if (named.start === '') none.push(...RANGE_ROLES);
  if (named.end === '' || named.start_frame === '') none.push('end_frame');
  return { ...Object.fromEntries(none.map((role) => [role, ''])), ...named };
}

/** Why a column that `--column` gives as seconds cannot be that. */
export function findWrongUnit(named: Columns): string | undefined {
  for (const role of ['start', 'end', 'ranges'] as const) {
    const name = named[role] ?? '';
    const unit = unitOf(name);
    if (unit === 'seconds') continue;
    const advice =
      unit === 'milliseconds'
        ? 'convert it to seconds'
        : role === 'ranges'
          ? 'give frame numbers in two columns, start_frame and end_frame'
          : `give frame numbers with ${flagFor(`${role}_frame`, name)}`;
    return `${role} is in seconds, and the column "${name}" is named like ${unit}; ${advice}, or rename it if it does hold seconds`;
  }
  return undefined;
}

/** The roles in the rows that have these columns. */
export class RowLayout {
  readonly columns: Columns = {};
  /** The columns that go into `meta`. */
  others: string[] = [];
  /** Has a field for each of those. A copy of it is quicker to fill than a new object. */
  blankMeta: Record<string, unknown> = {};
  private readonly named: Columns;
  /** Neither a role's nor the template's. */
  private unused: { name: string; isNamedLikeRange: boolean; side?: Side; searched: number }[] = [];
  private timestamps: string | undefined;

  /** `inPath` are the columns that the template uses. */
  constructor(
    readonly names: readonly string[],
    named: Columns,
    readonly inPath: readonly (string | undefined)[],
  ) {
    this.named = named = withImplied(named);
    const mapped = Object.values(named).map((name) => findColumn(names, name));
    const free = names.filter((name) => !mapped.includes(name));
    for (const role of ROLES)
      if (named[role] !== '') this.columns[role] = findColumn(named[role] ? names : free, named[role] ?? role);
    // A start that names the file is not cut a second time.
    if (!named.start && this.columns.start !== undefined && inPath.includes(this.columns.start))
      Object.assign(this.columns, { start: undefined }, !named.end && { end: undefined });
    const spare = free.filter((name) => !Object.values(this.columns).includes(name) && !inPath.includes(name));
    // Files that are named for their range are cut already, so the other times in their rows may not be theirs.
    const isCut = inPath.some((name) => name !== undefined && mayBe('start', name));
    if (!isCut && this.columns.ranges === undefined) this.takePlainTimes(spare);
    this.takeFrames(isCut ? [] : free);
    // Panda-70M calls its column of ranges `timestamp`, and ActivityNet `timestamps`.
    if (named.ranges === undefined && !this.hasStart)
      this.timestamps = findColumn(spare, 'timestamp') ?? findColumn(spare, 'timestamps');
    this.sortOutOthers();
  }

  private get hasStart(): boolean {
    return (this.columns.start ?? this.columns.start_frame ?? this.columns.ranges) !== undefined;
  }

  /** Settles what only a cell can show. It throws for a bad row. */
  lookAt(cells: Row['cells']): void {
    const name = this.timestamps;
    if (name === undefined) return;
    if (Array.isArray(listIn(cells[name])?.[0])) {
      this.columns.ranges = name;
      this.timestamps = undefined;
      this.sortOutOthers();
    } else if (/^\[[[(\]]/.test(String(textOf(cells[name])))) throw new Error(`its ${name} is no list of ranges`);
  }

  /** Says so if this row's clip would lack a start or an end that an unused column seems to hold. */
  findDoubt(cells: Row['cells']): string | undefined {
    const { columns, named, unused } = this;
    if (named.start === '' || columns.ranges !== undefined) return undefined;
    const hasEnd = (columns.end ?? columns.end_frame) !== undefined || named.end === '';
    if (this.hasStart && hasEnd) return undefined;
    const find = (side: Side): string | undefined =>
      unused.find((column) => column.side === side && holdsTime(cells[column.name]))?.name;
    const start = this.hasStart ? undefined : find('start');
    const end = hasEnd ? undefined : find('end');
    const take = (side: Side, name?: string): string[] =>
      name === undefined ? [] : [flagFor(unitOf(name) === 'frames' ? `${side}_frame` : side, name)];
    const otherwise = this.hasStart ? "--column end= says that clips run to their video's end" : WHOLE_VIDEOS;
    const name = start ?? end;
    if (name !== undefined) {
      const advice =
        unitOf(name) === 'milliseconds'
          ? 'convert its times to seconds'
          : `add ${[...take('start', start), ...take('end', end)].join(' ')}`;
      return `has no ${start === undefined ? 'end' : 'start'} column, but "${name}" looks like one; if it is, ${advice}; if not, ${otherwise}`;
    }
    if (this.hasStart) {
      const length = unused.find((column) => mayBeLength(column.name))?.name;
      return (
        length &&
        `has starts and no ends, but "${length}" may be each clip's length; if it is, add an end column; if not, ${otherwise}`
      );
    }
    return this.findUnnamedNumbers(cells) ?? (named.ranges === '' ? undefined : this.findUnusedRanges(cells));
  }

  /** With no header, no name tells a time from a label. */
  private findUnnamedNumbers(cells: Row['cells']): string | undefined {
    if (this.names.length < 3 || this.names[0] !== '1') return undefined;
    const name = this.unused.find((column) => holdsTime(cells[column.name]))?.name;
    return (
      name &&
      `has no range, and numbers in column ${name}; give the columns their roles, as in --column start=${name} or --column label=${name}; ${WHOLE_VIDEOS}`
    );
  }

  private findUnusedRanges(cells: Row['cells']): string | undefined {
    const ranges = this.unused.find((column) => {
      const cell = cells[column.name];
      return (
        column.searched < CELLS_TO_SEARCH &&
        !isEmpty(cell) &&
        ++column.searched &&
        holdsRanges(cell, column.isNamedLikeRange)
      );
    })?.name;
    if (ranges === undefined) return undefined;
    const first = listIn(cells[ranges])?.[0];
    const isUsable = first !== undefined && (Array.isArray(first) || typeof first !== 'object');
    const advice =
      isUsable && unitOf(ranges) === 'seconds'
        ? `add ${flagFor('ranges', ranges)}`
        : 'write them as the columns start and end, or start_frame and end_frame';
    return `has no range, but "${ranges}" looks like ranges; if it is, ${advice}; if not, ${WHOLE_VIDEOS}`;
  }

  /** A spelling is taken if it has no rival, as Ego4D's `video_start_sec` has in `clip_start_sec`, and makes a pair. */
  private takePlainTimes(spare: readonly string[]): void {
    const [start, end] = (['start', 'end'] as const).map((side) => {
      if (this.columns[side] !== undefined || this.named[side] !== undefined) return this.columns[side];
      const likely = spare.filter((name) => mayBe(side, name) && unitOf(name) === 'seconds');
      return likely.length === 1 && isPlainly(side, likely[0]) ? likely[0] : undefined;
    });
    if (start !== undefined && end !== undefined) Object.assign(this.columns, { start, end });
  }

  /**
   * Frames are not taken unasked beside times that a flag names. Beside others they are taken only as a pair:
   * EPIC-KITCHENS' `start_frame` and `stop_frame` count at another rate than its videos.
   */
  private takeFrames(free: readonly string[]): void {
    const { columns, named } = this;
    const roles = ['start_frame', 'end_frame'] as const;
    const unasked = roles.filter((role) => named[role] === undefined);
    for (const role of unasked) columns[role] = free.find((name) => plainName(name) === role);
    const isHalf = roles.some((role) => columns[role] === undefined);
    const areTimesAsked = Boolean(named.start) && unasked.length === roles.length;
    if (columns.ranges !== undefined || areTimesAsked || (isHalf && columns.start !== undefined))
      for (const role of unasked) columns[role] = undefined;
  }

  private sortOutOthers(): void {
    const taken = new Set(Object.values({ ...this.columns, split: undefined }));
    this.others = this.names.filter((name) => !taken.has(name));
    this.blankMeta = Object.fromEntries(this.others.map((name) => [name, null]));
    this.unused = this.others
      .filter((name) => !this.inPath.includes(name))
      .map((name) => ({
        name,
        isNamedLikeRange: isNamedLikeRange(name),
        searched: 0,
        side: (['start', 'end'] as const).find((side) => mayBe(side, name)),
      }));
  }
}
