// Plans the shards of a manifest. It looks only at the videos whose rows have been deleted, since there may be millions.
import { existsSync, mkdirSync } from 'node:fs';
import { isAbsolute, join } from 'node:path';
import type { Control } from '../../io/control.js';
import { describeError, RefusedError } from '../../io/errors.js';
import { removeTree, rename } from '../../io/fs/files.js';
import { ownTemporary, type TempFolder } from '../../io/fs/temp-folder.js';
import { paths, shortHash } from '../../job/store/folder.js';
import type { Item, Job } from '../../job/types.js';
import { type Output, splitOutputOf } from '../../tar/output/names.js';
import { SHARDS_PER_SPLIT } from '../../tar/output/writer.js';
import { type EarlierClasses, numbersOf } from '../captions/classes.js';
import {
  type EarlierPlan,
  fromStoredPlan,
  type ShardData,
  storedClassesOf,
  withEarlierPlan,
} from '../outputs/earlier.js';
import { phasesOf } from '../outputs/indexed-kind.js';
import { placeGroups } from '../outputs/placement.js';
import type { ExtractSettings } from '../settings.js';
import { shownVideo } from '../sources/member-names.js';
import type { ListedClip, ListedVideo } from '../sources/video.js';
import type { Anchor } from './keys.js';
import {
  contentOf,
  inGroups,
  type Listing,
  readLines,
  readListed,
  type Section,
  textOfLines,
  type VideoLine,
  writeListing,
} from './listing.js';
import type { Manifest } from './read.js';
import { regroup } from './regroup.js';
import { firstShardOf, refuseLostSplits } from './splits.js';

export const MANIFEST_KIND = 'manifest-clips';

export interface Group extends ShardData {
  manifest: Manifest['files'];
  /** The listing, in the job folder. */
  file: string;
  section: Section;
  /** The name of a first plan's listing for the same rows. While that is the same, so are the groups. */
  rows?: string;
  /** Set if it has clips whose rows and videos are gone. */
  hasKept?: true;
  /** The job folder when the listing was written. It is escaped, so that it stays as it is when the project moves. */
  listedIn?: string;
  /** Format 1 had none. */
  anchor?: Anchor;
}

interface Planning extends Control {
  output: Output;
  folder: string;
  settings: ExtractSettings;
  temp: TempFolder;
  overwrite?: boolean;
  /** For a dry run, the listing goes here. */
  dryRunTemp?: TempFolder;
}

/** An item less what all of a plan's have alike. */
type Draft = { shard: number } & Pick<Item, 'version'> &
  Pick<Group, 'file' | 'section' | 'from' | 'hasKept' | 'listedIn'>;

export const listingOf = ({ file }: Group, { folder }: Job): string =>
  isAbsolute(file) ? file : join(paths.listings(folder), file);

/** What a job keeps even under --overwrite: its anchor, so that what users have stored by key still fits, and its splits' places. */
export const storedGroup = (folder: string | undefined): Group | undefined =>
  fromStoredPlan<Group, Group>(folder, MANIFEST_KIND, (items) => items[0].data);

export const storedClasses = (folder: string | undefined): EarlierClasses | undefined =>
  fromStoredPlan<Group, EarlierClasses>(folder, MANIFEST_KIND, (items, job) => {
    const list = storedClassesOf(items);
    function* clips(): Generator<ListedClip> {
      for (const { data } of items)
        for (const video of readListed(listingOf(data, job), data.section)) yield* video.clips;
    }
    return list ? { list } : numbersOf(clips());
  });

function readEarlier({ data }: Item<Group>, job: Job, manifest: Manifest): ListedVideo[] {
  try {
    const videos = readListed(listingOf(data, job), data.section);
    return videos.map((video) => ({ ...video, identity: video.identity ?? manifest.identify(video) }));
  } catch (error) {
    const cause = describeError(error).split(';')[0];
    throw new RefusedError(`cannot tell which videos the shards hold (${cause}); --overwrite makes them anew`);
  }
}

const draftsOf = ({ items }: EarlierPlan<Group>): Draft[] =>
  items.map(({ id, version, data }) => ({ shard: Number(id), version, ...data }));

/** The numbers of a first plan's shards. */
function numberSections(sections: readonly Section[], output: Output): number[] {
  let shard = 0;
  return sections.map(
    ({ split }, i) => (shard = i > 0 && split === sections[i - 1].split ? shard + 1 : firstShardOf(output, split)),
  );
}

function describeShard(output: Output, shard: number): string {
  const split = splitOutputOf(output, shard)?.split;
  return split === undefined ? `shard ${shard}` : `shard ${shard % SHARDS_PER_SPLIT} of ${split}`;
}

