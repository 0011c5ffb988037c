// Plans a pruned decode of an MP4 from its index, so that only the packets of the plan need to be fetched. Those are
// then checked as a scan would check them. Each other packet is trusted to be one frame, as the index says.
import type { ByteRange } from '../../io/net/download.js';
import type { RangeReader } from '../../io/bytes/ranges.js';
import { findTable } from '../container/mp4-boxes.js';
import { readMp4Header } from '../container/mp4-header.js';
import { presentationTicks, readSampleTable, type SampleTable } from '../container/mp4-samples.js';
import { openMp4Track } from '../container/mp4-track.js';
import type { Track } from '../container/track.js';
import { findTruncation } from '../container/truncation.js';
import { LossFinder } from '../losses/finder.js';
import { withLastMp4Frame } from '../select/last-frame.js';
import type { Selection } from '../select/selection.js';
import { inspectorFor } from './inspectors.js';
import { Flag, Unprunable } from './packet.js';
import { numberFrames, type PacketTable, planPackets, type ScannedPackets, wantedFrames } from './plan.js';

/** What can be extracted from a file that has only some of its packets. */
export interface Excerpt {
  table: PacketTable;
  frames: number[];
  framePixels: number;
}

/** A picture that follows a keyframe and is shown before it may refer to the group before. */
function flagsByIndex(stbl: Buffer, ticks: Float64Array): number[] {
  const sync = findTable(stbl, 'stss', 4);
  const flags = Array.from(ticks, (): number => (sync ? 0 : Flag.Restart));
  for (let i = 0; sync && i < sync.readUInt32BE(4); i++) {
    const packet = sync.readUInt32BE(8 + 4 * i) - 1;
    if (!(packet in flags)) throw new Unprunable('its index of keyframes is malformed');
    flags[packet] = Flag.Restart;
  }
  for (let packet = 0, key = 0; packet < flags.length; packet++) {
    if (flags[packet]) key = packet;
    else if (ticks[packet] < ticks[key]) flags[packet] = Flag.Leading;
  }
  return flags;
}

/** Its methods throw an input's fault if the file needs to be read whole. */
export class IndexedPlan {
  private readonly track: Track;
  private readonly samples: SampleTable;
  private readonly table: PacketTable;
  private readonly frames: number[];
  /** By packet, whether it is to be fetched. */
  private readonly fetched: Uint8Array;

  /** `file` must have its header, and the start of each box at its top. */
  constructor(file: RangeReader, selection: Selection) {
    const header = findTruncation(file) ? undefined : readMp4Header(file);
    const track = header && openMp4Track(file, header);
    if (!track?.coding) throw new Unprunable('it is no plain MP4 of H.264 or HEVC');
    this.track = track;
    this.samples = readSampleTable(header!.stbl, file.size);
    const { shown, stbl, ticksPerSecond, editShiftTicks } = header!;
    const ticks = presentationTicks(this.samples);
    if (!shown || ticks.some((tick) => tick < shown.from || tick >= shown.to))
      throw new Unprunable('its header hides frames');
    const scanned = { flags: flagsByIndex(stbl, ticks), orders: [...ticks], ticks: [...ticks] };
    const seekTicks = ticks.map((tick) => tick - editShiftTicks);
    this.table = {
      ...numberFrames(scanned, 1 / ticksPerSecond),
      places: { positions: this.samples.offsets, seekTicks },
    };
    this.frames = wantedFrames(withLastMp4Frame(selection, header!, file.size), this.table) ?? [];
    if (this.frames.length === 0) throw new Unprunable('no frame is selected');
    // Every packet from a keyframe on, since the order of each follows from the one before.
    this.fetched = planPackets(this.table, this.frames);
    for (let packet = ticks.length - 1; packet > 0; packet--)
      if (this.fetched[packet] && !(this.table.flags[packet] & Flag.Restart)) this.fetched[packet - 1] ||= 1;
    this.fetched[0] ||= 1; // the first packet may hold settings for all later ones
  }

  /** The byte ranges to fetch, in order. Ranges less than `maxGap` apart are joined. */
  ranges(maxGap: number): ByteRange[] {
    const { offsets, sizes } = this.samples;
    const ranges: ByteRange[] = [];
    for (const [packet, start] of offsets.entries()) {
      if (start <= offsets[packet - 1]) throw new Unprunable('its packets are not in order');
      if (!this.fetched[packet]) continue;
      if (start - (ranges.at(-1)?.end ?? -Infinity) > maxGap) ranges.push({ start, end: start });
      ranges.at(-1)!.end = start + sizes[packet];
    }
    return ranges;
  }

  /** Checks the fetched packets. Call it once the ranges are in the file. */
  async confirm(): Promise<Excerpt> {
    const { table, frames, fetched, track } = this;
    const inspector = inspectorFor(track);
    const losses = new LossFinder(inspector.codec, track.coding!.config);
    const stretches: ScannedPackets[] = [];
    await track.visit((packet, data, ticks) => {
      const { flags, order } = inspector.inspect(data);
      if ((flags ^ table.flags[packet]) & Flag.Restart || flags & Flag.MaybeKey)
        throw new Unprunable('its index has other keyframes than it');
      if (!fetched[packet - 1]) stretches.push({ flags: [], orders: [], ticks: [] });
      if (!fetched[packet - 1]) losses.restart();
      losses.read(data);
      const stretch = stretches.at(-1)!;
      stretch.flags.push(flags & ~Flag.Leading);
      stretch.orders.push(order);
      stretch.ticks.push(ticks);
      table.flags[packet] = flags;
    }, fetched);
    if (losses.loss) throw new Unprunable(losses.loss);
    for (const stretch of stretches) numberFrames(stretch, table.tickSeconds);
    if (planPackets(table, frames).some((use, packet) => use && !fetched[packet]))
      throw new Unprunable('it needs more packets than its index says');
    return { table, frames, framePixels: track.picture.width * track.picture.height };
  }
}
