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
import type { TempFolder } from '../../io/fs/temp-folder.js';
import { openTable, rowsOf } from '../../table/index.js';
import { findColumn } from '../../table/row.js';
import { plainClass, sortClasses } from '../captions/class-file.js';
import type { Classes } from '../captions/classes.js';
import type { ClipsReport } from '../report.js';
import { describeRow } from '../sources/video.js';
import { type BadLine, Collector } from './collector.js';
import { type Anchor, anchorOf, type Identify, identifyFrom } from './keys.js';
import { ListedVideos } from './listing.js';
import { type ManifestOptions, refuseMissingColumns, RowReader } from './rows.js';
import { bySplit } from './splits.js';
import { RowFilter } from './where.js';

const MAX_REFUSED_ROWS = 1000;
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
  videos: ListedVideos;
  identify: Identify;
  anchor: Anchor;
}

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
      // The rows of a CSV all have the same columns.
      for (const { cells } of table.format === 'csv' ? all.slice(0, 1) : all)
        if (columns.size < MAX_COLUMNS) for (const name in cells) columns.add(name);
      const rows = filter?.filter(all, columns, table.format) ?? all;
      part.filteredRows += all.length - rows.length;
      await reader.prepare(rows);
      part.goodRows += await collector.add(rows, reader, part.label);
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
  await collector.findRepeatedKeys(most, control.signal);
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
  const lines = collector.lines({ hasCaptions, classes, ...naming });
  const videos = new ListedVideos(isSplit ? bySplit(lines, temp) : lines);
  const splits = [...collector.splits].sort();
  return { files, badLines, filteredRows, classes, storedClasses: numbered?.stored, splits, ...naming, videos };
}
