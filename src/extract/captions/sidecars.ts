// The files that go with a video: those of its own stem, in a folder or an archive.
import { basename, dirname, extname } from 'node:path';
import { hasChildren } from '../../io/locations/hub.js';
import { chunksOf } from '../../io/bytes/chunks.js';
import { FILE_CONCURRENCY, forEachLimited } from '../../io/concurrency.js';
import type { Control } from '../../io/control.js';
import { describeError, RefusedError } from '../../io/errors.js';
import { badInput, concerning, ignoreInputFault } from '../../io/faults.js';
import { groupBy } from '../../io/lists.js';
import { below, locate } from '../../io/locations/index.js';
import { outsideStrings, toStrictJson } from '../../io/bytes/python-json.js';
import { decodeUtf8 } from '../../io/bytes/text.js';
import { withRanges } from '../../io/bytes/ranges.js';
import { parseExactJson } from '../../table/json-lines.js';
import { JsonType } from '../../table/json-types.js';
import { keyLength, SOURCE_FIELD } from '../../tar/format/names.js';
import { extensionOf, isVideoName } from '../../video/names.js';
import { type Annotation, fileOf, type Sidecar, UNREADABLE, type Video } from '../sources/video.js';

const TAKEN = ['txt', 'cls', 'json'];
const FLOATS = outsideStrings('\\d+[.eE][\\d.eE+-]*');
export const MAX_SIDECAR_BYTES = 64 << 20;

export const stemOf = (name: string): string => name.slice(0, name.length - extname(name).length);

/** `a.mp4.txt`, and yt-dlp's `a.info.json`, go with `a.mp4` too. */
export function stemOfSidecar(name: string): string {
  const stem = stemOf(name);
  return isVideoName(stem) || name.endsWith('.info.json') ? stemOf(stem) : stem;
}

/** The files that share only a WebDataset key with a video, as `a.txt` does with `a.left.mp4`. They are not its own. */
export function passKeyMates(
  videos: Iterable<string>,
  byStem: ReadonlyMap<string, Candidate[]>,
  filter: SidecarFilter,
): void {
  const names = [...videos];
  const stems = new Set(names.map(stemOf));
  for (const key of new Set(names.map((name) => name.slice(0, keyLength(name)))))
    if (!stems.has(key)) for (const { label } of byStem.get(key) ?? []) filter.pass(label);
}

/** Says which sidecars go into samples, and counts the others. */
export class SidecarFilter {
  private count = 0;
  private example: string | undefined;

  constructor(readonly isCarrying: boolean) {}

  takes(name: string): boolean {
    return this.isCarrying && TAKEN.includes(extensionOf(name));
  }

  /** Counts a file that goes with a video and was not taken. */
  pass(label: string): void {
    if (label.endsWith(SOURCE_FIELD)) return;
    this.count++;
    this.example ??= label;
  }

  /** `advises` is false for a command that makes no samples. */
  describe(advises = true): string | undefined {
    const advice = this.isCarrying
      ? "one .txt, .cls and .json of the video's own stem each go into a sample"
      : '"shardmill clips", or "frames --carry" with an archive as output, keeps captions and labels';
    const what = this.count === 1 ? '1 file that goes with a video' : `${this.count} files that go with videos`;
    return this.example && `leaving out ${what}, such as ${this.example}${advises ? `; ${advice}` : ''}`;
  }
}

/** A file that may go with a video. A stream keeps no `sidecar` for a file that is not wanted. */
export interface Candidate {
  name: string;
  label: string;
  sidecar: Sidecar | undefined;
}

export function groupByStem(files: readonly Candidate[]): Map<string, Candidate[]> {
  const withExtension = files.filter(({ name }) => stemOfSidecar(name) !== name);
  return groupBy(withExtension, ({ name }) => stemOfSidecar(name));
}

/** The sidecars of a video with this stem, by extension. Of two with one extension, the shorter name wins. */
export function pairSidecars(
  stem: string,
  byStem: ReadonlyMap<string, Candidate[]>,
  filter: SidecarFilter,
): Video['sidecars'] {
  let sidecars: Video['sidecars'];
  const files = (byStem.get(stem) ?? []).toSorted((a, b) => a.label.length - b.label.length);
  for (const { name, label, sidecar } of files) {
    const extension = extensionOf(name);
    if (sidecar && filter.takes(name) && !sidecars?.[extension]) (sidecars ??= {})[extension] = sidecar;
    else filter.pass(label);
  }
  return sidecars;
}

/** The names in a folder that may go with these videos. */
async function namesBeside(folder: string, videos: readonly string[]): Promise<string[]> {
  const location = locate(folder);
  const prefix = videos.length === 1 ? stemOf(basename(videos[0])) : '';
  return hasChildren(location) ? (await location.children(prefix)).map((name) => below(folder, name)) : [];
}

