// Reads the manifests once, checks every row, and sorts the rows by video in bounded memory.
import { resolve } from 'node:path';
import type { Control } from '../../io/control.js';
import { countOf } from '../../io/counts.js';
import { describeError, listSome, RefusedError } from '../../io/errors.js';
import { isShortage } from '../../io/faults.js';
import { findRepeat, sumOf } from '../../io/lists.js';
import { locate } from '../../io/locations/index.js';
import type { Location } from '../../io/locations/location.js';
import { looksLikeUrl } from '../../io/redact.js';
import { RecordSorter } from '../../io/sort/sorter.js';
import type { TempFolder } from '../../io/fs/temp-folder.js';
import { openTable, rowsOf } from '../../table/index.js';
import { parseExactJson } from '../../table/json-lines.js';
import { JsonType, toJson } from '../../table/json-types.js';
import { findColumn, type Row } from '../../table/row.js';
import { plainClass, sortClasses } from '../captions/class-file.js';
import type { Classes } from '../captions/classes.js';
import type { ClipsReport } from '../report.js';
import { describeRow, type ListedClip, type ListedVideo } from '../sources/video.js';
import { type Anchor, anchorOf, fillKeys, type Identify, identifyFrom, unsigned } from './keys.js';
import { type ManifestOptions, refuseMissingColumns, RowReader } from './rows.js';
import { addTo } from './sorting.js';
import { bySplit, checkSplitName, MAX_SPLITS } from './splits.js';
import { RowFilter } from './where.js';

const SORT_BYTES = 96 << 20;
const MAX_REFUSED_ROWS = 1000;
const MAX_CLASSES = 1_000_000;
const MAX_COLUMNS = 1000;
/** Columns that are likely to be a role's, which `--column` can say. */
const LIKELY = {
  caption: /^(captions|text|description|sentences?|name)$/i,
  label: /^(class|category|cls)$/i,
};

export type ManifestRequest = ManifestOptions & {
  manifest: string | readonly string[];
  cwd: string;
  classes?: string;
  where?: string;
  /** The output as it was given, if it has {split}. */
  splitOutput?: string;
};

/** Numbers the labels, unless they are numbers already. */
export type NumberLabels = (labels: ReadonlySet<string>) => Promise<Classes | undefined>;

function inSortedOrder(labels: ReadonlySet<string>): Promise<Classes | undefined> {
  const names = sortClasses(labels);
  return Promise.resolve(names.every((name) => /^-?\d+(\.0+)?$/.test(name)) ? undefined : { names, stored: names });
}

/** The rows of all the manifests together. */
export interface Manifest extends Pick<ClipsReport, 'classes' | 'badLines' | 'filteredRows'> {
  /** A stream has no version. */
  files: { name: string; version?: string }[];
  storedClasses: string[] | undefined;
  /** In sorted order. There are none unless the output has {split}. */
  splits: string[];
  /** In the order of their splits and names. They can be read once. */
  videos: AsyncIterable<ListedVideo>;
  identify: Identify;
  anchor: Anchor;
}

type BadLine = Manifest['badLines'][number];

/** One manifest, and what its rows so far have shown. */
interface Part {
  location: Location;
  /** What rows call it. A lone manifest needs no name. */
  label: string | undefined;
  reader: RowReader;
  filter: RowFilter | undefined;
  columns: Set<string>;
  goodRows: number;
  filteredRows: number;
}

const isAllFiltered = ({ goodRows, filteredRows }: Part): boolean => goodRows === 0 && filteredRows > 0;

export const describeBadLine = ({ line, cause, manifest }: BadLine): string =>
  `${describeRow(line, manifest)}: ${cause}`;

export const locateManifests = ({ manifest, cwd }: ManifestRequest): Location[] =>
  [manifest].flat().map((name) => locate(name, cwd));

