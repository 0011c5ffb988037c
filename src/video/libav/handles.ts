// Packets and frames whose fields are read in place. On a small video, a call into the binding for each field, and a
// Buffer for each packet and plane, cost a third as much as decoding does.
//
// The addon gives a view of libav's struct. Handles are used again and never freed, so no view outlives its memory.
// Without the addon, or if a struct is not laid out as expected, the binding's own accessors serve.
import { type Addon, loadAddon } from '../../image/addon.js';
import { allocated, type AvFrame, type AvPacket, type Libav, ticksOf } from './binding.js';

export const NEW_EXTRADATA = 1;
const PACKET_BYTES = 80;
const FRAME_BYTES = 328;

const spares = { packets: [] as PacketHandle[], frames: [] as FrameHandle[] };

// prettier-ignore
export class PacketHandle {
  constructor(readonly packet: AvPacket) {}

  /** When it is shown and decoded, or NaN. */
  get ticks(): number { return ticksOf(this.packet.pts); }
  get decodeTicks(): number { return ticksOf(this.packet.dts); }
  get position(): number { return Number(this.packet.pos); }
  get size(): number { return this.packet.size; }
  get streamIndex(): number { return this.packet.streamIndex; }
  get flags(): number { return this.packet.flags; }

  /** Sets both times to a 32-bit number. */
  stamp(ticks: number): void { this.packet.pts = this.packet.dts = BigInt(ticks); }

  /** Its bytes, until this is called again on any packet. Null if it has none. */
  bytes(): Uint8Array | null { return this.packet.data; }

  /** The parameter sets that replace the container's from this packet on. */
  newConfig(): Buffer | null { return this.packet.getSideData(NEW_EXTRADATA as never); }

  release(): void {
    this.packet.unref();
    spares.packets.push(this);
  }
}

// prettier-ignore
export class FrameHandle {
  /** `struct` is libav's, for the addon. */
  constructor(readonly frame: AvFrame, readonly struct?: ArrayBuffer) {}

  /** When its packet is to be shown, or NaN. */
  get packetTicks(): number { return ticksOf(this.frame.pts); }
  /** The same, or else when it was decoded. */
  get ticks(): number { return ticksOf(this.frame.bestEffortTimestamp); }
  get lumaStride(): number { return this.frame.linesize[0]; }
  get width(): number { return this.frame.width; }
  get height(): number { return this.frame.height; }
  get format(): number { return this.frame.format; }
  get pixelAspect(): number { return this.frame.sampleAspectRatio.num / this.frame.sampleAspectRatio.den; }
  get flags(): number { return this.frame.flags; }
  get range(): number { return this.frame.colorRange; }
  get transfer(): number { return this.frame.colorTrc; }
  get matrix(): number { return this.frame.colorSpace; }
  get errorFlags(): number { return this.frame.decodeErrorFlags; }

  release(): void {
    this.frame.unref();
    spares.frames.push(this);
  }
}

/** A 64-bit field without a BigInt. The lowest value stands for no time. */
function longAt(ints: Int32Array, at: number): number {
  const low = ints[at];
  const high = ints[at + 1];
  if (high === low >> 31) return low;
  return low === 0 && high === -0x8000_0000 ? NaN : high * 0x1_0000_0000 + (low >>> 0);
}

let copied = new ArrayBuffer(1 << 16);

// prettier-ignore
class ViewedPacket extends PacketHandle {
  private readonly ints: Int32Array;

  constructor(packet: AvPacket, private readonly struct: ArrayBuffer, private readonly addon: Addon) {
    super(packet);
    this.ints = new Int32Array(struct);
  }

  override get ticks(): number { return longAt(this.ints, 2); }
  override get decodeTicks(): number { return longAt(this.ints, 4); }
  override get size(): number { return this.ints[8]; }
  override get streamIndex(): number { return this.ints[9]; }
  override get flags(): number { return this.ints[10]; }
  override get position(): number { return longAt(this.ints, 18); }
  override newConfig(): Buffer | null { return this.ints[14] === 0 ? null : super.newConfig(); }

  override stamp(ticks: number): void {
    const { ints } = this;
    ints[2] = ints[4] = ticks;
    ints[3] = ints[5] = ticks >> 31;
  }

