// A clip's AAC packets in a file.
import { writeFileSync } from 'node:fs';
import { withFile } from '../../io/fs/files.js';
import { sumOf } from '../../io/lists.js';
import { AAC_RATES, type PcmShape } from './track.js';
import type { Sound } from './types.js';

export const PACKET_SAMPLES = 1024;
const LOW_COMPLEXITY = 2;
/** Says that there is no SBR, which a decoder would otherwise have to guess at low rates. */
const NO_EXTENSION = [0x56, 0xe5, 0];

export const packetsFor = (samples: number): number => Math.max(1, Math.round(samples / PACKET_SAMPLES));

export const bitRateFor = ({ rate, channels }: PcmShape): number => channels * Math.min(64_000, 2 * rate);

export function configFor({ rate, channels }: PcmShape): Buffer {
  const bits = (LOW_COMPLEXITY << 11) | (AAC_RATES.indexOf(rate) << 7) | (Math.min(channels, 7) << 3);
  return Buffer.from([bits >> 8, bits & 255, ...NO_EXTENSION]);
}

export function writeAac(
  path: string,
  shape: PcmShape,
  packets: Iterable<Uint8Array>,
  config: Uint8Array = configFor(shape),
): Required<Omit<Sound, 'damage'>> {
  const sizes: number[] = [];
  const write = (fd: number): void => {
    for (const packet of packets) {
      writeFileSync(fd, packet);
      sizes.push(packet.length);
    }
  };
  withFile(path, write, 'w');
  const aac = { sizes, packetSamples: PACKET_SAMPLES, config: Uint8Array.from(config) };
  return { path, bytes: sumOf(sizes, (size) => size), rate: shape.rate, channels: shape.channels, aac };
}

/** Leaves out an encoder's packets that come before time 0, and those past the end. */
export function* withoutPadding(packets: Iterable<Uint8Array>, delay: number, samples: number): Generator<Uint8Array> {
  let index = -delay / PACKET_SAMPLES;
  for (const packet of packets) {
    if (index >= 0) yield packet;
    if (++index === packetsFor(samples)) return;
  }
  throw new Error('the AAC encoder gave too few packets');
}
