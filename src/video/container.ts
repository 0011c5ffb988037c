// Looks into a video file without starting ffmpeg.
import { closeSync, openSync, statSync } from 'node:fs';
import { createRequire } from 'node:module';
import type * as Mediabunny from 'mediabunny';
import { describeError } from '../io/errors.js';
import { readAt } from '../io/files.js';
import { type Mp4Track, readMp4Track } from './mp4.js';
import { hdrNamed, matrixNamed, type Orientation, type Picture } from './picture.js';
import { H264Inspector } from './prune/h264.js';
import { HevcInspector } from './prune/hevc.js';
import { type Inspector, PLAIN_LAYOUT, Unprunable } from './prune/nal.js';
import { numberFrames, type PacketTable, type ScannedPackets } from './prune/plan.js';
import { findTruncation } from './truncation.js';

// The single-file build loads in half the time of the ES modules, and every worker thread loads it.
const mediabunny = createRequire(import.meta.url)('mediabunny') as typeof Mediabunny;
mediabunny.Logging.level = mediabunny.LogLevel.Silent;

/** Packets up to this many bytes in all are kept from the scan, which saves a second pass over a short video. */
const KEPT_BYTES = 8 << 20;
/** Audio may run on for this long after the video before the video looks cut. */
const MAX_TAIL_SECONDS = 0.5;

/** The packets of a video that can be pruned. */
export interface Packets {
  table: PacketTable;
  stream: Inspector;
  tickSeconds: number;
  /** The packets for which `uses` is not 0, with their index. */
  read(uses: Uint8Array): AsyncIterable<[index: number, data: Uint8Array]>;
}

export interface Container {
  /** Says in words that the file is cut short. */
  truncation?: string;
  /** Absent if the picture needs no turning, or ffmpeg is to find out. */
  orientation?: Orientation;
  /** What the header says. The decoder has the last word. */
  picture?: Picture;
  pixelAspect?: number;
  packets?: Packets;
  /** Why there are no `packets`. */
  unprunableBecause?: string;
  close(): void;
}

/** Without a sample count, a gap or an early end may be a damaged stretch that the reader passed over. */
function checkContinuous({ ticks }: PacketTable, tickSeconds: number, statedSeconds: number | undefined): void {
  const last = ticks[ticks.length - 1];
  const step = last / Math.max(1, ticks.length - 1);
  if (ticks.some((tick, frame) => frame > 0 && tick - ticks[frame - 1] > 1.4 * step)) {
    throw new Unprunable('its timestamps have gaps');
  }
  if (statedSeconds !== undefined && (last + step) * tickSeconds < statedSeconds - MAX_TAIL_SECONDS) {
    throw new Unprunable('its packets end before its stated duration');
  }
}

async function scanPackets(
  track: Mediabunny.InputVideoTrack,
  stream: Inspector,
  mp4: Mp4Track | undefined,
): Promise<Packets> {
  const sink = new mediabunny.EncodedPacketSink(track);
  const resolution = await track.getTimeResolution();
  const scanned: ScannedPackets = { flags: [], orders: [], ticks: [] };
  const kept: Uint8Array[] = [];
  let bytes = 0;
  for (let packet = await sink.getFirstPacket(); packet; packet = await sink.getNextPacket(packet)) {
    const { flags, order } = stream.inspect(packet.data);
    scanned.flags.push(flags);
    scanned.orders.push(order);
    scanned.ticks.push(Math.round(packet.timestamp * resolution));
    if ((bytes += packet.data.length) <= KEPT_BYTES) kept.push(packet.data);
  }
  if (mp4 && !scanned.ticks.every((tick) => mp4.shown && tick >= mp4.shown.from && tick < mp4.shown.to)) {
    throw new Unprunable('its header hides or rearranges frames');
  }
  const table = numberFrames(scanned);
  if (mp4?.sampleCount === undefined) {
    const stated = (await track.getDurationFromMetadata()) ?? undefined;
    checkContinuous(table, 1 / resolution, stated && stated - scanned.ticks[table.packetOf[0]] / resolution);
  } else if (mp4.sampleCount !== table.flags.length) {
    throw new Unprunable('it has fewer packets than its header states');
  }

  async function* read(uses: Uint8Array): AsyncIterable<[number, Uint8Array]> {
    const last = uses.findLastIndex((use) => use !== 0);
    let packet: Mediabunny.EncodedPacket | null = null;
    for (let index = 0; index <= last; index++) {
      if (last >= kept.length) {
        const options = { metadataOnly: uses[index] === 0 };
        packet = packet ? await sink.getNextPacket(packet, options) : await sink.getFirstPacket(options);
        if (!packet) throw new Unprunable('it changed while it was read');
      }
      if (uses[index]) yield [index, packet ? packet.data : kept[index]];
    }
  }
  return { table, stream, tickSeconds: 1 / resolution, read };
}