  override bytes(): Uint8Array | null {
    const { size } = this;
    if (size <= 0) return null;
    if (size > copied.byteLength) copied = new ArrayBuffer(Math.ceil(1.5 * size));
    const bytes = new Uint8Array(copied, 0, size);
    this.addon.copyPacket(this.struct, bytes);
    return bytes;
  }
}

// prettier-ignore
class ViewedFrame extends FrameHandle {
  private readonly ints = new Int32Array(this.struct!);

  override get lumaStride(): number { return this.ints[16]; }
  override get width(): number { return this.ints[26]; }
  override get height(): number { return this.ints[27]; }
  override get format(): number { return this.ints[29]; }
  override get pixelAspect(): number { return this.ints[31] / this.ints[32]; }
  override get packetTicks(): number { return longAt(this.ints, 34); }
  override get ticks(): number { return longAt(this.ints, Number.isNaN(this.packetTicks) ? 36 : 34); }
  override get flags(): number { return this.ints[69]; }
  override get range(): number { return this.ints[70]; }
  override get transfer(): number { return this.ints[72]; }
  override get matrix(): number { return this.ints[73]; }
  override get errorFlags(): number { return this.ints[80]; }
}

/** Whether each getter of `viewed` gives what the binding does. */
const agree = (plain: object, viewed: object): boolean =>
  Object.entries(Object.getOwnPropertyDescriptors(Object.getPrototypeOf(plain))).every(
    ([name, field]) => !('get' in field) || Object.is(Reflect.get(plain, name), Reflect.get(viewed, name)),
  );

/** Has the binding write a different value to each field, and looks for it in the view. */
function isLaidOutAsExpected(av: Libav, addon: Addon): boolean {
  const [packet, frame] = [new av.Packet(), new av.Frame()];
  // Only a word that `alloc` fills can be the struct's address, so no other is ever followed.
  if (addon.viewStruct(packet, PACKET_BYTES) ?? addon.viewStruct(frame, FRAME_BYTES)) return false;
  const packetStruct = addon.viewStruct(allocated(packet), PACKET_BYTES);
  const frameStruct = addon.viewStruct(allocated(frame), FRAME_BYTES);
  try {
    if (!packetStruct || !frameStruct) return false;
    Object.assign(packet, {
      data: Buffer.alloc(13),
      pts: 1n << 40n,
      dts: -2n,
      pos: 3n << 33n,
      streamIndex: 4,
      flags: 6,
    });
    packet.addSideData(NEW_EXTRADATA as never, Buffer.alloc(1));
    Object.assign(frame, {
      width: 40,
      height: 48,
      format: 12,
      sampleAspectRatio: { num: 3, den: 7 },
      pktDts: 7n << 34n,
    });
    Object.assign(frame, { flags: 9, colorRange: 1, colorTrc: 16, colorSpace: 5, decodeErrorFlags: 6 }).getBuffer(0);
    const viewed = new ViewedPacket(packet, packetStruct, addon);
    return (
      agree(new PacketHandle(packet), viewed) &&
      viewed.newConfig() !== null &&
      [{}, { pts: -11n }].every((time) =>
        agree(new FrameHandle(Object.assign(frame, time)), new ViewedFrame(frame, frameStruct)),
      )
    );
  } finally {
    packet.free();
    frame.free();
  }
}

let checked: { addon: Addon | undefined } | undefined;

/** The addon, if it can read the binding's structs. */
function structReader(av: Libav): Addon | undefined {
  if (!checked) {
    const { addon } = loadAddon();
    checked = { addon: addon && isLaidOutAsExpected(av, addon) ? addon : undefined };
  }
  return checked.addon;
}

/** An empty packet. Release it once, and never free it. */
export function takePacket(av: Libav): PacketHandle {
  if (spares.packets.length > 0) return spares.packets.pop()!;
  const packet = allocated(new av.Packet());
  const addon = structReader(av);
  return addon ? new ViewedPacket(packet, addon.viewStruct(packet, PACKET_BYTES)!, addon) : new PacketHandle(packet);
}

/** An empty frame. Release it once, and never free it. */
export function takeFrame(av: Libav): FrameHandle {
  if (spares.frames.length > 0) return spares.frames.pop()!;
  const frame = allocated(new av.Frame());
  const struct = structReader(av)?.viewStruct(frame, FRAME_BYTES);
  return struct ? new ViewedFrame(frame, struct) : new FrameHandle(frame);
}
