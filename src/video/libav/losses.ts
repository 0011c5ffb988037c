// Shows libav's packets to a `LossFinder`.
import { LossFinder } from '../losses/finder.js';
import type { AvPacket } from './binding.js';
import { type Demuxer, PacketFlag } from './demuxer.js';

export const NEW_EXTRADATA = 1;

export class PacketLosses {
  private readonly finder: LossFinder;

  constructor({ codec, stream }: Demuxer) {
    this.finder = new LossFinder(codec, stream.codecpar.extradata);
  }

  get loss(): string | undefined {
    return this.finder.loss;
  }

  read(packet: AvPacket): void {
    if (!this.finder.knowsCodec || packet.size === 0) return;
    const config = packet.getSideData(NEW_EXTRADATA as never);
    if (config) this.finder.configure(config);
    this.finder.read(packet.data!, (packet.flags & PacketFlag.Hidden) !== 0);
  }
}
