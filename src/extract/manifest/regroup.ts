// Sets a manifest against the listing of the earlier plan, in bounded memory: each video stays in its group, and the
// clips of gone videos stay with it.
import { existsSync } from 'node:fs';
import { basename, dirname, isAbsolute, relative, resolve } from 'node:path';
import { FILE_CONCURRENCY, mapLimited } from '../../io/concurrency.js';
import type { TempFolder } from '../../io/fs/temp-folder.js';
import { looksLikeUrl } from '../../io/redact.js';
import { RecordSorter } from '../../io/sort/sorter.js';
import { versionLetters } from '../outputs/contents.js';
import { refuseLoss, refuseMoved } from '../outputs/earlier.js';
import { shownVideo, spelledMember } from '../sources/member-names.js';
import { lookAtListed } from '../sources/members.js';
import { type ListedClip, type ListedVideo, rangeOf, isGone, isUnversioned, UNREADABLE } from '../sources/video.js';
import { inheritRowNumbers } from './keys.js';
import { lineOf, type VideoLine, videoIn, VIDEOS_AT_ONCE } from './listing.js';
import { addText, addTo } from './sorting.js';

const SORT_BYTES = 48 << 20;
/** The group of the videos that no earlier one has. It sorts last. */
const NEW = 36 ** 8 - 1;

export interface Regrouping {
  /** The earlier groups in order, whose videos all have their `identity`. */
  earlier: Iterable<ListedVideo[]>;
  /** The lines of the new listing. */
  now: Iterable<string[]>;
  /** Whether a video of an earlier group has samples. */
  holds(group: number, identity: string): Promise<boolean>;
  heldVersion(group: number, identity: string): Promise<string | undefined>;
  classes: string[] | null;
  size: number;
  keepsRowNumbers: boolean;
  /** The job folder when the earlier listing was written, and now. */
  folders: { before: string; now: string };
  temp: TempFolder;
  signal?: AbortSignal;
}

/** A video with its group, its place among all, and its line if that is at hand. */
type Entry = [video: ListedVideo, group: number, place: number, line?: string];
type Pair = { old?: Entry; now?: Entry };

const sortable = (number: number): string => number.toString(36).padStart(8, '0');

/** What an entry of a listing is known by. */
const nameOf = ({ identity, split }: ListedVideo): string =>
  split === undefined ? identity! : `${split}\0${identity}`;

function* entriesOf(groups: Iterable<(ListedVideo | string)[]>): Generator<Entry, undefined> {
  let group = 0;
  let place = 0;
  for (const videos of groups) {
    for (const video of videos)
      yield typeof video === 'string' ? [videoIn(video), NEW, place++, video] : [video, group, place++];
    group++;
  }
}

/** Both listings are mostly in one order, so only the videos that do not meet on the way are sorted. */
async function* pairUp(regrouping: Regrouping): AsyncGenerator<Pair[]> {
  const { keepsRowNumbers, temp, signal } = regrouping;
  const sorter = new RecordSorter(SORT_BYTES, temp.newFile);
  const [olds, nows] = [entriesOf(regrouping.earlier), entriesOf(regrouping.now)];
  const pairs: Pair[] = [];
  let [old, now] = [olds.next().value, nows.next().value];
  while (old ?? now) {
    signal?.throwIfAborted();
    const [before, after] = [old && nameOf(old[0]), now && nameOf(now[0])];
    // Format 1 may list a link more than once.
    if (before === after && !(keepsRowNumbers && looksLikeUrl(before!))) {
      if (pairs.push({ old, now }) === VIDEOS_AT_ONCE) yield pairs.splice(0);
      [old, now] = [olds.next().value, nows.next().value];
    } else if (old && (!now || before! <= after!)) {
      const spilling = addTo(sorter, before!, 0, old);
      if (spilling) await spilling;
      old = olds.next().value;
    } else {
      const spilling = addTo(sorter, after!, 0, now!.slice(0, 3));
      if (spilling) await spilling;
      now = nows.next().value;
    }
  }
  let identity: string | undefined;
  for (const record of await sorter.sorted()) {
    const entry = JSON.parse(record.text()) as Entry;
    if (nameOf(entry[0]) !== identity) {
      if (pairs.length === VIDEOS_AT_ONCE) yield pairs.splice(0);
      pairs.push({});
      identity = nameOf(entry[0]);
    }
    const pair = pairs.at(-1)!;
    const side = entry[1] === NEW ? 'now' : 'old';
    // Format 1 listed a link once for each signature.
    if (pair[side]) pair[side][0].clips = pair[side][0].clips.concat(entry[0].clips);
    else pair[side] = entry;
  }
  yield pairs;
}

const movedName = (name: string, { before, now }: Regrouping['folders']): string =>
  isAbsolute(name) ? resolve(now, relative(before, name)) : name;

