// The job kind that writes the clips of a manifest to shards. Planning looks at no video, since there may be millions.
// So each result notes the versions that its videos had.
import { rmSync } from 'node:fs';
import { isAbsolute, join } from 'node:path';
import type { Control } from '../../io/control.js';
import { listFolder } from '../../io/fs/files.js';
import { canListAgain } from '../../io/inputs.js';
import { locate } from '../../io/locations/index.js';
import { TempFolder } from '../../io/fs/temp-folder.js';
import { paths, shortHash } from '../../job/store/folder.js';
import type { Item, Job } from '../../job/types.js';
import { defaultTempParent, type Output } from '../../tar/output/names.js';
import { ShardStore, shardVersion } from '../../tar/output/store.js';
import { phasesOf, withIndex } from '../outputs/indexed-kind.js';
import type { ExtractTypes } from '../kind-types.js';
import { mayFillGaps, startShardRunner, writeShard } from '../outputs/one-shard.js';
import type { ItemResult } from '../report.js';
import type { ExtractSettings } from '../settings.js';
import { isUnversioned, UNREADABLE, type Video } from '../sources/video.js';
import { readSection, type Section, writeListing } from './listing.js';
import { type Manifest, type ManifestRequest, readManifest } from './read.js';

interface Group {
  output: Output;
  manifest: Manifest['files'];
  /** The listing, in the job folder. */
  file: string;
  section: Section;
}

/** `versions` joins a short hash of each video's version, in the videos' order. */
type Types = ExtractTypes<Group, ItemResult & { versions: string }, ManifestRequest>;

const VERSION_LETTERS = 8;

const letters = ({ version }: Video): string => shortHash(version).slice(0, VERSION_LETTERS);

const videosOf = ({ file, section }: Group, { folder }: Job): Promise<Video[]> =>
  readSection(isAbsolute(file) ? file : join(paths.listings(folder), file), section);

/** For a dry run, the listing goes to `dryRunTemp`. */
export async function planManifest(
  { videos, files: manifest }: Manifest,
  { output, folder, settings }: { output: Output; folder: string; settings: ExtractSettings },
  dryRunTemp: TempFolder | undefined,
  { signal }: Control,
): Promise<Item<Group>[][]> {
  const target = dryRunTemp?.newFile() ?? paths.listings(folder);
  const listing = await writeListing(videos, settings.videosPerShard!, target, signal);
  const file = dryRunTemp ? join(target, listing.file) : listing.file;
  const items = listing.sections.map((section, shard) => ({
    id: String(shard),
    source: `shard ${shard}`,
    version: section.hash,
    cost: section.clips,
    data: { output, manifest, file, section },
  }));
  return phasesOf(items, settings);
}

export const manifestClipsKind = withIndex<Types>({
  name: 'manifest-clips',
  unit: 'shards',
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
    const { output } = new ShardStore(run, planned[0][0].data.output);
    const temp = new TempFolder(run.tuning.tmpDir ?? defaultTempParent(output));
    try {
      const manifest = await readManifest(request, temp, run);
      return await planManifest(manifest, { output, folder, settings: plan.settings }, dryRunTemp, run);
    } finally {
      await temp.remove();
    }
  },
  inputsOf: ({ data }) => data.manifest.map(({ name }) => name),
  listResults: ([{ data }], run) => new ShardStore(run, data.output).slots(),
  async onPlanned(items, run, claimant) {
    const { output, file } = items[0].data;
    const folder = paths.listings(run.job.folder);
    const older = listFolder(folder).filter((name) => name !== file && !name.startsWith('.'));
    claimant.assertClaim();
    for (const name of older) rmSync(join(folder, name));
    await new ShardStore(run, output).discardFrom(items.length, claimant);
  },
  async isIntact(item, result, run) {
    const store = new ShardStore(run, item.data.output);
    if (!(await store.keeps(result.parts.map(Number), shardVersion(run.job, item.version)))) return false;
    return (await videosOf(item.data, run.job)).every((video, i) => {
      const isSame = result.versions.startsWith(letters(video), i * VERSION_LETTERS);
      // Users remove videos that they are done with.
      const isUnknown = isUnversioned(video) || (video.version === UNREADABLE && !isSame);
      if (isUnknown) run.onUnchecked?.(video.source);
      return isSame || isUnknown;
    });
  },
  mustRepeat: (_, { sums }, { tuning }) => mayFillGaps(sums, tuning),
  start: (run) =>
    startShardRunner<Types>(run, async (item, work) => {
      const videos = await videosOf(item.data, run.job);
      const result = await writeShard(item, videos, work);
      return { ...result, versions: videos.map(letters).join('') };
    }),
});
