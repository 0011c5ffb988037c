// Finds the videos. Nothing remote is read, and no stream.
import { fstatSync } from 'node:fs';
import { basename, dirname, join } from 'node:path';
import { FILE_CONCURRENCY, mapLimited } from '../../io/concurrency.js';
import { countOf } from '../../io/counts.js';
import { errorCode, listSome, RefusedError } from '../../io/errors.js';
import { compareText } from '../../io/fs/folders.js';
import { canListAgain, type InputRequest, requestOf, resolveInputs } from '../../io/inputs.js';
import { locate } from '../../io/locations/index.js';
import type { Found, Location } from '../../io/locations/location.js';
import { REQUEST_CONCURRENCY } from '../../io/locations/store.js';
import { looksLikeUrl, shownName } from '../../io/redact.js';
import { TempFolder } from '../../io/fs/temp-folder.js';
import { paths } from '../../job/store/folder.js';
import type { Job, Run } from '../../job/types.js';
import { hasClipTable, TABLE_NAME } from '../../table/clip-table.js';
import { isShardName } from '../../tar/format/names.js';
import { isRareVideoName, VideoFilter } from '../../video/names.js';
import { isStillName } from '../../image/settings.js';
import { type CopySettings, videosIn } from './tar.js';
import { labelByFolder } from '../captions/folder-classes.js';
import { nameByPath } from '../shots/names.js';
import { fileNameOf, nameInputs, refuseClashes } from './naming.js';
import { type ExtractRequest, type ExtractSettings, productOf } from '../settings.js';
import { findSidecars, SidecarFilter, withSidecarVersions } from '../captions/sidecars.js';
import { isCopy, lookAtVideo, originOf, UNREADABLE, type Video, type VideoSource } from './video.js';

export type VideoRequest = InputRequest & {
  savVidDir?: string | readonly string[];
  allowUnterminated?: boolean;
  extensions?: readonly string[];
  /** Whether --videos-per-shard was given. It is absent otherwise. */
  countsVideos?: true;
  classes?: string;
  /** For an output in which videos have no folders, so that two may have one name. */
  allowsSameNames?: true;
  /** Under --shots, the folder from which each video's path is its name. */
  namesFrom?: string;
};

interface Search extends Pick<CopySettings, 'folder' | 'signal' | 'onNotice'> {
  /** Default: true. */
  makesSamples?: boolean;
  settings: ExtractSettings;
  /** Stdin cannot wait for a task in a queue, so it is copied. */
  copiesStreams?: boolean;
  isOutput?: (found: Found) => boolean;
  /** For --label-from-folder. It gives the classes in the order of their numbers. */
  numberClasses?: (names: ReadonlySet<string>) => Promise<string[]>;
}

type Group = Awaited<ReturnType<typeof resolveInputs>>[number];
type Named = ReturnType<typeof nameInputs>[number];
/** How an input is read: as it is, fetched whole, from front to back, or after a look at its content. */
type Way = 'plain' | 'remote' | 'stream' | 'look';

const ARCHIVES_AT_ONCE = 8;

export function videoRequestOf(options: ExtractRequest): VideoRequest {
  const { savVidDir, allowUnterminated, extensions } = options;
  const isBare = !options.inputs?.length && !options.filelist?.length && !savVidDir?.length;
  const stdin = isBare ? fstatSync(0) : undefined;
  return {
    ...requestOf(stdin?.isFIFO() || stdin?.isFile() ? { inputs: ['-'] } : options),
    savVidDir,
    allowUnterminated,
    extensions,
    countsVideos: options.videosPerShard === undefined ? undefined : true,
  };
}

