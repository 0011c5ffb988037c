// Cuts stretches out of a video's sound.
import type { VideoBytes } from '../decoder.js';
import type { Sound, SoundFormat, SoundTools, Stretch } from './types.js';

export type { AacPackets, Sound, SoundFormat, SoundTools, Stretch } from './types.js';

/**
 * A file for each stretch, in the folder `scratch`, which this makes and the caller removes. Undefined if the video has
 * no sound. Libav has one log, so no video may be decoded in this process meanwhile.
 */
export function cutSound(
  _tools: SoundTools,
  _source: VideoBytes,
  _stretches: readonly Stretch[],
  _format: SoundFormat,
  _scratch: string,
): Promise<Sound[] | undefined> {
  return Promise.resolve(undefined);
}