async function buildOn(
  earlier: EarlierPlan<Group>,
  manifest: Manifest,
  now: Iterable<string[]>,
  target: string,
  { output, folder, settings, temp, signal, dryRunTemp }: Planning,
): Promise<Draft[]> {
  const { items, job } = earlier;
  refuseLostSplits(
    {
      splits: new Set(items.flatMap(({ data }) => data.section.split ?? [])),
      manifests: items[0].data.manifest.map(({ name }) => name),
    },
    { splits: manifest.splits, manifests: manifest.files.map(({ name }) => name) },
  );
  function* earlierGroups(): Generator<ListedVideo[]> {
    for (const item of items) yield readEarlier(item, job, manifest);
  }
  // Other row numbers give other lines, and the same content.
  const isUnchanged = (item: Item<Group>, videos: ListedVideo[], lines: VideoLine[]): boolean =>
    shortHash(textOfLines(lines)) === item.data.section.hash ||
    (videos.length === (item.data.section.videos ?? videos.length) &&
      contentOf(videos) === contentOf(readEarlier(item, job, manifest)));
  const groups = regroup({
    earlier: earlierGroups(),
    now,
    holds: (group, identity) => earlier.holds(items[group], identity),
    heldVersion: (group, identity) => earlier.heldVersion(items[group], identity),
    classes: manifest.classes,
    size: settings.videosPerShard!,
    keepsRowNumbers: job.plan.firstFormat === 1,
    folders: { before: decodeURIComponent(items[0].data.listedIn ?? encodeURIComponent(folder)), now: folder },
    temp,
    signal,
  });
  type Found = Pick<Draft, 'version' | 'hasKept'> & { section: number };
  const staying = new Map<number, Found>();
  const added: Found[] = [];
  async function* noted(): AsyncGenerator<VideoLine[]> {
    for await (const { videos, lines, earlier: group } of groups) {
      const isSame = group !== undefined && isUnchanged(items[group], videos, lines);
      const gone = videos.filter(({ clips }) => clips.some(({ isKept }) => isKept)).map(({ name }) => shownVideo(name));
      const version = isSame ? items[group].version : contentOf(videos);
      const found = { version, hasKept: gone.length > 0 || undefined, section: staying.size + added.length };
      if (group === undefined) added.push(found);
      else {
        const home = await earlier.homeOf(items[group]);
        await earlier.assertCanKeep(home, gone, !isSame);
        staying.set(home, found);
      }
      yield lines;
    }
  }
  const { file, sections } = await writeListing(noted(), target, signal);
  const drafts = (output.splits ?? [{ split: undefined }]).flatMap(({ split }) => {
    const first = firstShardOf(output, split);
    const isOwn = ({ section }: Found): boolean => sections[section].split === split;
    const homes = [...staying].flatMap(([home, found]) => (isOwn(found) ? [[home - first, found] as const] : []));
    const placed = placeGroups(new Map(homes), added.filter(isOwn));
    return placed.map(({ group, from }, place) => ({
      ...group!,
      shard: first + place,
      file: dryRunTemp ? join(target, file) : file,
      section: sections[group!.section],
      from: from === undefined ? earlier.lastingFrom(first + place, first + placed.length) : first + from,
      listedIn: encodeURIComponent(folder),
    }));
  });
  // The same sections in another order would be another plan, which a --task may not make while others run.
  const isSame = ({ section, from }: Draft, i: number): boolean =>
    section.hash === items[i].data.section.hash && from === items[i].data.from;
  return drafts.length === items.length && drafts.every(isSame) ? draftsOf(earlier) : drafts;
}

export async function planManifest(manifest: Manifest, planning: Planning): Promise<Item<Group>[][]> {
  const { output, folder, settings, overwrite, dryRunTemp, signal } = planning;
  const target = dryRunTemp?.newFile() ?? paths.listings(folder);
  mkdirSync(target, { recursive: true });
  const aside = ownTemporary(target, 'rows');
  try {
    const rows: Listing = await writeListing(inGroups(manifest.videos, settings.videosPerShard!), aside, signal);
    function* groups(): Generator<string[]> {
      for (const section of rows.sections) yield readLines(join(aside, rows.file), section);
    }
    const file = dryRunTemp ? join(target, rows.file) : rows.file;
    const drafts = await withEarlierPlan<Group, Draft[]>(
      { folder, kind: MANIFEST_KIND, overwrite },
      async (earlier) => {
        const listedIn = encodeURIComponent(folder);
        if (!earlier) {
          const shards = numberSections(rows.sections, output);
          const first = rows.sections.map((section, i) => ({
            shard: shards[i],
            version: section.hash,
            file,
            section,
            listedIn,
          }));
          return first.sort((a, b) => a.shard - b.shard);
        }
        const [{ data }] = earlier.items;
        const isThere = data.file === rows.file || existsSync(listingOf(data, earlier.job));
        const isSame = data.rows === rows.file && isThere && !earlier.items.some((item) => item.data.hasKept);
        return isSame ? draftsOf(earlier) : buildOn(earlier, manifest, groups(), target, planning);
      },
    );
    if (drafts[0].file === file) rename(join(aside, rows.file), join(target, rows.file));
    const { files, anchor } = manifest;
    // Items of equal cost run in their order, so that a task is done with one archive before it opens the next.
    const keepsOrder = drafts.some(({ section }) => section.hasMembers);
    const items = drafts.map(({ shard, version, file: own, section, from, hasKept, listedIn }): Item<Group> => ({
      id: String(shard),
      source: describeShard(output, shard),
      version,
      cost: keepsOrder ? 1 : section.clips,
      data: { output, manifest: files, anchor, file: own, section, from, rows: rows.file, hasKept, listedIn },
    }));
    items[0].data.classes = manifest.storedClasses;
    return phasesOf(items, settings);
  } finally {
    await removeTree(aside);
  }
}