/** Where a manifest's paths start from. */
export function rootOf({ videoRoot, cwd }: ManifestRequest, { name, folder }: Location): string {
  if (videoRoot !== undefined) return looksLikeUrl(videoRoot) ? videoRoot : resolve(cwd, videoRoot);
  return /^\/(dev\/(fd\/|stdin)|proc\/)/.test(name) ? cwd : (folder ?? cwd);
}

export function namingOf(request: ManifestRequest, earlier?: Anchor): Pick<Manifest, 'identify' | 'anchor'> {
  const locations = locateManifests(request);
  const folders = locations.map((location) => rootOf({ ...request, videoRoot: undefined }, location));
  const local = folders.filter((folder) => !looksLikeUrl(folder));
  const root = request.videoRoot === undefined ? undefined : rootOf(request, locations[0]);
  const anchor = anchorOf(local.length > 0 ? [...new Set(local)] : [request.cwd], root, earlier);
  return { anchor, identify: identifyFrom(anchor.base, root) };
}

/** Collects the rows, and what must be known of all before any can be written. A row's place counts through all manifests. */
class Collector {
  /** By place. */
  readonly badLines = new Map<number, BadLine>();
  readonly labels = new Set<string>();
  readonly splits = new Set<string>();
  private readonly byVideo: RecordSorter;
  private readonly byKey: RecordSorter;
  private readonly metaType = new JsonType();
  private rows = 0;

  constructor(
    temp: TempFolder,
    readonly isSplit: boolean,
  ) {
    this.byVideo = new RecordSorter(SORT_BYTES, temp.newFile);
    this.byKey = new RecordSorter(SORT_BYTES, temp.newFile);
  }

  async add(rows: readonly Row[], part: Part): Promise<void> {
    const { reader, label: manifest } = part;
    for (const row of rows) {
      const place = this.rows++;
      let listed: [video: string, id: string, clip: ListedClip][] = [];
      try {
        if (row.problem !== undefined) throw new Error(row.problem);
        const { id, name, clips } = reader.read(row);
        if (this.isSplit) for (const clip of clips) checkSplitName(clip.split);
        listed = clips.map((clip) => [name, id, { ...clip, manifest, meta: this.metaText(clip.meta) }]);
        part.goodRows++;
      } catch (error) {
        this.noteBad(place, row.number, manifest, describeError(error));
      }
      for (const entry of listed) {
        const [video, , { key, label, split }] = entry;
        if (this.isSplit) this.splits.add(split!);
        else entry[2].split = undefined;
        if (label !== undefined) this.labels.add(label);
        let spilling = addTo(this.byVideo, unsigned(video), place, entry);
        if (spilling) await spilling;
        if (key === '') continue;
        spilling = addTo(this.byKey, key, place, [key, row.number, manifest]);
        if (spilling) await spilling;
      }
    }
    if (this.splits.size > MAX_SPLITS) throw new Error(`it has more than ${MAX_SPLITS} splits`);
    if (this.labels.size > MAX_CLASSES)
      throw new Error('it has more than 1,000,000 labels; --column label= leaves them in meta');
  }

  /** A row whose key an earlier row has is a bad row. It stops once there are `most` of those. */
  async findRepeatedKeys(most: number): Promise<void> {
    let first: { key: string; row: string } | undefined;
    const before = this.badLines.size;
    for (const record of await this.byKey.sorted()) {
      const [key, row, manifest] = JSON.parse(record.text()) as [string, number, string | null];
      if (key !== first?.key) first = { key, row: describeRow(row, manifest ?? undefined) };
      else if (this.badLines.size - before >= most) return;
      else this.noteBad(record.tag, row, manifest ?? undefined, `its key "${key}" is that of ${first.row} too`);
    }
  }