/** Fills in `found` as far as it can, and throws where it can go no further. */
async function inspect(input: Mediabunny.Input, mp4: Mp4Track | undefined, found: Container): Promise<void> {
  const tracks = await input.getVideoTracks();
  if (tracks.length !== 1) throw new Unprunable('it does not have exactly one video track');
  const [track] = tracks;
  const config = await track.getDecoderConfig();
  const colour = config?.colorSpace;
  const picture: Picture = {
    width: await track.getCodedWidth(),
    height: await track.getCodedHeight(),
    isPlain: true,
    matrix: matrixNamed(colour?.matrix),
    fullRange: colour?.fullRange === true,
    hdr: hdrNamed(colour?.transfer),
  };
  if (!(picture.width > 0 && picture.height > 0)) throw new Unprunable('its header has no picture size');
  found.picture = picture;
  const aspect = await track.getPixelAspectRatio();
  found.pixelAspect = aspect.num / aspect.den;
  const codec = await track.getCodec();
  if ((codec !== 'avc' && codec !== 'hevc') || !config?.description) throw new Unprunable('it is not H.264 or HEVC');
  if (!mp4) {
    const isMatroska = (await input.getFormat()) instanceof mediabunny.MatroskaInputFormat;
    const isTurned = (await track.getRotation()) !== 0 || (await track.getFlip());
    if (!isMatroska || isTurned) throw new Unprunable('its header does more than we follow');
  }
  if (found.truncation) throw new Unprunable(found.truncation);
  const record = Buffer.from(config.description as Uint8Array);
  const stream = codec === 'avc' ? new H264Inspector(record) : new HevcInspector(record);
  try {
    found.packets = await scanPackets(track, stream, mp4);
  } finally {
    picture.isPlain = stream.pixelLayout === PLAIN_LAYOUT;
  }
}

/** Throws only if the file cannot be read at all. What is not understood here is left to ffmpeg. */
export async function openContainer(path: string): Promise<Container> {
  const stats = statSync(path);
  if (!stats.isFile()) throw new Error('it is not a regular file');
  const { size } = stats;
  if (size === 0) throw new Error('the file is empty');
  const fd = openSync(path, 'r');
  const source = new mediabunny.CustomSource({
    getSize: () => size,
    read: (start, end) => readAt(fd, start, end - start),
    prefetchProfile: 'fileSystem',
    maxCacheSize: 2 << 20,
    handleUnhandledError: () => undefined,
  });
  const input = new mediabunny.Input({
    source,
    formats: [mediabunny.MP4, mediabunny.QTFF, mediabunny.MATROSKA, mediabunny.WEBM],
  });
  const found: Container = {
    close(): void {
      input.dispose();
      closeSync(fd);
    },
  };
  try {
    found.truncation = findTruncation(fd, size);
    const mp4 = readMp4Track(fd, size);
    found.orientation = mp4?.orientation;
    await inspect(input, mp4, found);
  } catch (error) {
    found.unprunableBecause = describeError(error);
  }
  return found;
}
