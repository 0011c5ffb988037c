// Scans a video's packets, and later fetches those of a plan.
import { LossFinder } from '../losses/finder.js';
import { Av1Inspector } from '../prune/av1.js';
import { h264FactsOf, H264Inspector } from '../prune/h264.js';
import { HevcInspector } from '../prune/hevc.js';
import { Mpeg4Inspector } from '../prune/mpeg4.js';
import { packingOf, Unpacker } from '../prune/packed.js';
import { Flag, type Inspector, Unprunable } from '../prune/packet.js';
import { numberFrames, type PacketTable, refuseGaps, type ScannedPackets } from '../prune/plan.js';
import { Vp9Inspector } from '../prune/vp9.js';
import type { Libav } from './binding.js';
import { Demuxer, PacketFlag } from './demuxer.js';
import { type PacketHandle, takePacket } from './handles.js';

/** The packets of a video up to this size are kept from the scan, so that it is read only once. */
const MAX_KEPT_BYTES = 24 << 20;
const MAX_KEPT_PACKETS = 20_000;
/** Fewer packets than this are quicker to read than to seek over. */
const MIN_SEEK_PACKETS = 64;

function inspectorFor({ codec, stream }: Demuxer): Inspector {
  const config = stream.codecpar.extradata ?? Buffer.alloc(0);
  if (codec === 'h264') return new H264Inspector(config);
  if (codec === 'hevc') return new HevcInspector(config);
  if (codec === 'mpeg4') return new Mpeg4Inspector(config);
  if (codec === 'vp9') return new Vp9Inspector();
  if (codec === 'av1') return new Av1Inspector();
  throw new Unprunable('it is not H.264, HEVC, VP9, AV1 or MPEG-4');
}

/**
 * AVI has only the times at which packets are decoded. There a reference picture of MPEG-4 is shown when the next one
 * is decoded, and the last follows the frame before it.
 */
function inferDelayedTimes({ flags, ticks }: ScannedPackets, decodeTicks: readonly number[]): void {
  const count = ticks.length;
  let next = count < 2 ? decodeTicks[0] : 2 * decodeTicks[count - 1] - decodeTicks[count - 2];
  for (let packet = count - 1; packet >= 0; packet--) {
    const isReference = !(flags[packet] & Flag.Droppable);
    if (Number.isNaN(ticks[packet])) ticks[packet] = isReference ? next : decodeTicks[packet];
    if (isReference) next = decodeTicks[packet];
  }
}

function isReordered({ flags, orders }: ScannedPackets): boolean {
  return orders.some((order, packet) => !(flags[packet] & Flag.NewSequence) && order < orders[packet - 1]);
}

export class PacketSource {
  private kept: PacketHandle[] | undefined;
  private readonly handle: PacketHandle;
  /** The index of the packet that the demuxer gives next. */
  private next = 0;
  private readonly unpacker = new Unpacker();

  constructor(
    private readonly av: Libav,
    /** Gives the demuxer; with `isFresh`, one that stands at the start. */
    private readonly demuxer: (isFresh: boolean) => Demuxer,
    private readonly onProgress: () => void,
  ) {
    this.handle = takePacket(av);
  }

  scan(): PacketTable {
    const demuxer = this.demuxer(true);
    if (demuxer.isRaw) throw new Unprunable('it has no timestamps');
    const inspector = inspectorFor(demuxer);
    const losses = new LossFinder(demuxer.codec, demuxer.stream.codecpar.extradata);
    const scanned: ScannedPackets = { flags: [], orders: [], ticks: [] };
    const positions: number[] = [];
    const decodeTicks: number[] = [];
    const neededBytes: number[] = [];
    this.kept = [];
    for (let bytes = 0; ; this.next++) {
      if (bytes > MAX_KEPT_BYTES || this.next >= MAX_KEPT_PACKETS) this.release();
      const handle = this.kept ? takePacket(this.av) : this.handle;
      this.kept?.push(handle);
      if (!(this.kept ? demuxer.fill(handle.packet, handle) : demuxer.read(handle.packet, handle))) break;
      const data = handle.bytes();
      const { flags } = handle;
      if (!data || flags & PacketFlag.Corrupt) throw new Unprunable('a packet is empty or corrupt');
      if (handle.newConfig()) throw new Unprunable('its parameter sets change');
      const facts = inspector.inspect(data);
      losses.read(data, (flags & PacketFlag.Hidden) !== 0);
      scanned.flags.push(facts.flags | (flags & PacketFlag.Hidden ? Flag.Hidden : 0));
      scanned.orders.push(facts.order);
      neededBytes.push(facts.neededBytes ?? 0);
      scanned.ticks.push(handle.ticks);
      decodeTicks.push(handle.decodeTicks);
      positions.push(handle.position);
      bytes += data.length;
      this.onProgress();
    }
    if (demuxer.error) throw new Unprunable(demuxer.error);
    if (losses.loss) throw new Unprunable(losses.loss);
    const seekTicks = new Float64Array(
      scanned.ticks.map((shown, i) =>
        shown <= decodeTicks[i] || Number.isNaN(decodeTicks[i]) ? shown : decodeTicks[i],
      ),
    );
    const packing = packingOf(inspector, scanned, decodeTicks);
    if (demuxer.codec === 'mpeg4' && scanned.ticks.some(Number.isNaN)) inferDelayedTimes(scanned, decodeTicks);
    else if (scanned.ticks.every(Number.isNaN) && !isReordered(scanned)) scanned.ticks = decodeTicks;
    const table = { ...numberFrames(scanned, demuxer.tickSeconds), ...h264FactsOf(inspector), ...packing };
    if (neededBytes.some(Boolean)) table.neededBytes = Uint32Array.from(neededBytes);
    if (demuxer.mayJump) refuseGaps(table);
    const canSeek = positions.every((position, i) => position > (positions[i - 1] ?? -1));
    return canSeek ? { ...table, places: { positions: new Float64Array(positions), seekTicks } } : table;
  }

  /** The packet, until the next call. It is quickest if indexes rise from call to call. */
  fetch(table: PacketTable, index: number): PacketHandle {
    const picture =
      table.heldFrom && this.unpacker.pictureOf(table.heldFrom, index, (i) => this.read(table, i).packet.data!);
    if (!picture) return this.read(table, index);
    this.handle.packet.data = picture;
    return this.handle;
  }

  private read({ places }: PacketTable, index: number): PacketHandle {
    if (this.kept) return this.kept[index];
    const { handle } = this;
    const isFar = index < this.next || index - this.next >= MIN_SEEK_PACKETS;
    if (isFar && places && this.seek(places.seekTicks[index], places.positions[index])) this.next = index + 1;
    else if (index < this.next || (isFar && places)) this.next = 0;
    for (const demuxer = this.demuxer(this.next === 0); this.next <= index; this.next++) {
      if (!demuxer.read(handle.packet, handle)) throw new Unprunable('it has fewer packets than it had');
      this.onProgress();
    }
    if (places && handle.position !== places.positions[index])
      throw new Unprunable('its packets are not where they were');
    return this.handle;
  }

  close(): void {
    this.release();
    this.handle.release();
  }

  /** Seeking only gets near. Gives whether reading on from there led to the packet at `position`. */
  private seek(ticks: number, position: number): boolean {
    const demuxer = this.demuxer(false);
    if (!demuxer.seek(ticks)) return false;
    const { handle } = this;
    while (demuxer.read(handle.packet, handle)) if (handle.position >= position) return handle.position === position;
    return false;
  }

  private release(): void {
    for (const handle of this.kept ?? []) handle.release();
    this.kept = undefined;
  }
}
