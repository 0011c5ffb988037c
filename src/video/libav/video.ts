// One video, open in libav.
import { refuseComplaints } from '../complaints.js';
import type { LastPacket } from '../container/track.js';
import { type Conversion, type ImageTarget, planConversion } from '../convert/conversion.js';
import type { DecodeNotes, Frame, KeepPacket, OpenVideo, Pixels, TakeFrame, VideoBytes } from '../decoder.js';
import { filtersFor } from '../convert/filters.js';
import { ASSUMED_RATE, clockAt } from '../select/frame-times.js';
import type { Picture, PictureShape } from '../convert/picture.js';
import { Unprunable } from '../prune/packet.js';
import { type PacketTable, Use } from '../prune/plan.js';
import type { Libav } from './binding.js';
import { Codec, orientationIn } from './codec.js';
import { Converter } from './converter.js';
import { Demuxer, PacketFlag } from './demuxer.js';
import { takePacket } from './handles.js';
import { LibavLog } from './log.js';
import { PacketLosses } from './losses.js';
import { PacketSource } from './packets.js';

/** How often the log is read, so that a flood of messages does not pile up. */
const PACKETS_PER_LOOK = 512;
/** Decoders that drop the pictures which refer to missing ones. Others paint them on grey. */
const WAIT_FOR_KEYFRAMES = ['h264', 'hevc'];

export interface LibavTools {
  av: Libav;
  log: LibavLog;
  converter: Converter;
  onProgress: () => void;
}

function clockOf(demuxer: Demuxer, codec: Codec): Pick<DecodeNotes, 'clock' | 'isRateGuessed'> {
  const { stream, isRaw, mayJump, tickSeconds } = demuxer;
  const stated = [stream.avgFrameRate, stream.rFrameRate]
    .map(({ num, den }) => num / den)
    .find((rate) => rate > 0 && rate < Infinity);
  const rate = (isRaw ? codec.frameRate : (stated ?? codec.frameRate)) || ASSUMED_RATE;
  return { clock: clockAt(rate, tickSeconds, isRaw, mayJump), isRateGuessed: isRaw && codec.frameRate === 0 };
}

export class LibavVideo implements OpenVideo {
  readonly shape: PictureShape | undefined;
  private demuxer: Demuxer;
  private readonly packets: PacketSource;

  constructor(
    private readonly tools: LibavTools,
    private readonly source: VideoBytes,
  ) {
    this.demuxer = new Demuxer(tools.av, source);
    this.packets = new PacketSource(tools.av, (isFresh) => this.demuxerAt(isFresh), tools.onProgress);
    const { width, height } = this.demuxer.stream.codecpar;
    this.shape = width > 0 ? { width, height, orientation: orientationIn(this.demuxer.displayMatrix) } : undefined;
  }

  async lastPacket(): Promise<LastPacket | undefined> {
    const last = this.demuxer.readLast();
    await this.tools.log.take(); // a pass that comes as far repeats these messages
    return last;
  }

  async scan(): Promise<PacketTable> {
    const table = this.packets.scan();
    const { damage } = await this.tools.log.take();
    if (damage) throw new Unprunable(`libav said "${damage}"`);
    return table;
  }

  async decodePlanned(
    table: PacketTable,
    uses: Uint8Array,
    target: ImageTarget,
    take: TakeFrame,
    keep?: KeepPacket,
  ): Promise<void> {
    const codec = new Codec(this.tools.av, this.demuxer, target.isRough);
    const present = this.presenter(codec, target);
    let first: Picture | undefined;
    let last = -1;
    let left = uses.reduce((sum, use) => sum + (use & Use.Wanted ? 1 : 0), 0);
    /** Gives a promise only if `take` does. A packet's timestamp is its frame's number. */
    function takeReceived(): void | Promise<void> {
      while (codec.receive()) {
        const number = codec.received.packetTicks;
        if (!(number > last)) throw new Unprunable('the decoder gave other frames than planned');
        last = number;
        const isWanted = (uses[table.packetOf[number]] & Use.Wanted) !== 0;
        if (first && !isWanted) continue;
        const frame = present(NaN);
        // A decoder may call a frame interlaced by the one before it, which pruning can leave out.
        if (frame.picture.isInterlaced) throw new Unprunable('it is interlaced');
        if (frame.picture !== (first ??= frame.picture)) throw new Unprunable('its size or its colours change');
        if (!isWanted) continue;
        left--;
        const taking = take(frame);
        if (taking) return taking.then(takeReceived);
      }
      if (codec.damage) throw new Unprunable(codec.damage);
    }
    try {
      let sent = 0;
      let rough = 0;
      for (let index = 0; index < uses.length; index++) {
        if (uses[index] === 0) continue;
        if (uses[index] & Use.Splice && sent > 0) {
          codec.send(null);
          await takeReceived();
          codec.reset();
        }
        const handle = this.packets.fetch(table, index);
        const { packet } = handle;
        const neededBytes = uses[index] & Use.Wanted ? 0 : table.neededBytes?.[index];
        const whole = neededBytes ? Buffer.from(packet.data!) : undefined;
        if (whole) packet.data = whole.subarray(0, neededBytes);
        if (uses[index] & Use.Copy) keep!(index, packet.data!);
        if ((uses[index] & Use.Rough) !== rough) codec.setRough((rough ^= Use.Rough) !== 0);
        handle.stamp(table.frameOf[index]);
        codec.send(packet);
        if (whole) packet.data = whole; // a later pass may want all of it
        const taking = takeReceived();
        if (taking) await taking;
        this.tools.onProgress();
        if (++sent % PACKETS_PER_LOOK === 0) refuseComplaints(await this.tools.log.take());
      }
      codec.send(null);
      await takeReceived();
      refuseComplaints(await this.tools.log.take());
      if (left > 0) throw new Unprunable('the decoder gave fewer frames than planned');
    } finally {
      codec.close();
    }
  }