/** What each argument leads to. A folder or a glob gives its videos, and its tar shards only if it has none. */
async function listInputs(
  request: VideoRequest,
  search: Search,
  filter: VideoFilter,
  seen: string[],
): Promise<Group[]> {
  const pass = (name: string): false => {
    // Local pictures may be millions of frames that an earlier run wrote.
    if (looksLikeUrl(name) || !isStillName(name)) seen.push(name);
    return filter.pass(name);
  };
  const groups = await resolveInputs(
    request,
    (name, isNamedKind) => isNamedKind || filter.takes(name) || isShardName(name) || pass(name),
  );
  let passedOver = 0;
  for (const group of groups) {
    const found = group.found.filter((one) => !search.isOutput?.(one));
    const hasVideos = found.some(({ location }) => !isShardName(location.label));
    group.found = found.filter(
      ({ location, treePath }) => !hasVideos || treePath === '' || !isShardName(location.label),
    );
    passedOver += found.length - group.found.length;
  }
  if (passedOver > 0)
    search.onNotice?.(
      `passing over ${countOf(passedOver, 'tar files')} among the videos; a tar is read there only if you name it`,
    );
  for (const folder of [request.savVidDir ?? []].flat()) {
    const [{ found }] = await resolveInputs({ inputs: [folder], cwd: request.cwd }, (name) => /\.mp4$/i.test(name));
    const inSubfolders = found.filter(({ treePath }) => treePath.split('/').length === 2);
    groups.push({ label: join(folder, '*/*.mp4'), found: inSubfolders });
  }
  return groups;
}

/** Another output may lie below the footage, and its clips would repeat that. `seen` has its table. */
function refuseOtherClips(groups: readonly Group[], seen: readonly string[]): void {
  const tables = seen.filter((name) => basename(name) === TABLE_NAME);
  const folders = new Set(tables.map((name) => dirname(name)).filter(hasClipTable));
  const isClip = ({ location }: Found): boolean => folders.has(dirname(location.name));
  for (const { found, label } of folders.size > 0 ? groups : []) {
    const clip = found.find((one) => one.treePath.includes('/') && isClip(one));
    if (clip && !found.every(isClip))
      throw new RefusedError(
        `${dirname(clip.location.label)} holds the clips of another job, and lies among the videos of ${label}; move it out of there, and name it as an input too if its clips are wanted`,
      );
  }
}

/** Asks only for the input's size and version, and reads none of it. */
async function streamOrRemote(location: Location, id: string, data: VideoSource): Promise<Video> {
  const info = await location.info();
  return { id, source: location.path ?? location.label, version: info?.version ?? '', cost: info?.size ?? 0, data };
}

function planStreams(streams: readonly Named[], groups: readonly Group[], request: VideoRequest): Promise<Video[]> {
  const { extensions, allowUnterminated } = request;
  const alone = new Set(groups.flatMap(({ found }) => (found.length === 1 ? found[0].location.name : [])));
  const counts = new Map<string, number>();
  return mapLimited(streams, REQUEST_CONCURRENCY, ({ location, id: stem }) => {
    const { name } = location;
    const ifEmpty = alone.has(name) ? (groups.length === 1 ? 'refuse' : 'fail') : 'warn';
    counts.set(stem, (counts.get(stem) ?? 0) + 1);
    // The extensions are part of the id, so that a run with other extensions reads the stream again.
    const id = [stem, 'stream', String(counts.get(stem)).padStart(7, '0'), ...(extensions ?? [])].join('\0');
    return streamOrRemote(location, id, { kind: 'stream', name, stem, extensions, allowUnterminated, ifEmpty });
  });
}

async function wayOf(location: Location, filter: VideoFilter, { copiesStreams }: Search): Promise<Way> {
  const { path, isStream, isStdio } = location;
  if (path !== undefined && filter.takes(path)) return 'plain';
  if (location.isRemote) return filter.takes(fileNameOf(location)) ? 'remote' : 'stream';
  if (isStream && !isStdio) return 'stream';
  // A named pipe has no info. A file that cannot be looked at is no pipe.
  const isPipe = isStdio || !(await location.info().catch(() => true));
  return isPipe && !copiesStreams ? 'stream' : 'look';
}