/** A video that has no row may have moved with the project, or not. */
function namesOf({ name }: ListedVideo, folders: Regrouping['folders']): string[] {
  const moved = movedName(name, folders);
  return moved !== name && existsSync(dirname(spelledMember(moved)?.archive ?? moved)) ? [moved, name] : [name];
}

function relabel(clip: ListedClip, source: string, numbers: Map<string, string> | undefined): ListedClip {
  if (clip.label === undefined) return { ...clip, className: numbers && '' };
  if (!numbers && clip.className === undefined) return clip;
  const className = clip.className ?? clip.label;
  if (!numbers?.has(className))
    throw refuseLoss(
      [source],
      `their label "${className}" has no number now`,
      'Put their rows back, or add it to the file of --classes',
    );
  return { ...clip, label: numbers.get(className), className };
}

async function hasVanished(id: string, names: readonly string[]): Promise<boolean> {
  for (const name of names) if (!(await isGone(await lookAtListed(id, name)))) return false;
  return true;
}

/** Another folder's video may have the same path from its manifest, and must not replace a gone one's samples. */
async function refuseNamesake(
  [before, group]: Entry,
  { id, name }: ListedVideo,
  regrouping: Regrouping,
): Promise<void> {
  const held = await regrouping.heldVersion(group, before.identity!);
  if (held === undefined) return;
  const video = await lookAtListed(id, name);
  if (video.version === UNREADABLE || versionLetters(video) === held) return;
  const names = namesOf(before, regrouping.folders);
  if (await hasVanished(before.id, names))
    throw refuseLoss([names[0]], `${name} would take their keys`, 'Rename the new video');
}

function unlistedClips({ clips }: ListedVideo, video: ListedVideo | undefined): ListedClip[] {
  const ranges = new Set(video?.clips.map(rangeOf));
  return clips.filter((clip) => !ranges.has(rangeOf(clip)));
}

/** Most videos take nothing over from the earlier listing, which is known without a look at any file. */
const mayInherit = ({ old, now }: Pair, { keepsRowNumbers }: Regrouping): boolean =>
  old !== undefined && (keepsRowNumbers || now?.[0].name !== old[0].name || unlistedClips(old[0], now[0]).length > 0);

/** The video as the new listing has it, if it does. */
async function merge(
  { old, now }: Pair,
  regrouping: Regrouping,
  numbers: Map<string, string> | undefined,
): Promise<ListedVideo | undefined> {
  const video = now?.[0];
  const [before, group] = old!;
  const isElsewhere = video && video.name !== before.name && isAbsolute(video.name);
  if (isElsewhere && video.name !== movedName(before.name, regrouping.folders))
    await refuseNamesake(old!, video, regrouping);
  if (video && regrouping.keepsRowNumbers) inheritRowNumbers(video.clips, before.clips);
  const unlisted = unlistedClips(before, video);
  if (unlisted.length === 0) return video;
  const names = video ? [video.name] : namesOf(before, regrouping.folders);
  if (!(await hasVanished(before.id, names))) return video;
  if (!(await regrouping.holds(group, before.identity!))) return video;
  const kept = unlisted.map((clip) => ({ ...relabel(clip, shownVideo(names[0]), numbers), isKept: true as const }));
  return { ...(video ?? before), name: names[0], clips: [...(video?.clips ?? []), ...kept] };
}

/** Only keys that rows bring themselves can clash. */
async function refuseTakenKeys(byKey: RecordSorter): Promise<void> {
  let last: [key: string, gone: string | null] | undefined;
  for (const record of await byKey.sorted()) {
    const entry = JSON.parse(record.text()) as NonNullable<typeof last>;
    if (entry[0] === last?.[0])
      throw refuseLoss(
        [(entry[1] ?? last[1])!],
        `another row takes the key "${entry[0]}"`,
        'Give that row another key',
      );
    last = entry;
  }
}

/** A clip in a split, with its video's name if it is kept. */
type Membership = [clip: string, split: string, gone: string | null];

/** A kept clip whose row is now in another split would be in the wrong one, and cannot be made in the right one. */
async function refuseChangedSplits(byClip: RecordSorter): Promise<void> {
  let alike: Membership[] = [];
  for (const record of await byClip.sorted()) {
    const entry = JSON.parse(record.text()) as Membership;
    if (entry[0] !== alike[0]?.[0]) alike = [];
    const other = alike.find(([, , gone]) => (gone === null) !== (entry[2] === null));
    if (other) {
      const [kept, listed] = entry[2] === null ? [other, entry] : [entry, other];
      throw refuseLoss([kept[2]!], `their rows have gone from the split ${kept[1]} to ${listed[1]}`);
    }
    alike.push(entry);
  }
}

