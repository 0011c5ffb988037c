// Finds the videos, and gives each its name in the output.
import { fstatSync, statSync } from 'node:fs';
import { basename, dirname, extname, join, normalize, relative } from 'node:path';
import { FILE_CONCURRENCY, mapLimited } from '../io/concurrency.js';
import { listSome, RefusedError } from '../io/errors.js';
import { compareText } from '../io/folders.js';
import { canListAgain, type InputOptions, type InputRequest, requestOf, resolveInputs } from '../io/inputs.js';
import { locate } from '../io/locations/index.js';
import type { Found, Location } from '../io/locations/location.js';
import { commonFolder } from '../io/names.js';
import { TempFolder } from '../io/temp-folder.js';
import { paths } from '../job/folder.js';
import type { Job, Run } from '../job/types.js';
import { isShardName } from '../tar/names.js';
import { isVideoName, VideoFilter } from '../video/names.js';
import { type CopySettings, openInput } from './containers.js';
import type { FramesOptions, FramesSettings } from './settings.js';
import { isCopy, UNREADABLE, type Video } from './video.js';

export type VideoRequest = InputRequest & {
  savVidDir?: string;
  allowUnterminated?: boolean;
  extensions?: readonly string[];
};

export interface Search extends Omit<CopySettings, 'allowUnterminated' | 'filter'> {
  keepTree: boolean;
  isOutput?: (found: Found) => boolean;
}

const STREAMS_AT_ONCE = 8;

export function videoRequestOf(
  options: Pick<FramesOptions, keyof InputOptions | 'savVidDir' | 'allowUnterminated' | 'extensions'>,
): VideoRequest {
  const { savVidDir, allowUnterminated, extensions } = options;
  const isBare = !options.inputs?.length && options.filelist === undefined && savVidDir === undefined;
  const stdin = isBare ? fstatSync(0) : undefined;
  return {
    ...requestOf(stdin?.isFIFO() || stdin?.isFile() ? { inputs: ['-'] } : options),
    savVidDir,
    allowUnterminated,
    extensions,
  };
}

