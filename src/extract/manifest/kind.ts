// The job kind that writes the clips of a manifest to shards. The plan has no versions of videos, since there may be
// millions. So each result notes the versions that its videos had.
import { rmSync } from 'node:fs';
import { join } from 'node:path';
import { FILE_CONCURRENCY, mapLimited } from '../../io/concurrency.js';
import { listFolder } from '../../io/fs/files.js';
import { canListAgain } from '../../io/inputs.js';
import { locate } from '../../io/locations/index.js';
import { TempFolder } from '../../io/fs/temp-folder.js';
import { paths } from '../../job/store/folder.js';
import { readLaunch } from '../../job/store/launch.js';
import type { Item, Run } from '../../job/types.js';
import { defaultTempParent } from '../../tar/output/names.js';
import { refuseOtherSplits } from '../../tar/output/other-splits.js';
import { ShardStore } from '../../tar/output/store.js';
import { numberLabels } from '../captions/classes.js';
import type { ExtractTypes } from '../kind-types.js';
import { heldOf, ShardContents, VERSION_LETTERS, versionLetters } from '../outputs/contents.js';
import { withIndex } from '../outputs/indexed-kind.js';
import { mayFillGaps, startShardRunner } from '../outputs/one-shard.js';
import { writeShard } from '../outputs/rewrite.js';
import { discardSurplus, isShardIntact, keptIn, listShards, noteOlderShards } from '../outputs/upkeep.js';
import type { ItemResult } from '../report.js';
import { FILE, identityOf, isGone, isMember, isUnversioned, UNREADABLE, type Video } from '../sources/video.js';
import { readListed, readSection } from './listing.js';
import { type Group, listingOf, MANIFEST_KIND, planManifest, storedClasses } from './plan.js';
import { namingOf, type ManifestRequest, readManifest } from './read.js';
import { addSplits } from './splits.js';

/** `versions` joins a short hash of each video's version, in the videos' order. */
type Result = ItemResult & { versions: string };
type Types = ExtractTypes<Group, Result, ManifestRequest>;

const isUnreadable = ({ version }: Video): boolean => version === UNREADABLE;

/**
 * A dead link has no version, and a member that has left its archive has the archive's. Only those that had another
 * version are opened to find out, since there may be millions of others.
 */
async function findHiddenLosses(
  { id, data }: Item<Group>,
  videos: readonly Video[],
  run: Run<Types>,
): Promise<Video[]> {
  const links = videos.filter((video) => isUnversioned(video) || (isMember(video) && !isUnreadable(video)));
  if (links.length === 0) return [];
  const contents = new ShardContents(run, data.output);
  const shards = await Promise.all([Number(id), data.from ?? []].flat().map((shard) => contents.find(shard)));
  const versions = new Map(shards.flatMap((old) => old?.videos ?? []).map((held) => [held.identity, held.version]));
  const suspects = links.filter((link) => ![undefined, versionLetters(link)].includes(versions.get(identityOf(link))));
  return (await mapLimited(suspects, FILE_CONCURRENCY, async (link) => ((await isGone(link)) ? [link] : []))).flat();
}

/** Looks at an item's videos, and remembers those that are gone, so that the report need not look again. */
async function videosOf(item: Item<Group>, run: Run<Types>): Promise<Video[]> {
  const videos = await readSection(listingOf(item.data, run.job), item.data.section);
  const gone = [...videos.filter(isUnreadable), ...(await findHiddenLosses(item, videos, run))];
  (run.cache.gone ??= new Map()).set(
    item.id,
    gone.map((video) => ({ ...video, clips: undefined })),
  );
  return videos;
}