export async function findVideos(request: VideoRequest, search: Search): Promise<Video[]> {
  const filter = new VideoFilter(request.extensions);
  const { keepTree } = search.settings;
  const product = productOf(search.settings);
  const sidecars = new SidecarFilter(product.takesSidecars);
  const seen: string[] = [];
  const groups = await listInputs(request, search, filter, seen);
  if (groups.length === 0) throw new RefusedError('no videos found: no input was given');
  if (product.kind === 'clips') refuseOtherClips(groups, seen);
  const all = groups.flatMap(({ found }) => found);
  const inputs = nameInputs(all, keepTree);
  const ways = await mapLimited(inputs, FILE_CONCURRENCY, ({ location }) => wayOf(location, filter, search));
  const taking = (way: Way): Named[] => inputs.filter((_, i) => ways[i] === way);
  const plain = await mapLimited(taking('plain'), FILE_CONCURRENCY, ({ location, id }) =>
    lookAtVideo(id, location.name),
  );
  const remote = await mapLimited(taking('remote'), REQUEST_CONCURRENCY, ({ location, id }) =>
    streamOrRemote(location, id, { kind: 'remote', name: location.name }).catch((error: unknown) =>
      errorCode(error) === 'EACCES' ? lookAtVideo(id, location.name) : Promise.reject(error),
    ),
  );
  const streams = await planStreams(taking('stream'), groups, request);
  const others = taking('look');
  const settings = { ...search, keepTree, filter, sidecars, allowUnterminated: request.allowUnterminated ?? false };
  const opened = await mapLimited(others, ARCHIVES_AT_ONCE, ({ location, id }) => videosIn(location, id, settings));
  const bare = new Map(
    others.filter((_, i) => opened[i].length === 0).map(({ location }) => [location.name, location.label]),
  );
  const empty = groups.filter(({ found }) => found.every(({ location }) => bare.has(location.name)));
  const passedOver = filter.describe();
  if (empty.length > 0)
    throw new RefusedError(
      `no videos found in:${listSome(empty.map(({ label }) => label))}${passedOver ? `\n${passedOver}` : ''}`,
    );
  if (passedOver) search.onNotice?.(passedOver);
  if (bare.size > 0) search.onNotice?.(`warning: no videos found in:${listSome([...bare.values()])}`);
  const videos = [plain, remote, streams, ...opened].flat();
  if (request.namesFrom !== undefined) nameByPath(videos, request.namesFrom);
  else if (!request.allowsSameNames) refuseClashes(videos, keepTree);
  const files = videos.filter(({ data }) => data.kind === 'file' || data.kind === 'remote');
  const unused = await findSidecars(files, seen, (name) => filter.takes(name), sidecars);
  const strays = unused.filter((name) => !isRareVideoName(name)).sort();
  if (strays.length > 0)
    search.onNotice?.(`leaving out ${countOf(strays.length, 'other files')}, such as ${shownName(strays[0])}`);
  const leftOut = sidecars.describe(search.makesSamples);
  if (leftOut) search.onNotice?.(leftOut);
  if (product.kind === 'clips' && product.labelsByFolder)
    await labelByFolder(videos, request, search.numberClasses!, search);
  const versioned = sidecars.isCarrying ? await mapLimited(videos, FILE_CONCURRENCY, withSidecarVersions) : videos;
  return versioned.sort((a, b) => compareText(a.id, b.id));
}

async function lookAgain(video: Video): Promise<Video> {
  const { id, source, data } = video;
  if (data.kind === 'file') return lookAtVideo(id, source);
  return 'name' in data ? streamOrRemote(locate(data.name), id, data).catch(() => video) : video;
}

/** The videos of a job that was planned earlier, as they are now. Without a `request` that can be repeated, no new ones are found. */
export async function findVideosAgain(
  planned: readonly Video[],
  request: VideoRequest | undefined,
  run: Run & { job: Job<ExtractSettings> },
  dryRunTemp: TempFolder | undefined,
  isOutput?: Search['isOutput'],
  numberClasses?: Search['numberClasses'],
): Promise<Video[]> {
  const { job, signal, onNotice } = run;
  if (request && !request.inputs?.some((name) => locate(name).isStdio) && (await canListAgain(request))) {
    const copies = dryRunTemp?.newFile() ?? paths.copies(job.folder);
    return findVideos(request, {
      settings: job.plan.settings,
      folder: () => copies,
      signal,
      onNotice,
      isOutput,
      numberClasses,
    });
  }
  const videos = await mapLimited(planned, FILE_CONCURRENCY, async (video) => {
    if (isCopy(video) && !originOf(video)) run.onUnchecked?.(video.source);
    const now = await lookAgain(video);
    return withSidecarVersions(now.version === UNREADABLE ? video : { ...video, ...now });
  });
  return videos.sort((a, b) => compareText(a.id, b.id));
}
