// Sorts a manifest's rows by video, and notes what must be known of all before any can be written. A clip is kept as the
// JSON that the listing will have, and is parsed again only if other rows change more than its class.
import { describeError } from '../../io/errors.js';
import type { TempFolder } from '../../io/fs/temp-folder.js';
import { groupBy } from '../../io/lists.js';
import { RecordSorter } from '../../io/sort/sorter.js';
import { parseExactJson } from '../../table/json-lines.js';
import { JsonType, quoted, toJson, unquoted } from '../../table/json-types.js';
import type { Row } from '../../table/row.js';
import type { ClipsReport } from '../report.js';
import { spelledMember } from '../sources/member-names.js';
import { describeRow, type ListedClip, type ListedVideo } from '../sources/video.js';
import { type Anchor, fillKeys, type Identify, keyMaker, keyRangeOf, unsigned } from './keys.js';
import { lineOf, type VideoLine, VIDEOS_AT_ONCE } from './listing.js';
import { RepeatedKeys } from './repeated-keys.js';
import type { ListedRow, RowReader } from './rows.js';
import { addText } from './sorting.js';
import { checkSplitName, MAX_SPLITS } from './splits.js';

const SORT_BYTES = 96 << 20;
const MAX_CLASSES = 1_000_000;

export type BadLine = ClipsReport['badLines'][number];

/** What the clips get once all rows are known. */
interface Finishing {
  hasCaptions: boolean;
  classes: readonly string[] | null;
  identify: Identify;
  anchor: Anchor;
}

/** A video with the JSON of each of its clips. */
interface Gathered extends Pick<ListedVideo, 'id' | 'name'> {
  /** The JSON of the id and the name, as fields of an object. */
  head: string;
  jsons: string[];
  /** Of the clips that have no key. */
  keyRanges: string[];
}

const field = (name: string, value: unknown): string =>
  value === undefined
    ? ''
    : name +
      (typeof value === 'string'
        ? quoted(value)
        : Number.isFinite(value)
          ? `${value as number}`
          : JSON.stringify(value));

/** What `JSON.stringify` gives for a row's clip, but faster. */
const jsonOf = (clip: ListedClip): string =>
  field('{"key":', clip.key) +
  field(',"row":', clip.row) +
  field(',"start":', clip.start) +
  field(',"end":', clip.end) +
  field(',"startFrame":', clip.startFrame) +
  field(',"endFrame":', clip.endFrame) +
  field(',"clampsEnd":', clip.clampsEnd) +
  field(',"crop":', clip.crop) +
  field(',"caption":', clip.caption) +
  field(',"label":', clip.label) +
  field(',"split":', clip.split) +
  field(',"manifest":', clip.manifest) +
  field(',"meta":', clip.meta) +
  '}';