/** A kept clip with its video's version, or a new video's clip. Both begin with the file's name and the range. */
type Sighting = [clip: string, name: string, version?: string];

async function noteSightings(
  byFile: RecordSorter,
  video: ListedVideo,
  group: number,
  regrouping: Regrouping,
): Promise<void> {
  const clips = video.clips.filter(({ isKept }) => isKept ?? group === NEW);
  if (clips.length === 0) return;
  const version = group === NEW ? [] : [(await regrouping.heldVersion(group, video.identity!)) ?? ''];
  for (const range of new Set(clips.map(rangeOf))) {
    const clip = `${basename(video.identity!)} ${range}`;
    await addTo(byFile, clip, 0, [clip, video.name, ...version]);
  }
}

/** Kept clips come before the new ones that are like them. */
async function refuseMovedVideos(byFile: RecordSorter): Promise<void> {
  const kept = new Map<string, string>();
  let last: string | undefined;
  for (const record of await byFile.sorted()) {
    const [clip, name, version] = JSON.parse(record.text()) as Sighting;
    if (clip !== last) kept.clear();
    last = clip;
    if (version !== undefined) kept.set(version, name);
    else if (kept.size > 0) {
      const video = await lookAtListed(name, name);
      const gone = isUnversioned(video) ? undefined : kept.get(versionLetters(video));
      if (gone !== undefined) throw refuseMoved(shownVideo(gone), video.source);
    }
  }
}

interface Regrouped {
  videos: ListedVideo[];
  lines: VideoLine[];
  earlier?: number;
}

/** Gives what is left of each earlier group, with its number, and then the new groups. */
export async function* regroup(regrouping: Regrouping): AsyncGenerator<Regrouped> {
  const { classes, size, temp, signal } = regrouping;
  const numbers = classes ? new Map(classes.map((name, number) => [name, String(number)])) : undefined;
  const byGroup = new RecordSorter(SORT_BYTES, temp.newFile);
  let hasKept = false;
  let hasCaptions = false;
  for await (const pairs of pairUp(regrouping)) {
    signal?.throwIfAborted();
    const heirs = pairs.filter((pair) => mayInherit(pair, regrouping));
    const merged = await mapLimited(heirs, FILE_CONCURRENCY, (pair) => merge(pair, regrouping, numbers));
    let heir = 0;
    for (const pair of pairs) {
      const [video, , , line] = pair === heirs[heir] ? [merged[heir++]] : pair.now!;
      if (!video) continue;
      const [, group, place] = (pair.old ?? pair.now)!;
      hasKept ||= video.clips.some(({ isKept }) => isKept);
      hasCaptions ||= video.clips.some(({ caption }) => caption !== undefined);
      const spilling = addText(byGroup, sortable(group) + sortable(place), group, line ?? JSON.stringify(video));
      if (spilling) await spilling;
    }
  }
  const byKey = hasKept ? new RecordSorter(SORT_BYTES, temp.newFile) : undefined;
  const byFile = hasKept ? new RecordSorter(SORT_BYTES, temp.newFile) : undefined;
  const byClip = hasKept ? new RecordSorter(SORT_BYTES, temp.newFile) : undefined;
  const videos: ListedVideo[] = [];
  const lines: VideoLine[] = [];
  let group = NEW;
  const take = (): Regrouped => ({
    videos: videos.splice(0),
    lines: lines.splice(0),
    earlier: group === NEW ? undefined : group,
  });
  for (const record of await byGroup.sorted()) {
    const line = record.text();
    const video = videoIn(line);
    const { tag } = record;
    const isFull = group === NEW && (videos.length === size || videos[0]?.split !== video.split);
    if (videos.length > 0 && (tag !== group || isFull)) yield take();
    const lacksCaption = hasCaptions && video.clips.some(({ caption }) => caption === undefined);
    if (lacksCaption) for (const clip of video.clips) clip.caption ??= '';
    lines.push(lacksCaption ? lineOf(video) : lineOf(video, line));
    group = tag;
    videos.push(video);
    for (const clip of byClip && video.split !== undefined ? video.clips : []) {
      const name = `${video.identity} ${rangeOf(clip)}`;
      await addTo(byClip!, name, 0, [name, video.split, clip.isKept ? shownVideo(video.name) : null]);
    }
    if (byFile) await noteSightings(byFile, video, group, regrouping);
    for (const { key, isKept, hasDefaultKey } of byKey ? video.clips : [])
      if (isKept || !hasDefaultKey) await addTo(byKey!, key, 0, [key, isKept ? shownVideo(video.name) : null]);
  }
  if (videos.length > 0) yield take();
  if (byClip) await refuseChangedSplits(byClip);
  if (byKey) await refuseTakenKeys(byKey);
  if (byFile) await refuseMovedVideos(byFile);
}