  async *decodeAll(notes: DecodeNotes, target: ImageTarget | undefined): AsyncGenerator<Frame> {
    const { av, log, onProgress } = this.tools;
    if (!this.demuxer.isFresh) await log.take(); // drops the scan's messages, which this pass repeats
    const demuxer = this.demuxerAt(true);
    const codec = new Codec(av, demuxer, target?.isRough);
    const losses = new PacketLosses(demuxer);
    const handle = takePacket(av);
    const { packet } = handle;
    const present = this.presenter(codec, target);
    const { complaints } = notes;
    /** The time of the first packet, while that is no keyframe and no sound frame has come. */
    let unsoundFrom: number | undefined;
    let frames = 0;
    try {
      for (let sent = 0, hasPacket = true; hasPacket; sent++) {
        hasPacket = demuxer.read(packet, handle);
        if (hasPacket) losses.read(handle);
        if (hasPacket && sent === 0 && !(handle.flags & PacketFlag.Key)) unsoundFrom = handle.ticks;
        if (hasPacket && handle.flags & PacketFlag.Corrupt) complaints.corruptPacket ??= 'a packet is corrupt';
        if (!hasPacket || handle.size > 0) codec.send(hasPacket ? packet : null);
        while (codec.receive()) {
          const ticks = demuxer.isRaw ? NaN : codec.received.ticks;
          if (unsoundFrom !== undefined) {
            if (codec.isPredicted && !WAIT_FOR_KEYFRAMES.includes(demuxer.codec)) continue;
            notes.startsMidGroup = ticks !== unsoundFrom && sent > 0;
            if (notes.startsMidGroup) {
              await log.take(); // drops the messages about the pictures that were left out
              codec.damage = undefined;
            }
            unsoundFrom = undefined;
          }
          if (frames++ === 0) Object.assign(notes, clockOf(demuxer, codec));
          yield present(ticks);
        }
        onProgress();
        if (sent % PACKETS_PER_LOOK === PACKETS_PER_LOOK - 1) complaints.merge(await log.take());
      }
    } finally {
      complaints.merge(await log.take());
      complaints.damage ??= codec.damage ?? demuxer.error ?? losses.loss;
      handle.release();
      codec.close();
    }
  }

  close(): void {
    this.packets.close();
    this.demuxer.close();
  }

  /** Gives a function that describes the frame that the codec holds. */
  private presenter(codec: Codec, target: ImageTarget | undefined): (ticks: number) => Frame {
    let first: Picture | undefined;
    let picture: Picture | undefined;
    let plan: { conversion: Conversion; filters: string[] } | undefined;
    const pixels = (): Pixels => {
      if (!plan) {
        const conversion = planConversion(picture!, first!, target!, true);
        plan = { conversion, filters: filtersFor(conversion, picture!) };
      }
      return this.tools.converter.pixelsOf(codec.received, plan.conversion, plan.filters);
    };
    return (ticks) => {
      const now = codec.picture(picture, target?.image.deinterlace);
      if (now !== picture) plan = undefined;
      picture = now;
      first ??= now;
      return { picture, ticks, isKey: codec.isKey, pixels };
    };
  }

  private demuxerAt(isFresh: boolean): Demuxer {
    if (!isFresh || this.demuxer.isFresh) return this.demuxer;
    const older = this.demuxer;
    this.demuxer = new Demuxer(this.tools.av, this.source);
    older.close();
    return this.demuxer;
  }
}
