// Reads a manifest once, checks every row, and sorts the rows by video in bounded memory.
import { dirname, resolve } from 'node:path';
import type { Control } from '../../io/control.js';
import { describeError, listSome, RefusedError } from '../../io/errors.js';
import { isShortage } from '../../io/faults.js';
import { locate } from '../../io/locations/index.js';
import type { Location } from '../../io/locations/location.js';
import { looksLikeUrl } from '../../io/redact.js';
import type { TempFolder } from '../../io/fs/temp-folder.js';
import { openTable, rowsOf } from '../../table/index.js';
import { parseExactJson } from '../../table/json-lines.js';
import { JsonType, toJson } from '../../table/json-types.js';
import { findColumn, type Row } from '../../table/row.js';
import { type Batch, startOf } from '../../tar/batch/batch.js';
import { BatchBuilder } from '../../tar/batch/builder.js';
import { Sorter } from '../../tar/order/sorter.js';
import { sortClasses } from '../captions/folder-classes.js';
import type { ClipsReport } from '../report.js';
import type { ListedClip } from '../sources/video.js';
import { type ManifestOptions, refuseMissingColumns, RowReader } from './rows.js';

const SORT_BYTES = 96 << 20;
const MAX_REFUSED_ROWS = 1000;
const MAX_CLASSES = 1_000_000;
const MAX_COLUMNS = 1000;
/** Columns that are likely to be a role's, which `--column` can say. */
const LIKELY = {
  start: /^(start_?(time|sec\w*|s)|(time|t)_?start)$/i,
  end: /^((end|stop)_?(time|sec\w*|s)|(time|t)_?end|stop)$/i,
  ranges: /^(timestamps?|segments?)$/i,
  caption: /^(captions|text|description|sentences?|name)$/i,
  label: /^(class|category|cls)$/i,
};

export type ManifestRequest = ManifestOptions & { manifest: string; cwd: string };

/** A video with all its clips, in the order of their rows. */
export interface ListedVideo {
  id: string;
  name: string;
  clips: ListedClip[];
}

export interface Manifest extends Pick<ClipsReport, 'classes' | 'badLines'> {
  /** Undefined for a stream. */
  version: string | undefined;
  /** In the order of their names. They can be read once. */
  videos: AsyncIterable<ListedVideo>;
}

/** Sorts lines of text by what comes before their first NUL, and then by arrival. */
class LineSorter {
  private readonly sorter: Sorter;
  private readonly builder = new BatchBuilder();
  private count = 0;

  constructor(temp: TempFolder) {
    const sortKey = (bytes: Buffer, start: number, _: number, place: number): string =>
      bytes.toString('latin1', start, bytes.indexOf(0, start) + 1) + place.toString(36).padStart(7, '0');
    this.sorter = new Sorter(sortKey, SORT_BYTES, temp.newFile, { tarBytes: () => 0 });
  }

  add(key: string, rest: string): void {
    const line = `${key}\0${rest}`;
    this.builder.reserve(Buffer.byteLength(line)).write(line);
    this.builder.endSample(this.count++);
  }

  flush(): Promise<void> {
    return this.sorter.addAll([this.builder.take()]);
  }

  async *sorted(): AsyncGenerator<[key: string, rest: string][]> {
    const lineAt = (batch: Batch, i: number): string => batch.bytes.toString('utf8', startOf(batch, i), batch.ends[i]);
    for await (const batch of this.sorter.sorted())
      yield batch.ends.map((_, i) => lineAt(batch, i).split('\0') as [string, string]);
  }
}

