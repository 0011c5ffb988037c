// Under --shots a video is named by its path, so that two may share a stem. Its clips' keys follow from that name.
import { dirname, isAbsolute, join, relative } from 'node:path';
import { RefusedError } from '../../io/errors.js';
import { nearestExisting, statIfExists } from '../../io/fs/files.js';
import { filelistsOf, type InputRequest } from '../../io/inputs.js';
import { findRepeat } from '../../io/lists.js';
import { locate } from '../../io/locations/index.js';
import { commonFolder, isInside } from '../../io/names.js';
import { recordsOf } from '../../job/store/folder.js';
import { readLaunch } from '../../job/store/launch.js';
import { openJob } from '../../job/store/open.js';
import { isStream, type Video } from '../sources/video.js';
import { publicNameOf, rowIdOf } from '../tables/names.js';

/** The folder that holds all the inputs. The job in `jobFolder` keeps to its own, so that no key changes as they come and go. */
export function chooseBase(request: InputRequest, jobFolder: string | undefined): string {
  const folders = [...(request.inputs ?? []), ...filelistsOf(request)].flatMap((name) => {
    const { path } = locate(name, request.cwd);
    if (path === undefined || /^\/(dev\/(fd\/|stdin)|proc\/)/.test(path)) return [];
    const existing = nearestExisting(path); // a pattern ends at its last plain folder
    return statIfExists(existing)?.isDirectory() ? existing : dirname(existing);
  });
  const base = folders.length > 0 ? commonFolder(folders.map((folder) => join(folder, 'video'))) : request.cwd;
  const job = jobFolder === undefined ? undefined : openJob(jobFolder);
  const earlier = job && (readLaunch(recordsOf(job)).inputs as { namesFrom?: string } | undefined)?.namesFrom;
  return earlier !== undefined && (isInside(base, earlier) || isInside(earlier, base)) ? earlier : base;
}

/** Gives each video its path from `base` as its id. It refuses those that cannot be read twice. */
export function nameByPath(videos: readonly Video[], base: string): void {
  const stream = videos.find(isStream);
  if (stream)
    throw new RefusedError(
      `--shots reads each video twice, and ${stream.source} is read as a stream; store it as a file first`,
    );
  for (const video of videos) {
    const name = publicNameOf(video);
    video.id = isAbsolute(name) ? relative(base, name) : name;
  }
  const twice = findRepeat(videos, ({ id }) => id);
  if (twice) throw new RefusedError(`two videos would both be ${twice.id}; store them as files with different names`);
}

const padded = (frame: number): string => String(frame).padStart(6, '0');

export const keyOfShot = (videoId: string, startFrame: number, endFrame: number): string =>
  `${rowIdOf(videoId)}_${padded(startFrame)}-${padded(endFrame)}`;
