import { extname } from 'node:path';
import { countOf } from '../io/counts.js';

const VIDEO_EXTENSIONS = new Set(
  '3g2 3gp asf avi f4v flv m2ts m2v m4v mkv mov mp4 mpeg mpg mts mxf ogv qt ts vob webm wmv y4m'.split(' '),
);

/** Moving pictures that are often something else too, such as a thumbnail or a codec's intermediate file. */
const RARE_EXTENSIONS = new Set(
  '264 265 266 apng av1 avc divx dv gif h264 h265 h266 hevc ivf m1v m2t mjpeg mjpg mod nut obu ogm ps rm rmvb tod vvc'.split(
    ' ',
  ),
);

export const extensionOf = (name: string): string => extname(name).slice(1).toLowerCase();
export const isVideoName = (name: string): boolean => VIDEO_EXTENSIONS.has(extensionOf(name));
export const isRareVideoName = (name: string): boolean => RARE_EXTENSIONS.has(extensionOf(name));

/** Tells the videos among a folder's or an archive's files, and counts the possible ones that it turns down. */
export class VideoFilter {
  private readonly extensions: Set<string>;
  private readonly passedOver = new Set<string>();

  /** `extensions` are taken besides the usual ones. */
  constructor(extensions: readonly string[] = []) {
    this.extensions = new Set(extensions.map((extension) => extension.trim().replace(/^\./, '').toLowerCase()));
  }

  takes(name: string): boolean {
    return isVideoName(name) || this.extensions.has(extensionOf(name));
  }

  /** Notes a file that was not taken. */
  pass(path: string): false {
    if (isRareVideoName(path)) this.passedOver.add(path);
    return false;
  }

  /** Undefined if nothing that may be a video was passed over. */
  describe(): string | undefined {
    const paths = [...this.passedOver];
    const extensions = [...new Set(paths.map(extensionOf))].sort().join();
    return (
      paths[0] &&
      `passing over ${countOf(paths.length, 'files')} that may be video, such as ${paths[0]}; --extensions ${extensions} takes such files`
    );
  }
}