/**
 * Sets the videos' sidecars, with no versions yet. `seen` are the files that listing the inputs turned down.
 * Returns those of them that go with no video.
 */
export async function findSidecars(
  videos: readonly Video[],
  seen: readonly string[],
  isVideo: (name: string) => boolean,
  filter: SidecarFilter,
): Promise<string[]> {
  const isWorthListing = (name: string): boolean => {
    const { canList, isRemote } = locate(name);
    return canList && (!isRemote || filter.isCarrying);
  };
  const folders = groupBy(videos.map(fileOf).filter(isWorthListing), dirname);
  const names = new Set(seen);
  await forEachLimited([...folders], FILE_CONCURRENCY, async ([folder, own]) => {
    try {
      for (const name of await namesBeside(folder, own)) if (!isVideo(name)) names.add(name);
    } catch (error) {
      if (filter.isCarrying) throw new RefusedError(`cannot look for captions in ${folder}: ${describeError(error)}`);
    }
  });
  for (const video of videos) names.delete(fileOf(video));
  const files = groupByStem([...names].sort().map((name) => ({ name, label: name, sidecar: { name, version: '' } })));
  for (const video of videos) {
    const sidecars = pairSidecars(stemOf(fileOf(video)), files, filter);
    if (sidecars) video.sidecars = sidecars;
  }
  const stems = new Set(videos.map((video) => stemOf(fileOf(video))));
  return seen.filter((name) => !stems.has(stemOfSidecar(name)));
}

/** The video, with the versions that its sidecars have now. One that is gone keeps the version that it had. */
export async function withSidecarVersions(video: Video): Promise<Video> {
  if (!video.sidecars) return video;
  const sidecars = { ...video.sidecars };
  for (const [extension, sidecar] of Object.entries(sidecars)) {
    if (!('name' in sidecar)) continue;
    const info = await locate(sidecar.name).info().catch(ignoreInputFault);
    sidecars[extension] = { name: sidecar.name, version: info?.version ?? (sidecar.version || UNREADABLE) };
  }
  return { ...video, sidecars };
}

const tooLarge = (): Error => badInput('it has more than 64 MiB');

async function bytesOf(sidecar: Sidecar): Promise<Buffer> {
  if ('bytes' in sidecar) return sidecar.bytes;
  if ('damage' in sidecar) throw badInput(sidecar.damage);
  if ('span' in sidecar) {
    if (sidecar.span.size > MAX_SIDECAR_BYTES) throw tooLarge();
    return withRanges(sidecar.span, (bytes) => bytes.read(0, bytes.size));
  }
  const { name, version } = sidecar;
  return collect(chunksOf(await locate(name).open(version === UNREADABLE ? undefined : version)));
}

export async function collect(chunks: AsyncIterable<Buffer>): Promise<Buffer> {
  const pieces: Buffer[] = [];
  let size = 0;
  for await (const chunk of chunks) {
    if ((size += chunk.length) > MAX_SIDECAR_BYTES) throw tooLarge();
    pieces.push(Buffer.from(chunk));
  }
  return Buffer.concat(pieces);
}

/** A sidecar that would break a data loader fails its video here. */
function parseSidecar(extension: string, bytes: Buffer): Annotation {
  try {
    const text = decodeUtf8(bytes, 'it');
    if (extension === 'txt') return { caption: text };
    if (extension === 'cls') return { label: /^-?\d+$/.exec(text.trim())![0] };
    const meta = toStrictJson(text.trim());
    JSON.parse(meta);
    return { meta };
  } catch {
    throw badInput({ txt: 'it is not UTF-8', cls: 'it is no whole number' }[extension] ?? 'it is not JSON');
  }
}

/** Warns once if the videos' own JSON differs in its types, which is copied as it is. */
export function watchMetaTypes({ onNotice }: Control): (video: Video, annotation: Annotation) => void {
  let type: JsonType | undefined = new JsonType();
  return ({ source }, { meta }) => {
    if (meta === undefined || !type) return;
    type.add(parseExactJson(meta.replace(FLOATS, (all, float?: string) => (float ? '0.5' : all))));
    if (!type.varies) return;
    type = undefined;
    onNotice?.(
      `warning: the JSON of ${source} has other fields or types than earlier ones; Hugging Face datasets would fail on that, or cut fractions off`,
    );
  };
}

export async function readAnnotation({ sidecars = {}, folderClass }: Video): Promise<Annotation> {
  const annotation: Annotation = {};
  for (const [extension, sidecar] of Object.entries(sidecars))
    try {
      if (!(extension === 'cls' && folderClass))
        Object.assign(annotation, parseSidecar(extension, await bytesOf(sidecar)));
    } catch (error) {
      throw concerning(`its .${extension} file`, error);
    }
  return { ...annotation, ...folderClass };
}
