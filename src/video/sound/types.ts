// What is asked of a video's sound, and what comes back.
import type { WorkerContext } from '../../io/pool/serve.js';
import type { DecoderSettings } from '../decoder.js';
import type { PlannedClip } from '../select/clips.js';

export type SoundTools = DecoderSettings & Pick<WorkerContext, 'signal' | 'onProgress'> & { allowDamaged: boolean };

/** In seconds, from the video's first shown picture. */
export interface Stretch {
  start: number;
  seconds: number;
  /** Where it is set, silence follows after this long. */
  heardSeconds?: number;
}

/** The sound of a clip that lasts `seconds`. Its padding is silent, since what comes next belongs to other pictures. */
export const stretchOf = ({ start, end, isPadded }: PlannedClip, seconds: number): Stretch => ({
  start,
  seconds,
  ...(isPadded && { heardSeconds: Math.min(seconds, end - start) }),
});

/** The rate and the channels are the source's unless they are set. */
export interface SoundFormat {
  codec: 'aac' | 'wav' | 'flac';
  rate?: number;
  channels?: number;
}

/** Raw packets, one after the other. The first plays at time 0, and no edit list is needed. */
export interface AacPackets {
  sizes: number[];
  /** How long each packet lasts, in samples at the sound's rate. */
  packetSamples: number;
  /** The AudioSpecificConfig. */
  config: Uint8Array;
}

export interface Sound {
  path: string;
  bytes: number;
  rate: number;
  channels: number;
  /** Only for `aac`. Other files are whole, with their headers. */
  aac?: AacPackets;
  /** What is wrong with it, if `allowDamaged` let that pass. */
  damage?: string;
}