const BEFORE_KEY = '{"key":"'.length;
/** No text in JSON holds this, since its quotes would be escaped. */
const LABEL = /,"label":("[^"\\]*(?:\\.[^"\\]*)*")/;

/** Whether all of a video's clips have keys, or all can get one from their range alone. */
const hasPlainKeys = ({ jsons, keyRanges }: Gathered): boolean =>
  keyRanges.length === 0 || jsons.length === 1 || new Set(keyRanges).size === jsons.length;

/** A clip's JSON with its default key if it needs one, and with its class if `labelOf` numbers those. */
function finishedJson(json: string, key: string | undefined, labelOf: ((name: string) => string) | undefined): string {
  if (key === undefined && !labelOf) return json;
  const start = key === undefined ? '{"key":"' : `{"key":"${key}`;
  const mark = key === undefined ? '' : ',"hasDefaultKey":true';
  const found = labelOf && LABEL.exec(json);
  if (!found) return `${start}${json.slice(BEFORE_KEY, -1)}${mark}${labelOf ? ',"className":""}' : '}'}`;
  const [whole, name] = found;
  const label = quoted(labelOf(unquoted(name, 0, name.length)));
  const [before, after] = [json.slice(BEFORE_KEY, found.index), json.slice(found.index + whole.length, -1)];
  return `${start}${before},"label":${label}${after}${mark},"className":${name}}`;
}

/** A row's place counts through all manifests. */
export class Collector {
  /** By place. */
  readonly badLines = new Map<number, BadLine>();
  readonly labels = new Set<string>();
  readonly splits = new Set<string>();
  /** A record is the JSON of a video's name and of its id, a `keyRangeOf` or nothing, and a clip's JSON, between tabs. */
  private readonly byVideo: RecordSorter;
  private readonly keys: RepeatedKeys;
  private readonly metaType = new JsonType();
  private lacksCaption = false;
  private rows = 0;

  constructor(
    temp: TempFolder,
    readonly isSplit: boolean,
  ) {
    this.byVideo = new RecordSorter(SORT_BYTES, temp.newFile);
    this.keys = new RepeatedKeys(temp);
  }

  /** Gives how many of the rows are good. */
  async add(rows: readonly Row[], reader: RowReader, manifest: string | undefined): Promise<number> {
    const badBefore = this.badLines.size;
    for (const row of rows) {
      const place = this.rows++;
      const listed = this.read(row, place, reader, manifest);
      if (!listed) continue;
      const video = `${quoted(listed.name)}\t${quoted(listed.id)}\t`;
      for (const clip of listed.clips) {
        this.note(clip, place);
        const text = `${video}${clip.key === '' ? keyRangeOf(clip) : ''}\t${jsonOf(clip)}`;
        const spilling = addText(this.byVideo, unsigned(listed.name), place, text);
        if (spilling) await spilling;
      }
    }
    await this.keys.endBlock(manifest);
    if (this.splits.size > MAX_SPLITS) throw new Error(`it has more than ${MAX_SPLITS} splits`);
    if (this.labels.size > MAX_CLASSES)
      throw new Error('it has more than 1,000,000 labels; --column label= leaves them in meta');
    return rows.length - (this.badLines.size - badBefore);
  }

  /** A row whose key an earlier row has is a bad row. It stops once there are `most` of those. */
  async findRepeatedKeys(most: number, signal: AbortSignal | undefined): Promise<void> {
    const before = this.badLines.size;
    for (const [{ key, place, row, manifest }, first] of await this.keys.find(signal)) {
      if (this.badLines.size - before >= most) return;
      this.noteBad(place, row, manifest, `its key "${key}" is that of ${describeRow(first.row, first.manifest)} too`);
    }
  }

  /** In blocks, and in the order of the videos' names. A video has a line for each of its splits. */
  async *lines(finishing: Finishing): AsyncGenerator<VideoLine[]> {
    const finish = this.finisher(finishing);
    const lines: VideoLine[] = [];
    let video: Gathered | undefined;
    for (const record of await this.byVideo.sorted()) {
      if (this.badLines.size > 0 && this.badLines.has(record.tag)) continue;
      const text = record.text();
      const nameEnd = text.indexOf('\t');
      const idEnd = text.indexOf('\t', nameEnd + 1);
      const rangeEnd = text.indexOf('\t', idEnd + 1);
      const name = unquoted(text, 0, nameEnd);
      if (!video || (video.name !== name && unsigned(video.name) !== unsigned(name))) {
        if (video) finish(video, lines);
        if (lines.length >= VIDEOS_AT_ONCE) yield lines.splice(0);
        const head = `"id":${text.slice(nameEnd + 1, idEnd)},"name":${text.slice(0, nameEnd)}`;
        video = { id: unquoted(text, nameEnd + 1, idEnd), name, head, jsons: [], keyRanges: [] };
      }
      video.jsons.push(text.slice(rangeEnd + 1));
      if (rangeEnd > idEnd + 1) video.keyRanges.push(text.slice(idEnd + 1, rangeEnd));
    }
    if (video) finish(video, lines);
    yield lines;
  }

  private finisher({ hasCaptions, classes, identify, anchor }: Finishing): (video: Gathered, out: VideoLine[]) => void {
    const { metaType, lacksCaption, isSplit } = this;
    const numbers = new Map(classes?.map((name, number) => [name, String(number)]));
    const labelOf = (name: string): string => numbers.get(name) ?? name.split('.')[0];
    const hasFractions = !classes && [...this.labels].some((label) => label.includes('.'));
    const mustRewrite = metaType.varies || (hasCaptions && lacksCaption) || hasFractions || isSplit;
    return (video, out) => {
      const { id, name, jsons, keyRanges } = video;
      const identity = identify(video);
      if (!mustRewrite && hasPlainKeys(video)) {
        const keyOf = keyRanges.length > 0 ? keyMaker(identity, anchor) : undefined;
        let json = '';
        for (let i = 0; i < jsons.length; i++)
          json += (i > 0 ? ',' : '') + finishedJson(jsons[i], keyOf?.(keyRanges[i]), classes ? labelOf : undefined);
        const text = `{${video.head},"clips":[${json}],"identity":${quoted(identity)}}`;
        return void out.push({
          text,
          clips: jsons.length,
          split: undefined,
          isMember: spelledMember(name) !== undefined,
        });
      }
      const clips = jsons.map((each) => JSON.parse(each) as ListedClip);
      // Keys come first, since the rest depends on other rows.
      if (keyRanges.length > 0) fillKeys(identity, clips, anchor);
      for (const clip of clips) {
        if (metaType.varies) clip.meta = metaType.write(parseExactJson(clip.meta ?? '{}'));
        if (hasCaptions) clip.caption ??= '';
        if (classes) clip.className = clip.label ?? '';
        clip.label &&= labelOf(clip.label);
      }
      if (!isSplit) return void out.push(lineOf({ id, name, clips, identity }));
      for (const [split, own] of groupBy(clips, (clip) => clip.split))
        out.push(lineOf({ id, name, clips: own, identity, split }));
    };
  }

  /** Undefined for a bad row. */
  private read(row: Row, place: number, reader: RowReader, manifest: string | undefined): ListedVideo | undefined {
    try {
      if (row.problem !== undefined) throw new Error(row.problem);
      const { id, name, clips } = reader.read(row);
      if (this.isSplit) for (const clip of clips) checkSplitName(clip.split);
      return { id, name, clips: clips.map((clip) => this.listed(clip, manifest)) };
    } catch (error) {
      this.noteBad(place, row.number, manifest, describeError(error));
      return undefined;
    }
  }

  private listed(clip: ListedRow['clips'][number], manifest: string | undefined): ListedClip {
    this.metaType.add(clip.meta);
    const meta = toJson(clip.meta);
    return { ...clip, split: this.isSplit ? clip.split : undefined, manifest, meta: meta === '{}' ? undefined : meta };
  }

  private note({ key, row, caption, label, split }: ListedClip, place: number): void {
    if (split !== undefined) this.splits.add(split);
    if (label !== undefined) this.labels.add(label);
    if (caption === undefined) this.lacksCaption = true;
    if (key !== '') this.keys.add(key, place, row!);
  }

  private noteBad(place: number, line: number, manifest: string | undefined, cause: string): void {
    if (!this.badLines.has(place))
      this.badLines.set(place, { line, cause, ...(manifest !== undefined && { manifest }) });
  }
}
