// The source's packets that clips copy, each once, in a scratch file.
import { closeSync, openSync, writeFileSync } from 'node:fs';
import type { Packets } from '../container/mp4-mux.js';
import { words } from '../container/mp4-write.js';
import { Unit } from '../prune/h264.js';
import { splitUnits } from '../prune/nal.js';

export class PacketStore {
  private readonly offsets: Float64Array;
  private readonly sizes: Uint32Array;
  private readonly fd: number;
  private bytes = 0;

  constructor(
    private readonly path: string,
    packets: number,
    private readonly lengthBytes: number,
  ) {
    this.offsets = new Float64Array(packets);
    this.sizes = new Uint32Array(packets);
    this.fd = openSync(path, 'w');
  }

  /** Keeps only the slices. The parameter sets go into the header, and messages may refer to what those no longer state. */
  add(index: number, packet: Uint8Array): void {
    if (this.sizes[index] > 0) return;
    const slices = splitUnits(packet, this.lengthBytes).filter(([head]) => [Unit.Slice, Unit.Idr].includes(head & 31));
    const bytes = Buffer.concat(slices.flatMap((unit) => [words([unit.length]), unit]));
    writeFileSync(this.fd, bytes);
    this.offsets[index] = this.bytes;
    this.sizes[index] = bytes.length;
    this.bytes += bytes.length;
  }

  range(from: number, to: number): Packets {
    const sizes = this.sizes.subarray(from, to);
    if (sizes.includes(0)) throw new Error('a packet that was to be copied was not read');
    return { path: this.path, offsets: this.offsets.subarray(from, to), sizes };
  }

  close(): void {
    closeSync(this.fd);
  }
}
