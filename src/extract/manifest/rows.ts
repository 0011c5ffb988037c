// From a row of a manifest to the clips that it asks for.
import { countOf } from '../../io/counts.js';
import { RefusedError } from '../../io/errors.js';
import { shownName } from '../../io/redact.js';
import { type Columns, type MANIFEST, type Role, ROLES } from '../../options/commands/clips.js';
import type { Checked } from '../../options/table.js';
import { listIn } from '../../table/python-list.js';
import { cellOf, findColumn, type Row, textOf } from '../../table/row.js';
import { numberedKey } from '../outputs/layout.js';
import { shownVideo } from '../sources/member-names.js';
import type { ListedClip, ListedVideo } from '../sources/video.js';
import { captionIn, CROP_COLUMNS, cropIn, keyIn, labelIn, single } from './cells.js';
import { findWrongUnit, RowLayout } from './columns.js';
import { ANY_EXTENSION, ExtensionFinder } from './extensions.js';
import { withoutSignatures } from './keys.js';
import { ListColumns } from './list-columns.js';
import { rangesIn } from './ranges.js';
import { columnsInTemplate, fillTemplate, folderNameOf, locatorFrom } from './video-paths.js';

export type ManifestOptions = Omit<Checked<typeof MANIFEST>, 'manifest'> & {
  labelFromFolder?: boolean;
  trimBars?: boolean;
};

export interface ListedRow extends Omit<ListedVideo, 'clips'> {
  clips: (Omit<ListedClip, 'meta'> & { meta: Record<string, unknown>; split?: string })[];
}

/** The rows of JSON Lines may each have their own columns. This many kinds of row are remembered. */
const MAX_LAYOUTS = 256;

