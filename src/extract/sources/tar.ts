// Lists the videos in an archive on disk, which are then read in place. A compressed file is first copied in full, and so
// is a stream that tasks on other nodes must read.
import { existsSync, mkdirSync, rmSync, statSync } from 'node:fs';
import { basename, join, normalize } from 'node:path';
import { untilAborted } from '../../io/bytes/chunks.js';
import { compressionOf, decompress } from '../../io/bytes/decompress.js';
import { describeError, errorCode, RefusedError } from '../../io/errors.js';
import { concerning, faultOf, ignoreInputFault } from '../../io/faults.js';
import { rename } from '../../io/fs/files.js';
import type { Location } from '../../io/locations/location.js';
import { type Span, withRanges } from '../../io/bytes/ranges.js';
import { ownTemporary } from '../../io/fs/temp-folder.js';
import { BLOCK, fromBytesText, looksLikeTar } from '../../tar/format/header.js';
import { MemberSpans } from '../../tar/format/listing.js';
import { isDotFile, isShardName } from '../../tar/format/names.js';
import { ArchiveError } from '../../tar/format/scanner.js';
import { VideoFilter } from '../../video/names.js';
import { describeOtherKind, memberId } from './naming.js';
import { ArchiveLinks, leadsOutside } from './links.js';
import {
  type Candidate,
  groupByStem,
  pairSidecars,
  passKeyMates,
  type SidecarFilter,
  stemOf,
} from '../captions/sidecars.js';
import { FILE, type Video, type VideoSource } from './video.js';
import { writeCopy } from './prefetcher.js';

export interface CopySettings {
  /** The folder for an input's copy. It throws if copies are not allowed. */
  folder(input: string): string;
  keepTree: boolean;
  allowUnterminated: boolean;
  filter: VideoFilter;
  sidecars: SidecarFilter;
  signal: AbortSignal | undefined;
  onNotice?: (message: string) => void;
}

const ignore = (): void => undefined;
const headOf = (path: string): Buffer => withRanges({ path }, (bytes) => bytes.read(0, BLOCK));

/** The copy is named for its content, so a rerun makes the same plan. */
async function copyToDisk(
  location: Location,
  folder: string,
  signal?: AbortSignal,
): Promise<{ path: string; damage?: string }> {
  mkdirSync(folder, { recursive: true });
  const temporary = ownTemporary(folder, 'copy');
  const raw = await location.open();
  const opening = decompress(raw);
  let damage: string | undefined;
  const read = (): Promise<Buffer | undefined> =>
    opening
      .then(({ source }) => source.read())
      .catch((error: unknown) => ignoreInputFault(error) ?? void (damage = describeError(error)));
  async function* chunks(): AsyncGenerator<Buffer> {
    for (let chunk; (chunk = await untilAborted(read(), signal));) yield chunk;
  }
  try {
    const path = join(folder, await writeCopy(temporary, chunks(), true));
    // Another run may be reading the same copy, and would take a new file for a change.
    if (statSync(path, { throwIfNoEntry: false })?.size !== statSync(temporary).size) rename(temporary, path);
    return { path, damage };
  } finally {
    await Promise.all([raw.close(), opening.then(({ source }) => source.close(), ignore)]);
    rmSync(temporary, { force: true });
  }
}

/** A file of an archive, or a link that stands for one. */
type Member = [name: string, content: { span: Span } | { damage: string }];

