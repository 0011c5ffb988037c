// What a table calls a video, and its rows.
import { hash } from 'node:crypto';
import { RefusedError } from '../../io/errors.js';
import { compareText } from '../../io/fs/folders.js';
import { findRepeat } from '../../io/lists.js';
import { locate } from '../../io/locations/index.js';
import { isStream, type Video } from '../sources/video.js';

const MAX_STEM_LENGTH = 60;

/** An input's absolute path, or its URL less any login and query. */
export function publicNameOf({ data, source }: Video): string {
  const location = 'name' in data ? locate(data.name) : undefined;
  // A spreadsheet would take a dash for a formula.
  return location?.isRemote ? location.publicName! : source.replace(/^-(?=#|$)/, 'stdin');
}

/** The videos as items, which keep their ids when others come and go, in the table's order. */
export function asItems(videos: readonly Video[]): Video[] {
  const twice = findRepeat(videos, publicNameOf);
  if (twice)
    throw new RefusedError(
      `two videos would both be ${publicNameOf(twice)} in the table, which holds no query and no password; store them as files with different names`,
    );
  // A run with other extensions reads a stream again.
  const idOf = (video: Video): string =>
    [publicNameOf(video), ...((isStream(video) && video.data.extensions) || [])].join('\0');
  return videos.map((video) => ({ ...video, id: idOf(video) })).sort((a, b) => compareText(a.id, b.id));
}

/** A file name with no dot that starts with a letter, so that nothing reads it as a number, a formula or a flag. */
export function rowIdOf(video: string): string {
  const stem = video
    .replace(/^.*(\/|\.(tar|tgz|gz|zst|xz|bz2)#)/is, '')
    .replace(/\.\w*$/, '')
    .replace(/[^\w-]+/g, '_')
    .slice(0, MAX_STEM_LENGTH);
  return `${/^[a-z]/i.test(stem) ? '' : 'v'}${stem}_${hash('sha256', video).slice(0, 16)}`;
}
