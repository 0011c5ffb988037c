// The flags for images that `frames`, `clips` and `cat` share.
import { numberFlag, pixelsFlag, switchFlag, textFlag } from './flags.js';

export const pictureFlags = {
  format: textFlag<'jpg' | 'png' | 'webp'>('jpg, png or webp [jpg]'),
  quality: numberFlag('quality', 'JPEG or WebP quality, 1 to 100 [95]'),
  size: pixelsFlag('size', 'Stretch to N or WIDTHxHEIGHT'),
  'short-side': numberFlag('short-side', 'Scale so that the shorter side has this many pixels'),
  crop: pixelsFlag('crop', 'Take N or WIDTHxHEIGHT from the centre, after scaling'),
  pad: switchFlag('Add black borders: --size keeps the shape, and --crop may be larger'),
};