export const manifestClipsKind = withIndex<Types>({
  name: MANIFEST_KIND,
  unit: 'shards',
  keepsResults: true,
  async versionOf({ version, data: { manifest } }) {
    for (const file of manifest) {
      const now = file.version === undefined ? undefined : (await locate(file.name).info())?.version;
      if (now !== file.version) return now;
    }
    return version;
  },
  async replan(planned, request, run, dryRunTemp) {
    const { folder, plan } = run.job;
    if (!request || !(await canListAgain({ filelist: request.manifest, cwd: request.cwd }))) {
      for (const { name } of planned[0][0].data.manifest) run.onUnchecked?.(locate(name).label);
      return planned.map((items) => items.toSorted((a, b) => Number(a.id) - Number(b.id)));
    }
    let output = new ShardStore(run, planned[0][0].data.output).planned;
    const temp = new TempFolder(run.tuning.tmpDir ?? defaultTempParent(output));
    try {
      const { classes, cwd, labelFromFolder, splitOutput } = request;
      const earlier = (): ReturnType<typeof storedClasses> => storedClasses(folder);
      const numbering = {
        classes,
        cwd,
        labelFromFolder,
        earlier,
        isRetry: true,
        dryRun: dryRunTemp !== undefined,
        signal: run.signal,
      };
      const { anchor } = planned[0][0].data;
      const manifest = await readManifest(request, temp, run, anchor, (labels) => numberLabels(labels, numbering));
      if (splitOutput !== undefined) output = addSplits(output, splitOutput, manifest.splits);
      await refuseOtherSplits(output, []);
      const { settings } = plan;
      return await planManifest(manifest, { output, folder, settings, temp, dryRunTemp, signal: run.signal });
    } finally {
      await temp.remove();
    }
  },
  inputsOf: ({ data }) => data.manifest.map(({ name }) => name),
  listResults: (items, run) => listShards(items, run),
  async listKept(items, run) {
    const kept = [];
    for (const item of items) {
      // A task looks only at its own videos.
      if (item.data.hasKept && !run.cache.gone?.has(item.id)) await videosOf(item, run);
      kept.push(await keptIn(item, run.cache.gone?.get(item.id) ?? [], run));
    }
    return kept.flat();
  },
  async onPlanned(items, run, claimant) {
    const { file } = items[0].data;
    const folder = paths.listings(run.job.folder);
    const older = listFolder(folder).filter((name) => name !== file && !name.startsWith('.'));
    claimant.assertClaim();
    for (const name of older) rmSync(join(folder, name));
    await discardSurplus(items, run, claimant);
  },
  afterMigration(run) {
    const request = readLaunch(run.job.folder).inputs as ManifestRequest;
    return noteOlderShards<Group, Result>(run, ({ data }, { versions }) => {
      const { identify } = namingOf(request);
      return readListed(listingOf(data, run.job), data.section).map((listed, i) => {
        const { path, label } = locate(listed.name);
        const video = {
          ...listed,
          identity: identify(listed),
          source: path ?? label,
          version: '',
          cost: 0,
          data: FILE,
        };
        return [
          video.source,
          heldOf(video, { version: versions.slice(i * VERSION_LETTERS).slice(0, VERSION_LETTERS) }),
        ];
      });
    });
  },
  async isIntact(item, result, run) {
    if (!(await isShardIntact(item, result, run))) return false;
    const videos = await videosOf(item, run);
    const gone = new Set(run.cache.gone!.get(item.id)!.map(identityOf));
    return videos.every((video, i) => {
      const isSame = result.versions.startsWith(versionLetters(video), i * VERSION_LETTERS);
      if (isUnversioned(video) && !gone.has(identityOf(video))) run.onUnchecked?.(video.source);
      // Users remove videos that they are done with.
      return isSame || isUnversioned(video) || gone.has(identityOf(video));
    });
  },
  mustRepeat: (_, { sums }, { tuning }) => mayFillGaps(sums, tuning),
  countVideos: ({ data }) => data.section.videos,
  start: (run) =>
    startShardRunner<Types>(run, async (item, work) => {
      const videos = await videosOf(item, run);
      const { result, held } = await writeShard(item, videos, work);
      const versions = new Map(held.map(({ identity, version }) => [identity, version]));
      // A gone video that comes back may have more clips to give.
      const lettersOf = (video: Video): string =>
        (result.sums.skipped.length === 0 && versions.get(identityOf(video))) || versionLetters(video);
      return { ...result, versions: videos.map(lettersOf).join('') };
    }),
});
