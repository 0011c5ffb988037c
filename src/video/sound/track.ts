// Which sound track is taken, and the shape that its sound is given.
import type { SoundFormat } from './types.js';

/** What the headers say. The numbers are 0 if they do not. */
export interface SoundTrack {
  index: number;
  codec: string;
  rate: number;
  channels: number;
  /** libav's name for the channels' places. */
  layout: string;
  isDefault: boolean;
}

/** Of 16-bit samples, with the channels interleaved. */
export type PcmShape = Pick<SoundTrack, 'rate' | 'channels' | 'layout'>;

/** A transport stream describes a track only in its packets, which may start late. This is how far to look again. */
export const LONG_PROBE = { probesize: String(128 << 20), analyzeduration: String(3600e6) };

/** As ffmpeg does: the first with the most channels, among those that are marked as the default if any is. */
export function chooseTrack(tracks: readonly SoundTrack[]): SoundTrack | undefined {
  const score = ({ rate, isDefault, channels }: SoundTrack): number =>
    (rate > 0 ? 1e8 : 0) + (isDefault ? 5e6 : 0) + channels;
  return tracks.toSorted((a, b) => score(b) - score(a))[0];
}

/** By the number of channels. AAC has all but 6.1. */
export const LAYOUTS: Record<number, { name: string; mask: bigint } | undefined> = {
  1: { name: 'mono', mask: 0x4n },
  2: { name: 'stereo', mask: 0x3n },
  3: { name: '3.0', mask: 0x7n },
  4: { name: '4.0', mask: 0x107n },
  5: { name: '5.0', mask: 0x37n },
  6: { name: '5.1', mask: 0x3fn },
  7: { name: '6.1', mask: 0x70fn },
  8: { name: '7.1', mask: 0x63fn },
};

/** In the order of their numbers in a header. */
export const AAC_RATES = [96_000, 88_200, 64_000, 48_000, 44_100, 32_000, 24_000, 22_050, 16_000, 12_000, 11_025, 8000];

export function shapeFor(track: PcmShape, format: SoundFormat): PcmShape {
  let rate = format.rate ?? (track.rate || 48_000);
  let channels = format.channels ?? (track.channels || 2);
  if (format.codec !== 'wav') channels = Math.min(channels, 8);
  if (format.codec === 'aac') {
    rate = AAC_RATES.toSorted((a, b) => Math.abs(a - rate) - Math.abs(b - rate))[0];
    if (channels === 7) channels = 8;
  }
  const isKept =
    format.codec !== 'aac' && channels > 2 && channels === track.channels && /^[\w.()]+$/.test(track.layout);
  return { rate, channels, layout: isKept ? track.layout : (LAYOUTS[channels]?.name ?? `${channels}C`) };
}

/** Turns any sound into that shape, with timestamps that count its samples. */
export const filtersTo = ({ rate, layout }: PcmShape): string =>
  `aresample=${rate},aformat=sample_fmts=s16:sample_rates=${rate}:channel_layouts=${layout},asettb=1/${rate}`;
