// A manifest's videos as the items of a folder of clips. The plan has no versions of videos, since the holdings do.
import { rmSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { basename, join } from 'node:path';
import { FILE_CONCURRENCY, mapLimited } from '../../io/concurrency.js';
import type { Control } from '../../io/control.js';
import { listFolder } from '../../io/fs/files.js';
import { TempFolder } from '../../io/fs/temp-folder.js';
import { canListAgain } from '../../io/inputs.js';
import { locate } from '../../io/locations/index.js';
import { paths } from '../../job/store/folder.js';
import type { Item, Plan, Run } from '../../job/types.js';
import { numberLabels } from '../captions/classes.js';
import type { Anchor } from '../manifest/keys.js';
import { contentOf, readListed, type Section, writeListing } from '../manifest/listing.js';
import { type Group, listingOf } from '../manifest/plan.js';
import { type Manifest, type ManifestRequest, readManifest } from '../manifest/read.js';
import { refuseLostSplits } from '../manifest/splits.js';
import { refuseMoved } from '../outputs/earlier.js';
import { shownVideo, spelledMember } from '../sources/member-names.js';
import { lookAtListed } from '../sources/members.js';
import { isGone, isUnversioned, type ListedVideo } from '../sources/video.js';
import { holdingId, Holdings } from './holdings.js';
import {
  folderKind,
  folderPhases,
  type FolderTypes,
  isTableItem,
  refuseInputsIn,
  storedTable,
  storedTableClasses,
  type VideoSupply,
} from './kind.js';
import { folderOf, type FolderSettings } from './names.js';
import type { TableData } from './table.js';

/** The members of one archive share an item, so that it is opened once for many. */
const MEMBERS_PER_ITEM = 256;

/** `ids` are those of its videos' holdings. */
type Listed = { file: string; section: Section; ids: string[] };
type ListedTable = TableData & { manifest: Manifest['files']; anchor: Anchor };

interface Planning extends Control, Pick<Plan<FolderSettings>, 'output' | 'settings'> {
  folder: string;
  temp: TempFolder;
  dryRun?: boolean;
  overwrite?: boolean;
  isRetry?: boolean;
}

const archiveOf = ({ name }: ListedVideo): string | undefined => spelledMember(name)?.archive;

async function* inItems(videos: AsyncIterable<ListedVideo>): AsyncGenerator<ListedVideo[]> {
  const group: ListedVideo[] = [];
  for await (const video of videos) {
    const [first] = group;
    const archive = archiveOf(video);
    const joins = first && archive !== undefined && archive === archiveOf(first) && video.split === first.split;
    if (first && (!joins || group.length === MEMBERS_PER_ITEM)) yield group.splice(0);
    group.push(video);
  }
  if (group.length > 0) yield group;
}

/** For a dry run, the listing goes into `temp`. */
export async function planListedFolder(
  request: ManifestRequest,
  planning: Planning,
): Promise<{ manifest: Manifest; phases: Item[][] }> {
  const { folder, temp, dryRun, overwrite, isRetry, signal } = planning;
  const { classes, cwd, labelFromFolder } = request;
  const stored = storedTable<ListedTable>(folder);
  const numbering = {
    classes,
    cwd,
    labelFromFolder,
    dryRun,
    isRetry,
    signal,
    earlier: () => storedTableClasses(folder),
  };
  const manifest = await readManifest(request, temp, planning, stored?.anchor, (labels) =>
    numberLabels(labels, numbering),
  );
  const { files, anchor, splits } = manifest;
  if (stored?.splits && !overwrite)
    refuseLostSplits(
      { splits: new Set(stored.splits), manifests: stored.manifest.map(({ name }) => name) },
      { splits, manifests: files.map(({ name }) => name) },
    );
  const drafts: (Pick<Item, 'source' | 'version'> & Pick<Listed, 'ids'>)[] = [];
  async function* noted(): AsyncGenerator<ListedVideo[]> {
    for await (const group of inItems(manifest.videos)) {
      const [{ name, split }] = group;
      refuseInputsIn(folderOf(planning, split), [name]);
      const { path, label } = locate(name);
      const source = spelledMember(name) ? shownVideo(name) : (path ?? label);
      drafts.push({ source, version: contentOf(group), ids: group.map((video) => holdingId(video.identity!, split)) });
      yield group;
    }
  }
  const target = dryRun ? temp.newFile() : paths.listings(folder);
  const listing = await writeListing(noted(), target, signal);
  const file = dryRun ? join(target, listing.file) : listing.file;
  const items = drafts.map(({ ids, ...own }, i): Item<Listed> => {
    const section = listing.sections[i];
    return { id: ids[0], ...own, cost: section.clips, data: { file, section, ids } };
  });
  const table: Omit<ListedTable, 'kind'> = {
    isListed: true,
    classes: manifest.storedClasses,
    splits: request.splitOutput === undefined ? undefined : splits,
    manifest: files,
    anchor,
  };
  return { manifest, phases: folderPhases(items, table) };
}

const listedIn = ({ data }: Item, { job }: Run): ListedVideo[] =>
  readListed(listingOf(data as Group, job), (data as Listed).section);

/** A new video with a gone one's file name, size and time would have its clips a second time, under other keys. */
async function refuseMovedVideos(all: readonly Item[], run: Run<FolderTypes>): Promise<void> {
  const items = all.filter((item) => !isTableItem(item)) as Item<Listed>[];
  const holdings = new Holdings(run.job);
  const held = new Set(holdings.ids());
  const added = items.filter(({ data }) => data.ids.some((id) => !held.has(id)));
  for (const { data } of items) for (const id of data.ids) held.delete(id);
  const left = new Map<string, string>();
  for (const id of added.length > 0 ? held : []) {
    const { listedAs, version, clips = [] } = holdings.read(id) ?? {};
    if (listedAs !== undefined && clips.length > 0) left.set(`${basename(listedAs)} ${version}`, listedAs);
  }
  await mapLimited(left.size > 0 ? added : [], FILE_CONCURRENCY, async (item) => {
    for (const { id, name } of listedIn(item, run)) {
      const video = await lookAtListed(id, name);
      const old = isUnversioned(video) ? undefined : left.get(`${basename(name)} ${video.version}`);
      if (old !== undefined && (await isGone(await lookAtListed(old, old))))
        throw refuseMoved(shownVideo(old), video.source);
    }
  });
}

const listedSupply: VideoSupply = {
  videosOf: (item, run) =>
    mapLimited(listedIn(item, run), FILE_CONCURRENCY, async ({ id, name, identity, split, clips }) => ({
      ...(await lookAtListed(id, name)),
      identity,
      split,
      clips,
      listedAs: name,
    })),
  countVideos: ({ data }) => (data as Listed).ids.length,
  /** Only the table stands for the manifest: no run on an older one can end well, and the other items keep their records. */
  async versionOf(item) {
    for (const file of isTableItem(item) ? (item.data as ListedTable).manifest : []) {
      const now = file.version === undefined ? undefined : (await locate(file.name).info())?.version;
      if (now !== file.version) return now;
    }
    return item.version;
  },
  async replan(planned, inputs, run, dryRunTemp) {
    const request = inputs as ManifestRequest | undefined;
    const { job, tuning } = run;
    if (!request || !(await canListAgain({ filelist: request.manifest, cwd: request.cwd }))) {
      for (const { name } of (planned[1][0].data as ListedTable).manifest) run.onUnchecked?.(locate(name).label);
      return planned;
    }
    const temp = dryRunTemp ?? new TempFolder(tuning.tmpDir ?? tmpdir());
    try {
      const planning = { ...run, ...job.plan, folder: job.folder, temp, dryRun: !!dryRunTemp, isRetry: true };
      return (await planListedFolder(request, planning)).phases;
    } finally {
      if (!dryRunTemp) await temp.remove();
    }
  },
  check: refuseMovedVideos,
  onPlanned([{ data }], { job }, claimant) {
    const folder = paths.listings(job.folder);
    claimant.assertClaim();
    for (const name of listFolder(folder))
      if (name !== (data as Listed).file && !name.startsWith('.')) rmSync(join(folder, name));
  },
};

export const manifestFolderKind = folderKind('manifest-clip-folder', listedSupply);
