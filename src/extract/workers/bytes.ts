import type { VideoBytes } from '../../video/decoder.js';
import type { Video } from '../sources/video.js';

/** Where a worker reads a video. `copy` is a file to read in its place. */
export const bytesOf = ({ copy, video: { data, source } }: { copy?: string; video: Video }): VideoBytes =>
  copy ?? (data.kind === 'span' ? data.span : source);
