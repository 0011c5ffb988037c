// The timestamp of a video's first shown picture.
import { badInput } from '../../../io/faults.js';
import type { VideoBytes } from '../../decoder.js';
import { allocated, type AvPacket, type Libav, ticksOf } from '../../libav/binding.js';
import { Codec } from '../../libav/codec.js';
import { Demuxer, PacketFlag } from '../../libav/demuxer.js';

/** No codec shows a picture before more than this many that were decoded earlier. */
const MAX_REORDERED = 16;

/** NaN unless the packets show it: the first is a keyframe that is shown, and before all others. */
function statedTicks(demuxer: Demuxer, packet: AvPacket, isAvi: boolean): number {
  if (!demuxer.read(packet) || packet.flags !== PacketFlag.Key) return NaN;
  // AVI has one time for each picture. A decoder would add the delay of its B-frames to that.
  if (isAvi) return ticksOf(packet.dts);
  const ticks = ticksOf(packet.pts);
  for (let count = 0; count < MAX_REORDERED && demuxer.read(packet); count++)
    if (!(ticksOf(packet.pts) >= ticks)) return NaN;
  return ticks;
}

/** It leaves out the same pictures as a full decode. */
function decodedTicks(av: Libav, demuxer: Demuxer, packet: AvPacket, onProgress: () => void): number {
  const codec = new Codec(av, demuxer);
  try {
    let needsKeyframe: boolean | undefined;
    for (let hasPacket = true; hasPacket; onProgress()) {
      hasPacket = demuxer.read(packet);
      needsKeyframe ??= !(packet.flags & PacketFlag.Key) && !['h264', 'hevc'].includes(demuxer.codec);
      if (!hasPacket || packet.size > 0) codec.send(hasPacket ? packet : null);
      while (codec.receive()) if (!(needsKeyframe && codec.isPredicted)) return codec.received.ticks || 0;
    }
    throw badInput('no frame could be decoded');
  } finally {
    codec.close();
  }
}

export function findOrigin(av: Libav, source: VideoBytes, container: string, onProgress: () => void): number {
  const secondsBy = (ticksIn: (demuxer: Demuxer, packet: AvPacket) => number): number => {
    const demuxer = new Demuxer(av, source);
    const packet = allocated(new av.Packet());
    try {
      return ticksIn(demuxer, packet) * demuxer.tickSeconds;
    } finally {
      packet.free();
      demuxer.close();
    }
  };
  const stated = secondsBy((demuxer, packet) => statedTicks(demuxer, packet, container === 'avi'));
  return Number.isNaN(stated) ? secondsBy((demuxer, packet) => decodedTicks(av, demuxer, packet, onProgress)) : stated;
}
