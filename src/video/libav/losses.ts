// Shows libav's packets to a `LossFinder`.
import { LossFinder } from '../losses/finder.js';
import { type Demuxer, PacketFlag } from './demuxer.js';
import type { PacketHandle } from './handles.js';

export class PacketLosses {
  private readonly finder: LossFinder;

  constructor({ codec, stream }: Demuxer) {
    this.finder = new LossFinder(codec, stream.codecpar.extradata);
  }

  get loss(): string | undefined {
    return this.finder.loss;
  }

  read(packet: PacketHandle): void {
    if (!this.finder.knowsCodec || packet.size === 0) return;
    const config = packet.newConfig();
    if (config) this.finder.configure(config);
    this.finder.read(packet.bytes()!, (packet.flags & PacketFlag.Hidden) !== 0);
  }
}
