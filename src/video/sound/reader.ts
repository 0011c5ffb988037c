// What each decoder does for a video's sound.
import type { Recording } from './recording.js';
import type { Timeline } from './timeline.js';
import type { PcmShape, SoundTrack } from './track.js';
import type { Sound, Stretch } from './types.js';

/** Containers whose timestamps are the same after a seek as when they are read from the start. */
export const CAN_SEEK = /^(mov|matroska|avi)(,|$)/;

/** Decoding starts this long before a stretch, since a packet leans on those before it. */
export const LEAD_SECONDS = 0.5;
/** `recordEach` reads a stretch that starts no later than this from the start of the file. */
export const MIN_SEEK_SECONDS = 2;

export interface SoundReader {
  readonly track: SoundTrack;
  readonly timeline: Timeline;
  /** libav's name for it. */
  readonly container: string;
  /**
   * Feeds each recording from a seek and a decoder of its own. Decoders make noise from all that they have seen, so a
   * shared one would let a clip's bytes depend on the other clips.
   */
  recordEach(recordings: readonly Recording[], shape: PcmShape): Promise<void>;
  /** Feeds them all in one pass from the start of the file. */
  recordAll(recordings: readonly Recording[], shape: PcmShape): Promise<void>;
  /** The source's own AAC packets, if they are whole and in step. */
  copy?(stretch: Stretch, shape: PcmShape, path: string): Sound | undefined;
  close(): void;
}
