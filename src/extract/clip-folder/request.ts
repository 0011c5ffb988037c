// What is asked of a video, and whether the folder holds that.
import { shortHash } from '../../job/store/folder.js';
import { withSidecarVersions } from '../captions/sidecars.js';
import { identityOf, isGone, isUnversioned, type ListedClip, rangeOf, type Video } from '../sources/video.js';
import { type Holding, holdingId } from './holdings.js';

/** A manifest's video has what the listing says of it too. */
export type FolderVideo = Video & Pick<Holding, 'split' | 'listedAs'>;

export const idOf = (video: FolderVideo): string => holdingId(identityOf(video), video.split);

/** All that the pictures of a range depend on, besides the video and the settings. */
export const describeRange = (clip: ListedClip | undefined): unknown =>
  clip && [rangeOf(clip), clip.clampsEnd, clip.crop];

/** It leaves out paths and the rows' numbers, and the video's own version. */
export async function hashOfRequest(video: Video): Promise<string> {
  const { sidecars = {}, folderClass, clips } = await withSidecarVersions(video);
  const files = Object.entries(sidecars).map(([extension, sidecar]) => [
    extension,
    'version' in sidecar ? sidecar.version : 'span' in sidecar && [sidecar.span.offset, sidecar.span.size],
  ]);
  const rows = clips?.map((clip) => [
    clip.key,
    describeRange(clip),
    clip.caption,
    clip.label,
    clip.className,
    clip.meta,
  ]);
  return shortHash(JSON.stringify([files, folderClass, rows]));
}

/** Whether the video has clips that could not be cut again. One that looks as it did is not opened to find out. */
export async function isLost(video: Video, holding: Holding | undefined): Promise<boolean> {
  if (!holding || (holding.version === video.version && !holding.hasKept)) return false;
  return isGone(video);
}

/** A manifest's link with no version is taken to be unchanged, and the report says so. Any other such video is cut again. */
export const isTakenOnTrust = (video: FolderVideo): boolean => isUnversioned(video) && video.listedAs !== undefined;
