// What is asked of a clip as a video file, and what became of it.
import type { Size } from '../../image/geometry.js';

export interface SoundShape {
  /** Default: the source's. */
  sampleRate?: number;
  channels?: number;
}

/** A clip's sound as a file of its own. */
export interface SoundField extends SoundShape {
  format: 'wav' | 'flac';
}

export interface Encoding {
  codec: 'h264' | 'hevc' | 'av1';
  /** By x264's names. */
  preset: string;
  crf: number;
  /** The most frames from one keyframe to the next. Default: the encoder's. */
  keyframeInterval?: number;
  /** False if a flag asks for something that copied pictures would not have. */
  mayCopy: boolean;
  /** Absent if the file is to have no sound. */
  sound?: SoundShape;
  buckets?: readonly Size[];
  /** Whether a picture may be enlarged to fill its bucket. */
  enlarges?: boolean;
}

export interface ClipFile extends Size {
  /** Its place in the spool. */
  entry: number;
  /** Its frames over its duration. */
  fps: number;
  hasSound: boolean;
  /** How many of its frames were not encoded again. */
  copiedFrames: number;
}