  async *videos(
    hasCaptions: boolean,
    classes: readonly string[] | null,
    { identify, anchor }: Pick<Manifest, 'identify' | 'anchor'>,
  ): AsyncGenerator<ListedVideo> {
    const { metaType } = this;
    const numbers = new Map(classes?.map((name, number) => [name, String(number)]));
    // Keys come first, since the rest depends on other rows.
    const finish = (video: ListedVideo): ListedVideo => {
      const identity = identify(video);
      fillKeys(identity, video.clips, anchor);
      for (const clip of video.clips) {
        if (metaType.varies) clip.meta = metaType.write(parseExactJson(clip.meta ?? '{}'));
        if (hasCaptions) clip.caption ??= '';
        if (classes) clip.className = clip.label ?? '';
        clip.label &&= numbers.get(clip.label) ?? clip.label.split('.')[0];
      }
      return { ...video, identity };
    };
    let video: ListedVideo | undefined;
    for (const record of await this.byVideo.sorted()) {
      if (this.badLines.has(record.tag)) continue;
      const [name, id, clip] = JSON.parse(record.text()) as [string, string, ListedClip];
      if (video && (video.name === name || unsigned(video.name) === unsigned(name))) video.clips.push(clip);
      else {
        if (video) yield finish(video);
        video = { id, name, clips: [clip] };
      }
    }
    if (video) yield finish(video);
  }

  private metaText(meta: Record<string, unknown>): string | undefined {
    this.metaType.add(meta);
    const text = toJson(meta);
    return text === '{}' ? undefined : text;
  }

  private noteBad(place: number, line: number, manifest: string | undefined, cause: string): void {
    if (!this.badLines.has(place))
      this.badLines.set(place, { line, cause, ...(manifest !== undefined && { manifest }) });
  }
}

function noteLikelyColumns(part: Part, request: ManifestRequest, { onNotice }: Control): void {
  const { columns, label = 'the manifest' } = part;
  const { roles } = part.reader;
  const isUsed = (name: string): boolean => request.videoTemplate?.includes(`{${name}`) ?? false;
  const settled = [...roles, ...Object.keys(request.columns ?? {})];
  for (const [role, pattern] of Object.entries(LIKELY)) {
    const likely = [...columns].find((name) => pattern.test(name) && !isUsed(name));
    if (likely && !settled.includes(role))
      onNotice?.(`warning: ${label} has no ${role} column; if "${likely}" is one, add --column ${role}=${likely}`);
  }
  if (roles.has('start') && !settled.includes('end') && !settled.includes('end_frame'))
    onNotice?.(`warning: ${label} has starts and no ends, so each clip runs to its video's end`);
}

function noteAlikeClasses(classes: readonly string[], { onNotice }: Control): void {
  const spellings = new Map<string, string>();
  for (const name of classes) {
    const plain = plainClass(name);
    if (spellings.has(plain))
      return onNotice?.(`warning: the labels "${spellings.get(plain)}" and "${name}" look alike, and are two classes`);
    spellings.set(plain, name);
  }
}

/** Gives the manifest's version. It stops early once there are `most` bad rows. */
async function readRows(
  part: Part,
  collector: Collector,
  most: number,
  control: Control & { hasHeader?: boolean },
): Promise<string | undefined> {
  const { location, reader, filter, columns } = part;
  const earlier = collector.badLines.size;
  const isKnownColumn = (name: string): boolean => findColumn(reader.needed, name) !== undefined;
  try {
    const version = (await location.info())?.version;
    const table = await openTable(location, version);
    for await (const all of rowsOf(table, { ...control, isKnownColumn })) {
      for (const { cells } of all) if (columns.size < MAX_COLUMNS) for (const name in cells) columns.add(name);
      const rows = filter?.filter(all, columns, table.format) ?? all;
      part.filteredRows += all.length - rows.length;
      await reader.prepare(rows);
      await collector.add(rows, part);
      const failed = collector.badLines.size;
      if (part.goodRows > 0 ? failed >= most : failed - earlier >= 100 * MAX_REFUSED_ROWS) break;
      control.onProgress?.({ unit: 'rows', done: part.goodRows, failed });
    }
    return version;
  } catch (error) {
    control.signal?.throwIfAborted();
    throw isShortage(error)
      ? error
      : new RefusedError(`cannot read the manifest ${location.label}: ${describeError(error)}`);
  }
}

