// Shows libav's packets to a `LossFinder`.
import { LossFinder } from '../losses/finder.js';
import type { AvPacket } from './binding.js';
import { type Demuxer, PacketFlag } from './demuxer.js';

export class PacketLosses {
  private readonly finder: LossFinder;

  constructor({ codec, stream }: Demuxer) {
    this.finder = new LossFinder(codec, stream.codecpar.extradata);
  }

  get loss(): string | undefined {
    return this.finder.loss;
  }

  read(packet: AvPacket): void {
    if (packet.size > 0) this.finder.read(packet.data!, (packet.flags & PacketFlag.Hidden) !== 0);
  }
}
