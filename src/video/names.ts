import { extname } from 'node:path';

const VIDEO_EXTENSIONS = new Set(
  '3g2 3gp asf avi f4v flv m2ts m2v m4v mkv mov mp4 mpeg mpg mts mxf ogv qt ts vob webm wmv y4m'.split(' '),
);

export function isVideoName(name: string): boolean {
  return VIDEO_EXTENSIONS.has(extname(name).slice(1).toLowerCase());
}
