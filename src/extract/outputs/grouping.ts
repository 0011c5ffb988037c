// Plans which videos go into which shard. Each stays where the earlier plan had it, and new ones get new shards.
import { basename } from 'node:path';
import { FILE_CONCURRENCY, mapLimited } from '../../io/concurrency.js';
import type { Control } from '../../io/control.js';
import { listSome } from '../../io/errors.js';
import { sumOf } from '../../io/lists.js';
import { shortHash } from '../../job/store/folder.js';
import type { Item } from '../../job/types.js';
import type { Output } from '../../tar/output/names.js';
import { type Classes, type EarlierClasses, numbersOf } from '../captions/classes.js';
import { markUncaptioned } from '../captions/empty-captions.js';
import type { ExtractSettings } from '../settings.js';
import type { VideoRequest } from '../sources/inputs.js';
import { isNamedArchive } from '../sources/naming.js';
import { fileOf, isGone, isStream, UNREADABLE, type Video, versionOfVideo } from '../sources/video.js';
import {
  type EarlierPlan,
  fromStoredPlan,
  refuseLoss,
  refuseMoved,
  type ShardData,
  storedClassesOf,
} from './earlier.js';
import { phasesOf } from './indexed-kind.js';
import { placeGroups } from './placement.js';

export interface Group extends ShardData {
  videos: Video[];
  /** Set if the videos are streams, which fill as many shards as they need. Only the last group can be open-ended. */
  isOpenEnded?: true;
}

interface Planning extends Control {
  settings: ExtractSettings;
  output: Output;
  request: VideoRequest | undefined;
  /** The names that labels stand for now, under --label-from-folder. */
  classes?: Classes;
}

export const storedFolderClasses = (folder: string | undefined): EarlierClasses | undefined =>
  fromStoredPlan<Group, EarlierClasses>(folder, 'clips', (items) => {
    const list = storedClassesOf(items);
    return list
      ? { list }
      : numbersOf(items.flatMap(({ data }) => data.videos.flatMap((video) => video.folderClass ?? [])));
  });

const identify = ({ id, source, version, sidecars, folderClass, getsEmptyCaption }: Video): unknown[] => [
  id,
  source,
  version,
  ...[sidecars, folderClass, getsEmptyCaption].filter(Boolean),
];

export const versionOfGroup = (videos: readonly Video[], isOpenEnded?: true): string =>
  shortHash(JSON.stringify(videos.map(identify)) + (isOpenEnded ? '+' : ''));

/** A stream's id holds its place among those of its name. */
const nameOf = (video: Video): string => (isStream(video) ? `\0${video.source}` : video.id);

const sourcesOf = (videos: readonly Video[]): string[] => videos.map(({ source }) => source);

/** For a video that is no longer among the inputs. An archive that has changed has lost it. */
async function hasVanished(video: Video): Promise<boolean> {
  if (await isGone({ ...video, isGone: undefined })) return true;
  return video.data.kind === 'span' && (await versionOfVideo(video)) !== video.version;
}

function relabel(video: Video, classes: readonly string[] | undefined): Video {
  const className = video.folderClass?.className;
  if (!classes || className === undefined) return video;
  if (!classes.includes(className))
    throw refuseLoss([video.source], `their class "${className}" has no number now`, 'Add it to the file of --classes');
  return { ...video, folderClass: { label: String(classes.indexOf(className)), className } };
}

/** What stays of an earlier item. It takes those videos out of `unplaced`. */
async function survivorsOf(
  item: Item<Group>,
  unplaced: Map<string, Video>,
  earlier: EarlierPlan<Group>,
  { classes, onNotice }: Planning,
): Promise<Video[]> {
  const videos = await mapLimited(item.data.videos, FILE_CONCURRENCY, async (old) => {
    const now = unplaced.get(nameOf(old));
    unplaced.delete(nameOf(old));
    const isMissing = !now || now.version === UNREADABLE;
    if (!isMissing && (now.version === old.version || fileOf(now) === fileOf(old))) return [now];
    if (!(await (isMissing ? hasVanished(old) : isGone({ ...old, isGone: undefined })))) return now ? [now] : [];
    if (!(await (isStream(old) ? earlier.hasShard(item) : earlier.holds(item, old.id)))) {
      if (old.isGone && !now) onNotice?.(`warning: ${old.source} is gone, and so is the shard that had its samples`);
      return now ? [now] : [];
    }
    if (!isMissing) throw refuseLoss([old.source], `${now.source} would take their keys`, 'Rename the new video');
    return [relabel({ ...old, isGone: true }, classes?.names)];
  });
  return videos.flat();
}

function refuseMovedVideos(gone: readonly Video[], added: readonly Video[]): void {
  const likeness = ({ source, version }: Video): string => `${basename(source)}/${version}`;
  const files = gone.filter(({ data, version }) => data.kind !== 'span' && version !== '' && version !== UNREADABLE);
  const sources = new Map(files.map((video) => [likeness(video), video.source]));
  const moved = added.find((video) => sources.has(likeness(video)));
  if (moved) throw refuseMoved(sources.get(likeness(moved))!, moved.source);
}