/** It starts over whenever a reader finds that it has misread its earlier rows. */
async function readParts(
  parts: readonly Part[],
  newCollector: () => Collector,
  most: number,
  control: Control & { hasHeader?: boolean },
): Promise<{ collector: Collector; files: Manifest['files'] }> {
  const collector = newCollector();
  const files: Manifest['files'] = [];
  for (const part of parts) {
    const { location, reader, columns } = part;
    part.goodRows = part.filteredRows = 0;
    files.push({ name: location.name, version: await readRows(part, collector, most, control) });
    if (columns.size === 0) continue;
    refuseMissingColumns(reader, [...columns], location.label);
    part.filter?.assertColumns(columns);
    if (collector.isSplit && !isAllFiltered(part) && !reader.roles.has('split'))
      throw new RefusedError(
        `${location.label} has no column "split" to fill {split} from; name one with --column split=NAME, or take {split} out of --output`,
      );
  }
  const stream = parts.find((_, i) => files[i].version === undefined);
  const misread = parts.filter(
    ({ reader, filter, location }) =>
      [reader, filter].filter((one) => one?.mustStartOver((stream?.location ?? location).label, !stream)).length > 0,
  );
  return misread.length > 0 ? readParts(parts, newCollector, most, control) : { collector, files };
}

/** Several manifests are read as one table, but each has its own columns, and its own folder for paths to start from. */
export async function readManifest(
  request: ManifestRequest,
  temp: TempFolder,
  control: Control,
  earlier?: Anchor,
  number: NumberLabels = inSortedOrder,
): Promise<Manifest> {
  const locations = locateManifests(request);
  const twice = findRepeat(locations, ({ name }) => name);
  if (twice) throw new RefusedError(`--manifest names ${twice.label} twice`);
  const parts = locations.map((location): Part => ({
    location,
    label: locations.length > 1 ? location.label : undefined,
    reader: new RowReader(request, rootOf(request, location)),
    columns: new Set(),
    filter: request.where === undefined ? undefined : new RowFilter(request.where),
    goodRows: 0,
    filteredRows: 0,
  }));
  const isSplit = request.splitOutput !== undefined;
  const most = request.skipBadLines ? Infinity : MAX_REFUSED_ROWS;
  const { collector, files } = await readParts(parts, () => new Collector(temp, isSplit), most, {
    ...control,
    hasHeader: request.header,
  });
  await collector.findRepeatedKeys(most);
  const badLines = [...collector.badLines].sort(([a], [b]) => a - b).map(([, line]) => line);
  const empty = parts.find((part) => part.goodRows + part.filteredRows === 0);
  const refused = badLines.filter(({ manifest }) => (empty ? manifest === empty.label : !request.skipBadLines));
  if (refused.length > 0) {
    const advice = empty ? '' : '\nMend them, or pass --skip-bad-lines.';
    const subject = parts.length > 1 ? 'the manifests have' : `${locations[0].label} has`;
    throw new RefusedError(`${subject} bad rows:${listSome(refused.map(describeBadLine))}${advice}`);
  }
  if (empty) throw new RefusedError(`the manifest ${empty.location.label} has no rows`);
  const filteredRows = sumOf(parts, (part) => part.filteredRows);
  if (parts.every(isAllFiltered)) throw new Error(`no row is left: --where dropped ${countOf(filteredRows, 'rows')}`);
  for (const part of parts) if (!isAllFiltered(part)) noteLikelyColumns(part, request, control);
  const numbered = await number(collector.labels);
  const classes = numbered?.names ?? null;
  noteAlikeClasses(classes ?? [], control);
  const hasCaptions = parts.some(({ reader }) => reader.roles.has('caption'));
  const naming = namingOf(request, earlier);
  const listed = collector.videos(hasCaptions, classes, naming);
  const videos = isSplit ? bySplit(listed, temp) : listed;
  const splits = [...collector.splits].sort();
  return { files, badLines, filteredRows, classes, storedClasses: numbered?.stored, splits, ...naming, videos };
}