/** A caption or a label for each of a row's ranges. */
function forEachRange(cell: unknown, role: Role, ranges: number): unknown[] | undefined {
  const list = listIn(cell);
  if (list && list.length !== ranges)
    throw new Error(`it has ${countOf(ranges, 'ranges')}, and ${list.length} in its ${role} list`);
  if (!list && typeof cell === 'string' && /^\[['"]/.test(cell)) throw new Error(`its ${role} list is malformed`);
  return list;
}

/** For a look ahead, since a bad row is reported when its turn comes. */
function unlessBad<T>(read: () => T): T[] {
  try {
    return [read()];
  } catch {
    return [];
  }
}

/** Reads the rows of one manifest. It throws for a bad row. */
export class RowReader {
  /** The roles that any row so far has a column for, even an empty one. It may lack `ranges`. */
  readonly roles = new Set<string>();
  /** Why the manifest's ranges would be a guess, as the first such row showed. */
  doubt: string | undefined;
  private readonly templateColumns: string[];
  private readonly layouts = new Map<string, RowLayout>();
  private lastLayout: RowLayout | undefined;
  /** The last layout whose columns `roles` has. */
  private counted: RowLayout | undefined;
  private readonly locate: (given: string) => string;
  private readonly lists = new ListColumns();
  private readonly extensions: ExtensionFinder | undefined;
  private hasLookedAhead = false;

  constructor(
    readonly options: ManifestOptions,
    root: string,
  ) {
    const wrongUnit = findWrongUnit(options.columns ?? {});
    if (wrongUnit) throw new RefusedError(wrongUnit);
    if (options.labelFromFolder && options.columns?.label)
      throw new RefusedError('--label-from-folder and --column label=NAME both give labels; drop one');
    this.locate = locatorFrom(root);
    this.templateColumns = columnsInTemplate(options.videoTemplate);
    if (options.videoTemplate?.endsWith(ANY_EXTENSION)) this.extensions = new ExtensionFinder();
  }

  /** The columns that the rows cannot do without. */
  get needed(): string[] {
    const { columns = {}, videoTemplate, header } = this.options;
    const video = header === false ? '1' : 'video';
    const named = Object.values({ ...(videoTemplate === undefined && { video }), ...columns });
    return [...this.templateColumns, ...named.filter(Boolean), ...(this.options.trimBars ? CROP_COLUMNS : [])];
  }

  /** To be awaited for each block of rows, before they are read. */
  async prepare(rows: readonly Row[]): Promise<void> {
    const sound = (): Row[] => rows.filter(({ problem }) => problem === undefined);
    await this.extensions?.listFoldersOf(
      sound().flatMap(({ cells }) => unlessBad(() => this.locate(this.videoIn(cells)))),
    );
    if (this.hasLookedAhead || rows.length === 0) return;
    // The first rows nearly always show which lists are dealt out, which saves a second pass.
    this.hasLookedAhead = true;
    for (const row of sound().slice(0, 1000)) unlessBad(() => this.read(row));
    this.lists.startOver();
  }

  /** Whether, now that all rows are known, earlier ones were read wrongly. Another pass reads them rightly. */
  mustStartOver(label: string, canReadAgain: boolean): boolean {
    const column = this.lists.startOver();
    if (column !== undefined && !canReadAgain)
      throw new RefusedError(
        `${label} must be read twice, since only some lists in "${column}" have a value for each range; save it as a file`,
      );
    return column !== undefined;
  }

  /** The keys are empty if the row has none. */
  read({ number: row, cells }: Row): ListedRow {
    const layout = this.layoutOf(cells);
    layout.lookAt(cells);
    const { columns, others } = layout;
    if (layout !== this.counted) for (const role of ROLES) if (columns[role] !== undefined) this.roles.add(role);
    this.counted = layout;
    this.doubt ??= layout.findDoubt(cells);
    const given = this.videoIn(cells, layout);
    const pattern = this.locate(given);
    const name = this.extensions?.find(pattern) ?? pattern;
    const key = columns.key === undefined ? '' : keyIn(cells[columns.key]);
    const { ranges, isList } = rangesIn(cells, columns);
    const caption = cellOf(cells, columns.caption);
    const label = cellOf(cells, columns.label);
    const captions = isList ? forEachRange(caption, 'caption', ranges.length) : undefined;
    const labels = isList ? forEachRange(label, 'label', ranges.length) : undefined;
    const folder = this.options.labelFromFolder ? folderNameOf(name) : undefined;
    const crop = this.options.trimBars ? cropIn(cells) : undefined;
    // All fields are here, since objects of one shape are far quicker to make and to copy. `jsonOf` in
    // collector.ts writes the same ones.
    const clips: ListedRow['clips'] = ranges.map((range, i) => ({
      key: isList && key ? numberedKey(key, i) : key,
      row,
      start: range.start,
      end: range.end,
      startFrame: range.startFrame,
      endFrame: range.endFrame,
      clampsEnd: this.options.clampEnd || undefined,
      crop,
      caption: columns.caption === undefined ? undefined : captionIn(captions ? captions[i] : caption),
      label: folder ?? labelIn(labels ? labels[i] : label),
      split: undefined,
      manifest: undefined,
      meta: { ...layout.blankMeta },
    }));
    // Last, so that a bad row has no say in which lists are dealt out.
    for (const other of others) {
      const value = withoutSignatures(cells[other]);
      const dealt = isList ? this.lists.deal(other, value, clips.length) : undefined;
      for (let i = 0; i < clips.length; i++) clips[i].meta[other] = dealt ? dealt[i] : value;
    }
    if (columns.split !== undefined)
      for (const clip of clips)
        clip.split = textOf(clip.meta[columns.split] ?? cells[columns.split])?.trim() || undefined;
    return { id: shownVideo(given), name, clips };
  }

  private videoIn(cells: Row['cells'], { columns, inPath } = this.layoutOf(cells)): string {
    const { videoTemplate } = this.options;
    if (videoTemplate !== undefined)
      return fillTemplate(
        videoTemplate,
        inPath.map((name) => cellOf(cells, name)),
      );
    const given = single(cellOf(cells, columns.video), 'video').trim();
    if (given === '') throw new Error('it has no video');
    return given;
  }

  private layoutOf(cells: Row['cells']): RowLayout {
    const names = Object.keys(cells);
    const last = this.lastLayout;
    if (last?.names.length === names.length && names.every((name, i) => name === last.names[i])) return last;
    const id = names.join('\0');
    if (!this.layouts.has(id)) {
      const inPath = this.templateColumns.map((name) => findColumn(names, name));
      const layout = new RowLayout(names, this.namedFor(names), inPath);
      if (this.layouts.size === MAX_LAYOUTS) this.layouts.clear();
      this.layouts.set(id, layout);
    }
    return (this.lastLayout = this.layouts.get(id)!);
  }

  /** The roles that flags settle. A list with no header is `path`, or `path label`. */
  private namedFor(names: readonly string[]): Columns {
    const { columns = {}, header, videoTemplate, labelFromFolder } = this.options;
    const isLabelled = names.length === 2 && ![...Object.values(columns), ...this.templateColumns].includes('2');
    return {
      ...(header === false && { video: '1', ...(isLabelled && { label: '2' }) }),
      ...(videoTemplate !== undefined && { video: '' }),
      ...(labelFromFolder && { label: '' }),
      ...columns,
    };
  }
}

function adviseOn(missing: string, names: readonly string[], { header }: ManifestOptions): string {
  if (CROP_COLUMNS.includes(missing)) return '; --trim-bars needs the crop columns that "shardmill shots" writes';
  if (header === false) return '; with --no-header, columns are numbered from 1';
  const noHeader = 'if its first row is no header, add --no-header';
  if (/^\d+$/.test(missing) || names.some((name) => /\.\w{2,4}(\s|$)|^\d+$/.test(name))) return `; ${noHeader}`;
  return missing === 'video' ? `; name one with --column video=NAME, or use --video-template; ${noHeader}` : '';
}

/** Refuses a manifest that lacks a column, once all its columns are known. */
export function refuseMissingColumns(reader: RowReader, names: readonly string[], label: string): void {
  const missing = reader.needed.find((name) => findColumn(names, name) === undefined);
  if (missing !== undefined) {
    const shown = names.slice(0, 30).map(shownName).join(', ');
    throw new RefusedError(
      `${label} has no column "${missing}", only ${shown}${adviseOn(missing, names, reader.options)}`,
    );
  }
  if (reader.doubt) throw new RefusedError(`${label} ${reader.doubt}`);
}