/** Gives the videos, and the other files by the stem that they go with. */
function listArchive(
  path: string,
  label: string,
  settings: CopySettings,
): { members: Member[]; others: Map<string, Candidate[]>; error?: ArchiveError } {
  const { size } = statSync(path);
  const files: [string, Span][] = [];
  const listing = new MemberSpans(
    path,
    (name, span) => span.offset + span.size <= size && files.push([name, span]),
    settings.allowUnterminated,
  );
  let error: ArchiveError | undefined;
  try {
    listing.scanAll();
  } catch (thrown) {
    if (!(thrown instanceof ArchiveError)) throw thrown;
    error = thrown;
  }
  const links = new ArchiveLinks();
  for (const [name] of files) links.addFile(name);
  for (const [name, target] of listing.symbolicLinks) links.addLink(name, target);
  const spans = new Map(files.map(([name, span]) => [normalize(name), span]));
  const all = files.map(([name, span]): Member => [name, { span }]);
  for (const [name, target] of listing.symbolicLinks) {
    const span = spans.get(links.follow(name) ?? '');
    all.push([name, span ? { span } : { damage: leadsOutside(target) }]);
  }
  const members: Member[] = [];
  const others: Candidate[] = [];
  for (const [name, content] of all) {
    const shown = `${label}#${fromBytesText(name)}`;
    if (settings.filter.takes(name) || settings.filter.pass(shown)) members.push([name, content]);
    else others.push({ name, label: shown, sidecar: content });
  }
  for (const { name, target } of links.lostFolders(label, settings.onNotice))
    if (!settings.filter.takes(name)) members.push([name, { damage: leadsOutside(target) }]);
  return { members: members.filter(([name]) => !isDotFile(name)), others: groupByStem(others), error };
}

/** The item that stands for what cut the listing short, if anything did. */
function restOf(source: string, damage: string | undefined): Video[] {
  const id = `the rest of ${source.replaceAll('/', '_')}`;
  return damage === undefined
    ? []
    : [{ id, source, version: 'damaged', cost: 0, data: { kind: 'unreadable', damage } }];
}

async function open(location: Location, id: string, label: string, settings: CopySettings): Promise<Video[]> {
  const info = await location.info();
  const local = location.path !== undefined && info ? { path: location.path, version: info.version } : undefined;
  const copy =
    local && !compressionOf(headOf(local.path))
      ? undefined
      : await copyToDisk(location, settings.folder(label), settings.signal);
  const { path, version } = copy ? { path: copy.path, version: basename(copy.path) } : local!;
  const origin = copy && local;
  if (!isShardName(label) && !looksLikeTar(headOf(path))) {
    const damage = copy?.damage ?? describeOtherKind(label, headOf(path));
    if (damage) return restOf(label, damage);
    const span = { path, offset: 0, size: statSync(path).size };
    return [{ id, source: label, version, cost: span.size, data: copy ? { kind: 'span', span, origin } : FILE }];
  }
  const { members, others, error } = listArchive(path, label, settings);
  const videos = members.map(([name, content]) => {
    const data: VideoSource =
      'span' in content ? { kind: 'span', ...content, origin } : { kind: 'unreadable', ...content, origin };
    const sidecars = pairSidecars(stemOf(name), others, settings.sidecars);
    const member = fromBytesText(name);
    const cost = 'span' in content ? content.span.size : 0;
    return { id: memberId(id, member, settings.keepTree), source: `${label}#${member}`, version, cost, data, sidecars };
  });
  passKeyMates(
    members.map(([name]) => name),
    others,
    settings.sidecars,
  );
  const last = videos.at(-1)?.source.slice(label.length + 1) ?? 'no whole video';
  const damage = error ? `${copy?.damage ?? error.message} (at byte ${error.offset}, after ${last})` : copy?.damage;
  return [...videos, ...restOf(label, damage)];
}

/** The videos in an input that is not plainly a video file. It may be one all the same. */
export async function videosIn(location: Location, id: string, settings: CopySettings): Promise<Video[]> {
  const label = location.path ?? location.label;
  try {
    return await open(location, id, label, settings);
  } catch (error) {
    settings.signal?.throwIfAborted();
    if (error instanceof RefusedError) throw error;
    if (errorCode(error) === 'ENOENT' && (location.path === undefined || existsSync(location.path)))
      throw new RefusedError(`another run on this output has removed the copy of ${label}; run the command again`);
    if (faultOf(error).blame !== 'input') throw concerning(label, error);
    return restOf(label, describeError(error));
  }
}