/** What each argument leads to. A folder or a glob gives its videos, and its tar shards only if it has none. */
async function listInputs(
  request: VideoRequest,
  search: Search,
  filter: VideoFilter,
): Promise<{ label: string; found: Found[] }[]> {
  const groups = await resolveInputs(
    request,
    (name, isNamedKind) => isNamedKind || filter.takes(name) || isShardName(name) || filter.pass(name),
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
    search.onNotice?.(`passing over ${passedOver} tar files that lie among videos; name them to have them read`);
  const { savVidDir, cwd } = request;
  if (savVidDir === undefined) return groups;
  const [{ found }] = await resolveInputs({ inputs: [savVidDir], cwd }, (name) => /\.mp4$/i.test(name));
  return [
    ...groups,
    { label: join(savVidDir, '*/*.mp4'), found: found.filter(({ treePath }) => treePath.split('/').length === 2) },
  ];
}

function withoutExtension(path: string): string {
  return join(dirname(path), basename(path, extname(path)));
}

/** A URL or a command goes by the last video name in it. */
function streamName({ scheme, name, label }: Location): string {
  const words =
    scheme === 'http'
      ? [decodeURIComponent(basename(new URL(name).pathname))]
      : label.split(/[\s'"?]+/).filter(isVideoName);
  return basename(words.at(-1) || (scheme === 'stdio' ? 'stdin' : 'stream'));
}

function refuseClashes(videos: readonly Video[], keepTree: boolean): void {
  const firstWith = new Map<string, string>();
  const clashes: string[] = [];
  for (const { id, source } of videos) {
    if (id === '.' || id.split('/').includes('..')) throw new RefusedError(`${source} would lead outside the output`);
    if (firstWith.has(id)) clashes.push(`${firstWith.get(id)} and ${source} are both "${id}"`);
    else firstWith.set(id, source);
  }
  for (const { id, source } of videos) {
    for (let parent = dirname(id); parent !== '.'; parent = dirname(parent)) {
      if (firstWith.has(parent)) clashes.push(`${source} would go inside the frames of ${firstWith.get(parent)}`);
    }
  }
  if (clashes.length === 0) return;
  const fix = keepTree ? 'Rename them, or name a folder above them as the input.' : 'Rename them, or use --keep-tree.';
  throw new RefusedError(`videos would share an output folder:${listSome(clashes)}\n${fix}`);
}

/** Each input once, with the name that it has if it is a video. */
function nameInputs(inputs: readonly Found[], keepTree: boolean): { location: Location; id: string }[] {
  // Videos that were named one by one keep their paths below the folder that they all share.
  const root = commonFolder(inputs.flatMap(({ location, treePath }) => (treePath === '' && location.path) || []));
  const named = new Map<string, { location: Location; id: string }>();
  for (const { location, treePath } of inputs) {
    const { path } = location;
    const name =
      path === undefined ? streamName(location) : keepTree ? treePath || relative(root, path) : basename(path);
    if (!named.has(location.name)) named.set(location.name, { location, id: withoutExtension(name) });
  }
  return [...named.values()];
}

/** A file that cannot be read fails as an item, by name, and does not stop the others. */
async function plainVideo(id: string, source: string): Promise<Video> {
  const info = await locate(source)
    .info()
    .catch(() => undefined);
  return { id, source, version: info?.version ?? UNREADABLE, cost: info?.size ?? 0, data: undefined };
}

async function videosIn(location: Location, id: string, keepTree: boolean, settings: CopySettings): Promise<Video[]> {
  const label = location.path ?? location.label;
  const { videos, damage } = await openInput(location, label, settings);
  const items = videos.map(({ member, version, data }): Video => {
    const cost = data ? (data.span?.size ?? 0) : statSync(label).size;
    if (member === undefined) return { id, source: label, version, cost, data };
    // With --keep-tree, each archive is a folder.
    const name = keepTree ? `${id.replace(/\.tar$/i, '')}/${normalize(member.replace(/^\/+/, ''))}` : basename(member);
    const inside = name.split('/').includes('..') ? '..' : withoutExtension(name);
    return { id: inside, source: `${label}#${member}`, version, cost, data };
  });
  if (damage === undefined) return items;
  return [
    ...items,
    { id: `the rest of ${label.replaceAll('/', '_')}`, source: label, version: 'damaged', cost: 0, data: { damage } },
  ];
}

export async function findVideos(request: VideoRequest, search: Search): Promise<Video[]> {
  const filter = new VideoFilter(request.extensions);
  const groups = await listInputs(request, search, filter);
  if (groups.length === 0) throw new RefusedError('no videos found: no input was given');
  const inputs = nameInputs(
    groups.flatMap(({ found }) => found),
    search.keepTree,
  );
  const isPlain = ({ location: { path } }: (typeof inputs)[number]): boolean =>
    path !== undefined && filter.takes(path);
  const plain = await mapLimited(inputs.filter(isPlain), FILE_CONCURRENCY, ({ location, id }) =>
    plainVideo(id, location.name),
  );
  const others = inputs.filter((input) => !isPlain(input));
  const settings = { ...search, filter, allowUnterminated: request.allowUnterminated ?? false };
  const opened = await mapLimited(others, STREAMS_AT_ONCE, ({ location, id }) =>
    videosIn(location, id, search.keepTree, settings),
  );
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
  const videos = [plain, ...opened].flat();
  refuseClashes(videos, search.keepTree);
  return videos.sort((a, b) => compareText(a.id, b.id));
}

/** The videos of a job that was planned earlier, as they are now. Without a `request` that can be repeated, no new ones are found. */
export async function findVideosAgain(
  planned: readonly Video[],
  request: VideoRequest | undefined,
  run: Run & { job: Job<FramesSettings> },
  dryRunTemp: TempFolder | undefined,
  isOutput?: Search['isOutput'],
): Promise<Video[]> {
  const { job, signal, onNotice } = run;
  if (request && !request.inputs?.includes('-') && (await canListAgain(request))) {
    const copies = dryRunTemp?.newFile() ?? paths.copies(job.folder);
    return findVideos(request, {
      keepTree: job.plan.settings.keepTree,
      folder: () => copies,
      signal,
      onNotice,
      isOutput,
    });
  }
  const videos = await mapLimited(planned, FILE_CONCURRENCY, async (video) => {
    if (isCopy(video) && !video.data?.origin) run.onUnchecked?.(video.source);
    const now = video.data ? video : await plainVideo(video.id, video.source);
    return now.version === UNREADABLE ? video : now;
  });
  return videos.sort((a, b) => compareText(a.id, b.id));
}