/** Size and time may agree by chance, so the old name's samples stay. */
function warnOfRenamed(gone: readonly Video[], added: readonly Video[], { onNotice }: Control): void {
  const byVersion = new Map(gone.flatMap((video) => (video.data.kind === 'span' ? [] : [[video.version, video]])));
  const pairs = added.flatMap(({ version, source }) =>
    byVersion.has(version) ? `${byVersion.get(version)!.source} as ${source}` : [],
  );
  if (pairs.length > 0)
    onNotice?.(
      `warning: these seem to be renamed, and the samples of their old names stay:${listSome(pairs)}\n` +
        '--overwrite makes everything anew from the videos that are there now.',
    );
}

/** The videos of streams cannot be copied, so a gone one stays only if nothing about its group changes. */
async function keepOpenEnded(
  earlier: EarlierPlan<Group> | undefined,
  streams: Video[],
  first: number,
): Promise<Video[]> {
  const item = earlier?.items.at(-1);
  if (!item?.data.isOpenEnded || !(await earlier!.hasShard(item))) return streams;
  const now = new Map(streams.map((stream) => [stream.source, stream]));
  const videos = await mapLimited(item.data.videos, FILE_CONCURRENCY, async (old) => {
    const stream = now.get(old.source);
    return stream && !stream.isGone ? [stream] : (await hasVanished(old)) ? [{ ...old, isGone: true as const }] : [];
  }).then((own) => own.flat());
  const gone = videos.filter((video) => video.isGone);
  if (gone.length === 0) return streams;
  const hasNew = streams.some(({ source }) => !videos.some((video) => video.source === source));
  if (hasNew || first !== Number(item.id) || versionOfGroup(videos, true) !== item.version)
    throw refuseLoss(sourcesOf(gone), 'the shards of streams must be written again');
  return videos;
}

/** Streams come last. Several archives give a shard each, so that tasks can share them, unless videos are to be counted. */
export async function planShards(
  videos: readonly Video[],
  planning: Planning,
  earlier: EarlierPlan<Group> | undefined,
): Promise<Item<Group>[][]> {
  const { settings, output, request, classes } = planning;
  const size = settings.videosPerShard!;
  const closed = earlier?.items.filter(({ data }) => !data.isOpenEnded) ?? [];
  const streams = videos.filter(isStream);
  const wereApart = closed.some(({ data }) => data.videos.some(isStream));
  const areApart = (streams.length > 1 || wereApart) && !request?.countsVideos && streams.every(isNamedArchive);
  const unplaced = new Map(videos.flatMap((video) => (areApart || !isStream(video) ? [[nameOf(video), video]] : [])));

  const survivors: Video[][] = [];
  for (const item of closed) survivors.push(await survivorsOf(item, unplaced, earlier!, planning));
  const fresh = [...unplaced.values()];
  markUncaptioned([...survivors, fresh, streams]);
  const staying = new Map<number, Video[]>();
  for (const [i, item] of closed.entries()) {
    const group = survivors[i];
    if (group.length === 0) continue;
    const home = await earlier!.homeOf(item);
    const gone = group.filter((video) => video.isGone);
    await earlier!.assertCanKeep(home, sourcesOf(gone), versionOfGroup(group) !== item.version);
    staying.set(home, group);
  }
  const known = fresh.filter((video) => !isStream(video));
  const gone = [...staying.values()].flat().filter((video) => video.isGone);
  refuseMovedVideos(gone, known);
  warnOfRenamed(gone, known, planning);
  const added = [
    ...Array.from({ length: Math.ceil(known.length / size) }, (_, i) => known.slice(i * size, (i + 1) * size)),
    ...fresh.filter(isStream).map((stream) => [stream]),
  ];
  // Open-ended streams write over the numbers that follow, so nothing can be copied from there.
  const hasOpenEnd = (!areApart && streams.length > 0) || earlier?.items.at(-1)?.data.isOpenEnded === true;
  const canMove = (group: Video[]): boolean => !group.some((video) => video.isGone && (hasOpenEnd || isStream(video)));
  const placed = placeGroups(staying, added, canMove);
  const groups = placed.map(({ group = [], from }, shard): Group => {
    const source = hasOpenEnd ? undefined : (from ?? earlier?.lastingFrom(shard, placed.length));
    return { output, videos: group, from: source };
  });
  const last = await keepOpenEnded(earlier, streams, groups.length);
  if (last !== streams || (!areApart && streams.length > 0)) groups.push({ output, videos: last, isOpenEnded: true });
  if (groups.length === 0) groups.push({ output, videos: [] });
  groups[0].classes = classes?.stored ?? (earlier && storedClassesOf(earlier.items));

  const items = groups.map((data, shard): Item<Group> => ({
    id: String(shard),
    source: data.isOpenEnded ? `the shards from ${shard} on` : `shard ${shard}`,
    version: versionOfGroup(data.videos, data.isOpenEnded),
    cost: sumOf(data.videos, ({ cost }) => cost),
    data,
  }));
  return phasesOf(items, settings);
}