function rootOf({ videoRoot, cwd }: ManifestRequest, location: Location): string {
  if (videoRoot !== undefined) return looksLikeUrl(videoRoot) ? videoRoot : resolve(cwd, videoRoot);
  const isStream =
    ['stdio', 'command'].includes(location.scheme) || /^\/(dev\/(fd\/|stdin)|proc\/)/.test(location.name);
  return isStream ? cwd : dirname(location.name.replace(/(?<=^https?:[^?#]*)[?#].*/is, ''));
}

/** Collects the rows, and what must be known of all before any can be written. */
class Collector {
  readonly badLines: Manifest['badLines'] = [];
  readonly columns = new Set<string>();
  goodRows = 0;
  /** A later row may bring a key that is an earlier row's number. */
  mayGainKeys = false;
  private readonly byVideo: LineSorter;
  private readonly byKey: LineSorter;
  private readonly labels = new Set<string>();
  private readonly metaType = new JsonType();
  private rows = 0;

  constructor(
    private readonly reader: RowReader,
    temp: TempFolder,
  ) {
    [this.byVideo, this.byKey] = [new LineSorter(temp), new LineSorter(temp)];
  }

  /** Null if the labels are numbers already. */
  get classes(): string[] | null {
    return [...this.labels].every((label) => /^-?\d+(\.0+)?$/.test(label)) ? null : sortClasses(this.labels);
  }

  async add(rows: readonly Row[]): Promise<void> {
    for (const row of rows) {
      const place = this.rows++;
      if (this.columns.size < MAX_COLUMNS) for (const name in row.cells) this.columns.add(name);
      try {
        if (row.problem !== undefined) throw new Error(row.problem);
        this.addRow(row, place);
        this.goodRows++;
      } catch (error) {
        this.badLines.push({ line: row.number, cause: describeError(error) });
      }
    }
    if (this.labels.size > MAX_CLASSES)
      throw new Error('it has more than 1,000,000 labels; --column label= leaves them in meta');
    await this.byVideo.flush();
    await this.byKey.flush();
  }

  /** Notes each row whose key an earlier row has, and gives their numbers. */
  async findRepeatedKeys(most: number): Promise<Set<number>> {
    const rows = new Set<number>();
    let first = ['', ''];
    for await (const lines of this.byKey.sorted())
      for (const line of lines) {
        const [key, row] = [line[0], Number(line[1])];
        if (key !== first[0]) first = line;
        else if (!rows.has(row) && rows.add(row).size <= most)
          this.badLines.push({ line: row, cause: `its key "${key}" is that of row ${first[1]} too` });
      }
    return rows;
  }

  async *videos(leftOut: ReadonlySet<number>): AsyncGenerator<ListedVideo> {
    const { classes, metaType } = this;
    const numbers = new Map(classes?.map((name, number) => [name, String(number)]));
    let video: ListedVideo | undefined;
    for await (const lines of this.byVideo.sorted())
      for (const [name, text] of lines) {
        const [id, clip] = JSON.parse(text) as [string, ListedClip];
        if (leftOut.has(clip.row)) continue;
        if (video && video.name !== name) yield video;
        if (video?.name !== name) video = { id, name, clips: [] };
        if (metaType.varies) clip.meta = metaType.write(parseExactJson(clip.meta ?? '{}'));
        if (this.reader.roles.has('caption')) clip.caption ??= '';
        if (classes) clip.className = clip.label ?? '';
        clip.label &&= numbers.get(clip.label) ?? clip.label.split('.')[0];
        video.clips.push(clip);
      }
    if (video) yield video;
  }

  private addRow(row: Row, place: number): void {
    const { id, name, clips } = this.reader.read(row, place);
    for (const { meta, ...clip } of clips) {
      this.metaType.add(meta);
      if (clip.label !== undefined) this.labels.add(clip.label);
      const text = toJson(meta);
      this.byVideo.add(name, JSON.stringify([id, { ...clip, meta: text === '{}' ? undefined : text }]));
      if (this.reader.roles.has('key') || this.mayGainKeys) this.byKey.add(clip.key, String(clip.row));
    }
  }
}

function noteLikelyColumns(
  names: readonly string[],
  { roles }: RowReader,
  request: ManifestRequest,
  control: Control,
): void {
  const isUsed = (name: string): boolean => request.videoTemplate?.includes(`{${name}`) ?? false;
  const timed = roles.has('ranges') ? ['start', 'end'] : roles.has('start') ? ['ranges'] : [];
  const settled = [...roles, ...timed, ...Object.keys(request.columns ?? {})];
  for (const [role, pattern] of Object.entries(LIKELY)) {
    const likely = names.find((name) => pattern.test(name) && !isUsed(name));
    if (likely && !settled.includes(role))
      control.onNotice?.(
        `warning: the manifest has no ${role} column; if "${likely}" is one, add --column ${role}=${likely}`,
      );
  }
  if (roles.has('start') && !settled.includes('end'))
    control.onNotice?.("warning: the manifest has starts and no ends, so each clip runs to its video's end");
}

function noteAlikeClasses(classes: readonly string[], { onNotice }: Control): void {
  const word = classes.find((name) => !/^-?\d+$/.test(name));
  if (classes.some((name) => /^-?\d+$/.test(name)))
    onNotice?.(`warning: some labels are numbers and "${word}" is none, so all are numbered afresh`);
  const spellings = new Map<string, string>();
  for (const name of classes) {
    const plain = name
      .normalize('NFKC')
      .toLowerCase()
      .replace(/[\s._-]/g, '');
    if (spellings.has(plain))
      return onNotice?.(`warning: the labels "${spellings.get(plain)}" and "${name}" look alike, and are two classes`);
    spellings.set(plain, name);
  }
}

export async function readManifest(request: ManifestRequest, temp: TempFolder, control: Control): Promise<Manifest> {
  const location = locate(request.manifest, request.cwd);
  const { label } = location;
  const reader = new RowReader(request, rootOf(request, location));
  const collector = new Collector(reader, temp);
  const { badLines } = collector;
  const most = request.skipBadLines ? Infinity : MAX_REFUSED_ROWS;
  const isKnownColumn = (name: string): boolean => findColumn(reader.needed, name) !== undefined;
  let version: string | undefined;
  try {
    version = (await location.info())?.version;
    const table = await openTable(location, version);
    collector.mayGainKeys = table.format === 'jsonl';
    for await (const rows of rowsOf(table, { ...control, isKnownColumn })) {
      await collector.add(rows);
      if (badLines.length >= (collector.goodRows > 0 ? most : 100 * MAX_REFUSED_ROWS)) break;
      control.onProgress?.({ unit: 'rows', done: collector.goodRows, failed: badLines.length });
    }
  } catch (error) {
    control.signal?.throwIfAborted();
    throw isShortage(error) ? error : new RefusedError(`cannot read the manifest ${label}: ${describeError(error)}`);
  }
  const columns = [...collector.columns];
  if (columns.length > 0) refuseMissingColumns(reader, columns, label);
  const repeated = await collector.findRepeatedKeys(most);
  badLines.sort((a, b) => a.line - b.line);
  if (badLines.length > 0 && (!request.skipBadLines || collector.goodRows === 0)) {
    const advice = collector.goodRows > 0 ? '\nMend them, or pass --skip-bad-lines.' : '';
    throw new RefusedError(
      `${label} has bad rows:${listSome(badLines.map(({ line, cause }) => `row ${line}: ${cause}`))}${advice}`,
    );
  }
  if (collector.goodRows === 0) throw new RefusedError(`the manifest ${label} has no rows`);
  noteLikelyColumns(columns, reader, request, control);
  const { classes } = collector;
  noteAlikeClasses(classes ?? [], control);
  return { version, badLines, classes, videos: collector.videos(repeated) };
}
