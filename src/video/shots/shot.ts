// What is known of one shot.
import type { Size } from '../../image/geometry.js';

export interface Rectangle extends Size {
  x: number;
  y: number;
}

export interface Shot {
  /** In seconds from the video's first frame. The end, and the end frame, are excluded. */
  start: number;
  end: number;
  startFrame: number;
  endFrame: number;
  motion: number;
  brightness: number;
  /** Null for a shot of so few frames that none was measured. */
  sharpness: number | null;
  /** The picture inside black bars, in the pixels that `frames` writes. */
  crop: Rectangle;
  /** The hash, and then the trail. */
  hash: string;
}

export interface ShotSettings {
  /** 1 is the default. More finds fainter cuts. */
  sensitivity: number;
  /** A longer shot is divided into equal parts. */
  maxSeconds?: number;
}
